"""Claude Code's transcripts, with their sub-agents' files."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.claude_code import copies, lines, side_calls
from context_time_machine.importers.formats.claude_code.index import Index
from context_time_machine.importers.formats.claude_code.tree import Tree
from context_time_machine.importers.input import neighbours
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import Happening, ImportedRun
from context_time_machine.importers.spool import LazySequence, SpillDict, Spooled, grouped
from context_time_machine.importers.transcripts import agent_logs
from context_time_machine.providers.shapes import as_text

_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
_MOST_LINES_BEFORE_AN_ID = 100
_GAP = (
    "Some lines follow others that are not in the file. The steps after them are marked as lacking history."
)


def recognises(source: Source) -> bool:
    return any(
        lines.kind_of(fields) in lines.MESSAGES
        and isinstance(fields.get("message"), dict)
        and fields.keys() & {"uuid", "parentUuid", "sessionId", "session_id"}
        for fields in source.sample()
    )


def read(source: Source) -> Iterator[ImportedRun]:
    everything = source.objects()
    for positions in grouped(_runs_of_lines(everything)):
        yield _run(source, LazySequence(everything.__getitem__, positions))


def _run(source: Source, entries: Sequence[LogEntry]) -> ImportedRun:
    index = Index(source.histories, copies.replies_made_elsewhere(source, entries))
    tree = Tree(source.histories, index)
    logs = [tree.add_file(source, entries)]
    run = ImportedRun(happenings=[], metadata=_about(entries), error=agent_logs.last_failure(logs[0]))
    run.name, run.prompt = _title(entries, index).strip() or None, _first_prompt(index)
    session, sessions = _session_ids(source.path, entries, index)
    is_main = any(fields.get("isSidechain") is False for fields, _ in entries)
    agent = "" if is_main else next(iter(index.read_agents), "")
    run.id = (f"{session}/{agent}" if agent else session) or None
    run.kin = [original for original in index.originals if original != copies.UNNAMED]

    folders = _own_folders(source.path, sessions) if is_main else []
    for paths in _sub_agent_files(source.path, folders, sessions) if is_main else []:
        # The rest are compressed copies, which are not to be loaded as runs of their own.
        other, *_ = (source.including(path) for path in paths)
        logs.append(tree.add_file(other, other.objects()))
        run.notes += other.notes
    run.notes += agent_logs.about_sub_agents(len(logs) - 1, index.started_agents - index.read_agents)
    for path in filter(os.path.isfile, (folder / side_calls.FILE for folder in folders)):
        other = source.including(path)
        logs.append(Spooled[Happening](source.scratch, side_calls.compactions_in(other, tree)))
        run.notes += other.notes

    unanswered = [tree.latest.step({})] if tree.latest and not tree.has_steps else []
    happenings = chain(unanswered, agent_logs.by_time([*logs, index.remarks]), agent_logs.unsent(tree.said))
    run.happenings = index.requests.with_prompts(happenings)
    run.notes += [agent_logs.about_inheritance(original) for original, _ in index.originals.most_common(1)]
    run.notes += [_GAP] if tree.has_gap and tree.has_partial_step else []
    run.notes += index.left_out.notes()
    return run


def _runs_of_lines(entries: Sequence[LogEntry]) -> Iterator[str]:
    """A resumed session goes on under a new id, so only a new root begins another run."""
    run_of: SpillDict[str, str] = SpillDict()
    current = next(filter(None, (as_text(fields.get("sessionId")) for fields, _ in entries)), "")
    for fields, _ in entries:
        if session := as_text(fields.get("sessionId")):
            is_root = lines.kind_of(fields) == "user" and not fields.get("parentUuid")
            current = run_of.setdefault(session, session if is_root else current)
        yield current


def _session_ids(path: Path | None, entries: Sequence[LogEntry], index: Index) -> tuple[str, set[str]]:
    """The run's id, and all that are its own. Copied lines may keep the id of their first session."""
    named = (as_text(fields.get("sessionId") or fields.get("session_id")) for fields, _ in entries)
    ids = [id for id in dict.fromkeys(named) if id and id not in index.originals]
    stem = neighbours.stem(path) if path else ""
    return stem if stem in ids else next(iter(ids), ""), set(ids)


def _about(entries: Sequence[LogEntry]) -> Json:
    names = ("cwd", "gitBranch", "version", "summary")
    return {name: fields[name] for fields, _ in reversed(entries) for name in names if fields.get(name)}


def _title(entries: Sequence[LogEntry], index: Index) -> str:
    """The user's, or else the model's. A file may also hold summaries of other sessions."""
    titles: dict[str, str] = {}
    for fields, _ in entries:
        kind = lines.kind_of(fields)
        if kind in _TITLES and (kind != "summary" or index.numbered(fields.get("leafUuid"))):
            titles[kind] = as_text(fields.get(_TITLES[kind]))
    return next(filter(None, map(titles.get, _TITLES)), "")


def _first_prompt(index: Index) -> str:
    """Of its own, so that a fork is not named as its original is."""
    numbers = range(1, index.count + 1)
    last_copy = max((number for number in numbers if index.lines[number].is_copy), default=0)
    typed = (lines.typed_text(index.fields(number)) for number in chain(numbers[last_copy:], numbers))
    return next(filter(None, typed), "")


def _own_folders(path: Path | None, sessions: set[str]) -> list[Path]:
    if path is None:
        return []
    names = {neighbours.stem(path), *(Path(session).name for session in sessions)}
    # Unlike a glob, `isdir` takes any id for a name.
    return sorted(filter(os.path.isdir, {path.parent / name for name in names if name}))


def _sub_agent_files(path: Path | None, folders: list[Path], sessions: set[str]) -> Iterator[list[Path]]:
    """Each with any compressed copy of it, and after the agent that it was forked from."""
    if path is None:
        return
    nested = (inner for folder in folders for inner, _, _ in os.walk(folder / "subagents"))
    beside = (other for other in neighbours.logs_in(path.parent) if other.name.startswith("agent-"))
    found: dict[tuple[str, str], list[Path]] = {}
    for other in chain(beside, *(neighbours.logs_in(Path(inner)) for inner in nested)):
        session, began = _session_in(other) or ("", "")
        if other != path and session in sessions:
            found.setdefault((began, neighbours.stem(other)), []).append(other)
    yield from (found[key] for key in sorted(found))


@neighbours.remembered
def _session_in(path: Path) -> tuple[str, str]:
    """The id and the time of its first message."""
    for fields in islice(neighbours.lines_in(path), _MOST_LINES_BEFORE_AN_ID):
        if fields.get("sessionId") and "message" in fields:
            return as_text(fields["sessionId"]), as_text(fields.get("timestamp"))
    return "", ""

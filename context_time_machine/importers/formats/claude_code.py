"""Claude Code's transcripts, with their sub-agents' files."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from context_time_machine.importers.formats import agent_logs
from context_time_machine.importers.formats.claude_code_tree import FRESH, Tree, kind_of
from context_time_machine.importers.run import Run, Step
from context_time_machine.importers.source import Entry, Source
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.jsonio import Json
from context_time_machine.records.spool import Shelf, Subsequence, grouped


def recognises(source: Source) -> bool:
    return any(
        kind_of(each) in ("user", "assistant")
        and isinstance(each.get("message"), dict)
        and each.keys() & {"uuid", "parentUuid", "sessionId", "session_id"}
        for each in source.sample()
    )


def read(source: Source) -> Iterator[Run]:
    for session, entries in _sessions(source.objects()):
        tree = Tree(source.histories)
        logs = [tree.add_file(source, entries)]
        run = Run(happenings=[], metadata=_about(entries))
        for path in _sub_agent_files(source.path, session, entries):
            other = source.including(path)
            logs.append(tree.add_file(other, other.objects()))
            run.notes += other.notes
        if len(logs) > 1:
            run.notes.append(f"Sub-agents were read from {len(logs) - 1:,} more of the session's files.")
        run.error = agent_logs.last_failure(logs[0])
        unanswered = []
        if tree.said and not tree.has_steps:
            history, _ = tree.said[-1]
            history.mark_sent()
            unanswered.append(Step(api="anthropic", history=history, parameters={}, facts=FRESH))
        run.happenings = chain(unanswered, agent_logs.by_time(logs), agent_logs.unsent(tree.said))
        run.notes += agent_logs.about_bookkeeping(tree.bookkeeping)
        run.id = session or None
        yield run


def _sessions(entries: Sequence[Entry]) -> Iterator[tuple[str, Sequence[Entry]]]:
    for positions in grouped(_runs_of_lines(entries)):
        own = Subsequence(entries, positions)
        yield _first_session(own), own


def _runs_of_lines(entries: Sequence[Entry]) -> Iterator[str]:
    """A resumed session goes on under a new id, so only a new root begins another run."""
    run_of: Shelf[str, str] = Shelf()
    current = _first_session(entries)
    for fields, _ in entries:
        if session := as_text(fields.get("sessionId")):
            is_root = kind_of(fields) == "user" and not fields.get("parentUuid")
            current = run_of.setdefault(session, session if is_root else current)
        yield current


def _first_session(entries: Sequence[Entry]) -> str:
    return next(filter(None, (as_text(fields.get("sessionId")) for fields, _ in entries)), "")


def _about(entries: Sequence[Entry]) -> Json:
    names = ("cwd", "gitBranch", "version", "summary")
    return {name: fields[name] for fields, _ in reversed(entries) for name in names if fields.get(name)}


def _sub_agent_files(path: Path | None, session: str, entries: Sequence[Entry]) -> list[Path]:
    if path is None or not any(fields.get("isSidechain") is False for fields, _ in entries):
        return []
    folders = {path.parent / name for name in (path.stem, Path(session).name) if name}
    # Unlike a glob, `isdir` takes any id for a name.
    nested = (
        each for folder in filter(os.path.isdir, folders) for each in folder.glob("subagents/**/*.jsonl")
    )
    return [
        each
        for each in sorted({*path.parent.glob("agent-*.jsonl"), *nested} - {path})
        if session and agent_logs.first_line(each).get("sessionId") == session
    ]

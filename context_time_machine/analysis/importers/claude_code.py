"""Claude Code's transcripts, with their sub-agents' files."""

from collections.abc import Iterator
from pathlib import Path

from context_time_machine.analysis.importers import agent_logs
from context_time_machine.analysis.importers.claude_code_tree import FRESH, Tree, kind_of
from context_time_machine.analysis.importers.run import Run, Step
from context_time_machine.analysis.importers.source import Entry, Source
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.jsonio import Json


def recognises(source: Source) -> bool:
    return any(
        kind_of(each) in ("user", "assistant")
        and isinstance(each.get("message"), dict)
        and each.keys() & {"uuid", "parentUuid", "sessionId", "session_id"}
        for each in source.sample()
    )


def read(source: Source) -> Iterator[Run]:
    for session, entries in _sessions(source.objects()).items():
        tree = Tree()
        logs = [tree.add_file(source, entries)]
        run = Run(happenings=[], metadata=_about(entries))
        for path in _sub_agent_files(source.path, session, entries):
            other = source.including(path)
            logs.append(tree.add_file(other, other.objects()))
            run.notes += other.notes
        if len(logs) > 1:
            run.notes.append(f"Sub-agents were read from {len(logs) - 1:,} more of the session's files.")
        run.happenings = agent_logs.by_time(logs)
        run.error = agent_logs.last_failure(logs[0])
        if tree.said and not run.steps:
            run.happenings.insert(
                0, Step(api="anthropic", history=tree.said[-1][0], parameters={}, facts=FRESH)
            )
        run.happenings += agent_logs.unsent(tree.said, run.steps)
        run.notes += agent_logs.about_bookkeeping(tree.bookkeeping)
        run.id = session or None
        yield run


def _sessions(entries: list[Entry]) -> dict[str, list[Entry]]:
    """A resumed session goes on under a new id, so only a new root begins another run."""
    runs: dict[str, list[Entry]] = {}
    run_of: dict[str, str] = {}
    current = next(filter(None, (as_text(each.value.get("sessionId")) for each in entries)), "")
    for entry in entries:
        if session := as_text(entry.value.get("sessionId")):
            is_root = kind_of(entry.value) == "user" and not entry.value.get("parentUuid")
            current = run_of.setdefault(session, session if is_root else current)
        runs.setdefault(current, []).append(entry)
    return runs


def _about(entries: list[Entry]) -> Json:
    names = ("cwd", "gitBranch", "version", "summary")
    return {name: fields[name] for fields, _ in reversed(entries) for name in names if fields.get(name)}


def _sub_agent_files(path: Path | None, session: str, entries: list[Entry]) -> list[Path]:
    if path is None or not any(fields.get("isSidechain") is False for fields, _ in entries):
        return []
    folders = {path.stem, Path(session).name}
    nested = (each for name in folders if name for each in (path.parent / name).glob("subagents/**/*.jsonl"))
    return [
        each
        for each in sorted({*path.parent.glob("agent-*.jsonl"), *nested} - {path})
        if session and agent_logs.first_line(each).get("sessionId") == session
    ]

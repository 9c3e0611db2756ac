"""The facts about a whole record."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.views.sessions import VERDICT_STYLES
from context_time_machine.cli.views.text import BOLD, CHANGED, DIM, REMOVED, block, line
from context_time_machine.common import command_lines
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.history.edits import describe
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.store.child_records import descendants
from context_time_machine.reports.record_warnings import cautions_about

_STYLES = {"error": REMOVED, "warning": CHANGED, "note": DIM}


def banner(session: Session) -> Iterator[Text]:
    metadata = session.index.record.metadata
    tokens = metadata.totals.input_tokens + metadata.totals.output_tokens
    facts = [
        plural(session.turn_count, "step"),
        metadata.duration is not None and seconds(metadata.duration),
        tokens and plural(tokens, "token"),
    ]
    summary = ", ".join(fact for fact in facts if isinstance(fact, str))
    yield line(("[replay] ", DIM), (session.session_id, BOLD), f" {squeeze(session.name)} ({summary})")
    yield from _outcome_line(session)
    if metadata.parent:
        yield line(
            (f"A fork of {metadata.parent} at step {metadata.fork_step}; `info` lists its edits.", DIM)
        )
    if not session.turn_count and (children := descendants(session.index.record.folder, metadata)):
        yield line((f"Its child processes have records, such as {children[0].name}; `info` lists them.", DIM))
    yield from cautions(session)


def heading(session: Session) -> Iterator[Text]:
    """What stands above a command's report on one record."""
    yield from _outcome_line(session)
    yield from cautions(session)


def _outcome_line(session: Session) -> Iterator[Text]:
    if session.outcome:
        yield line("Outcome: ", (squeeze(str(session.outcome)), VERDICT_STYLES[session.outcome.verdict]))


def cautions(session: Session) -> Iterator[Text]:
    if session.status == "recording":
        yield line(("The run is still being recorded; open it again to see more.", CHANGED))
    yield from (line((each.text, _STYLES[each.level])) for each in cautions_about(session))


def info_view(session: Session) -> Iterator[Text]:
    metadata = session.index.record.metadata
    totals = metadata.totals

    def tally(names: Counter[str]) -> str:
        return ", ".join(f"{name} ({count:,})" for name, count in names.most_common())

    facts = {
        "id": session.session_id,
        "name": session.name,
        "intent": metadata.intent,
        "status": metadata.status,
        "outcome": session.outcome and squeeze(str(session.outcome)),
        "from": metadata.source and f"{metadata.source.get('path') or 'data'} ({session.source_format})",
        "about": metadata.source and session.metadata and squeeze(as_text(session.metadata), 300),
        "command": command_lines.join(metadata.command),
        "cwd": metadata.cwd,
        "started": f"{metadata.started.astimezone():%Y-%m-%d %H:%M:%S %Z}",
        "duration": metadata.duration is not None and seconds(metadata.duration),
        "steps": f"{session.turn_count:,} ({plural(totals.events, 'event')})",
        "tokens": totals.input_tokens
        and f"{totals.input_tokens:,} in, {totals.output_tokens:,} out, as reported",
        "models": tally(Counter(turn.model_id or "unknown" for turn in session.turns)),
        "agents": tally(Counter(turn.agent_name for turn in session.turns)),
        "tools": tally(Counter(run.name for run in session.tool_runs)),
        "system": tally(Counter(call.operation for call in session.system_calls))
        or (not metadata.system_calls and not metadata.source and "system calls were not recorded"),
        "fork of": metadata.parent and f"{metadata.parent}, at step {metadata.fork_step}",
        "edits": "; ".join(squeeze(describe(edit), 100) for edit in metadata.edits),
        "sample": metadata.sample and f"{metadata.sample.get('number')} of {metadata.sample.get('variant')}",
        "commit": metadata.git_commit,
        "child of": metadata.spawned_by,
        "children": ", ".join(folder.name for folder in descendants(session.index.record.folder, metadata)),
        "path": str(session.path),
    }
    for name, value in facts.items():
        if isinstance(value, str) and value:
            row = line((f"{name:<9}", BOLD), value)
            row.no_wrap = name in ("command", "cwd", "path")
            yield row
    yield from cautions(session)
    if metadata.error and metadata.error.get("traceback"):
        yield from block(str(metadata.error["traceback"]).rstrip("\n"), DIM)

"""A record as a whole: what it is, and what a reader should know before trusting it to be the whole run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from context_time_machine.analysis.session.session import Session
from context_time_machine.common import command_lines
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.history.edits import describe
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.values.decoder import cause_of_failure
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, STRONG, VERDICT_TONES, Line

_LEVEL_TONES = {"error": BAD, "warning": CAUTION, "note": ASIDE}


@dataclass(frozen=True, slots=True)
class Caution:
    level: Literal["error", "warning", "note"]
    text: str


def cautions_about(session: Session) -> Iterator[Caution]:
    metadata = session.record.metadata
    if metadata.status == "failed":
        yield Caution("error", f"The run failed: {squeeze(cause_of_failure(metadata))}")
    elif metadata.status == "incomplete":
        yield Caution("warning", "The record is incomplete: its process died, or its end was cut off.")
    if metadata.gaps:
        yield Caution("warning", f"The record has gaps: the recorder failed {plural(metadata.gaps, 'time')}.")
    for text in session.notes:
        yield Caution("warning" if text == session.missed_calls_note else "note", text)
    yield from (
        Caution("warning", f"Note: {note.text}")
        for note in session.record.notes()
        if note.kind not in ("gap", "missed", "tear-down", "logged")
    )


def caution_lines(session: Session) -> Iterator[Line]:
    """For a front end that reads the record once."""
    if session.status == "recording":
        yield [("The run is still being recorded; open it again to see more.", CAUTION)]
    yield from ([(caution.text, _LEVEL_TONES[caution.level])] for caution in cautions_about(session))


def preamble(session: Session) -> list[Line]:
    """What stands above a command's report on one record."""
    return [*_outcome(session), *caution_lines(session)]


def banner(session: Session) -> Iterator[Line]:
    metadata = session.record.metadata
    tokens = metadata.totals.input_tokens + metadata.totals.output_tokens
    facts = [
        plural(session.turn_count, "step"),
        metadata.duration is not None and seconds(metadata.duration),
        tokens and plural(tokens, "token"),
    ]
    summary = ", ".join(fact for fact in facts if isinstance(fact, str))
    yield [("[replay] ", ASIDE), (session.session_id, STRONG), f" {squeeze(session.name)} ({summary})"]
    yield from _outcome(session)
    if metadata.parent:
        yield [(f"A fork of {metadata.parent} at step {metadata.fork_step}; `info` lists its edits.", ASIDE)]
    if not session.turn_count and (children := session.child_folders()):
        yield [(f"Its child processes have records, such as {children[0].name}; `info` lists them.", ASIDE)]
    yield from caution_lines(session)


def run_fields(session: Session) -> dict[str, str]:
    """What may be shared: nothing about the machine that it ran on."""
    metadata = session.record.metadata
    totals = metadata.totals
    return _known(
        {
            "id": session.session_id,
            "name": session.name,
            "intent": metadata.intent,
            "status": metadata.status,
            "outcome": session.outcome and squeeze(str(session.outcome)),
            "duration": metadata.duration is not None and seconds(metadata.duration),
            "steps": f"{session.turn_count:,} ({plural(totals.events, 'event')})",
            "tokens": totals.input_tokens
            and f"{totals.input_tokens:,} in, {totals.output_tokens:,} out, as reported",
            "models": _tally(turn.model_id or "unknown" for turn in session.turns),
            "agents": _tally(turn.agent_name for turn in session.turns),
            "tools": _tally(run.name for run in session.tool_runs),
            "fork of": metadata.parent and f"{metadata.parent}, at step {metadata.fork_step}",
            "edits": "; ".join(edits_of(session)),
        }
    )


def local_fields(session: Session) -> dict[str, str]:
    metadata = session.record.metadata
    source, sample = metadata.source, metadata.sample
    return _known(
        {
            "system": _tally(call.operation for call in session.system_calls)
            or (not metadata.system_calls and not source and "system calls were not recorded"),
            "from": source and f"{source.get('path') or 'data'} ({session.source_format})",
            "about": source and session.metadata and squeeze(as_text(session.metadata), 300),
            "command": command_lines.join(metadata.command),
            "cwd": metadata.cwd,
            "started": f"{metadata.started.astimezone():%Y-%m-%d %H:%M:%S %Z}",
            "sample": sample and f"{sample.get('number')} of {sample.get('variant')}",
            "commit": metadata.git_commit,
            "child of": metadata.spawned_by,
            "children": ", ".join(child.name for child in session.child_folders()),
            "path": str(session.path),
        }
    )


def edits_of(session: Session) -> list[str]:
    return [squeeze(describe(edit), 200) for edit in session.record.metadata.edits]


def traceback_of(session: Session) -> str:
    return str((session.record.metadata.error or {}).get("traceback") or "").strip()


def _outcome(session: Session) -> Iterator[Line]:
    if session.outcome:
        yield ["Outcome: ", (squeeze(str(session.outcome)), VERDICT_TONES[session.outcome.verdict])]


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in Counter(names).most_common())


def _known(fields: dict[str, object]) -> dict[str, str]:
    return {name: value for name, value in fields.items() if isinstance(value, str) and value}

"""What a fork changed, against its parent."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import zip_longest
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from typing_extensions import TypedDict

from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural, squeeze, step_ranges
from context_time_machine.history.alignment import align
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.replies import read_response
from context_time_machine.providers.shapes import as_count, as_dict
from context_time_machine.records.format.reader import Record
from context_time_machine.records.values.decoder import cause_of_failure
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.records.workspace.trees import TreeEntry, differences, is_gits_own
from context_time_machine.replay.containment.denials import describe_blocked
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.metering.bills import Spend
from context_time_machine.replay.player.report import describe_changed, describe_ignored, group_ignored

_STEPS_OF_CONTEXT = 500


class ReplyPair(TypedDict):
    """The fork's reply beside the parent's. A step is None where that run had ended."""

    step: int | None
    parent_step: int | None
    before: str | None
    after: str | None
    changed: bool


class ChangedFile(TypedDict):
    """How one of the fork's files differs from the parent's at the end."""

    path: str
    change: Literal["added", "modified", "deleted"]


@dataclass(frozen=True, kw_only=True)
class ForkResult:
    id: str
    parent: str
    step: int
    path: Path
    status: str
    error: str | None
    stopped: str | None
    edits: list[Json]
    # What was said before the fork started, and what was noticed as it ran.
    warnings: list[str]
    notes: list[str]
    served_steps: int
    live_steps: int
    tokens_spent: int
    tokens_saved: int
    # How the context at `step` differs, and the agent's replies from there on beside the parent's.
    context: list[Json]
    replies: list[ReplyPair]
    first_changed_step: int | None
    # The tool calls of a direct fork that were answered from the record, and so did not run.
    reused_answers: list[Json]
    # How its files differ from the parent's at the end, and what was kept from happening before `step`.
    files: list[ChangedFile]
    blocked: list[Json]
    # How the command of --verify ended.
    verified: Json | None

    def to_dict(self) -> Json:
        return asdict(self) | {"path": str(self.path)}


def result_of(
    parent: Session,
    step: int,
    folder: Path,
    findings: Findings,
    cautions: list[str],
    spend: Spend,
    is_cancelled: bool,
) -> ForkResult:
    fork = load(folder)
    record = fork.record
    live = live_turns(fork)
    own = next((turn for turn in live if turn.turn_number == step), None)
    error = error_of(record)
    is_cut_off = is_cancelled or is_interruption(error)
    replies = _replies(parent, parent.turn(step), fork, own, has_ended=not (findings.stopped or is_cut_off))
    if is_cut_off:
        # A call that was cut off, or never made, is no different reply.
        cut = {None, *(turn.turn_number for turn in live if turn.status in ("cancelled", "unfinished"))}
        replies = [reply for reply in replies if reply["step"] not in cut]
    notes = [*findings.notes, *(mismatch["message"] for mismatch in findings.mismatches)]
    notes += describe_ignored(group_ignored(findings)) + describe_changed(list(findings.changed))
    if own is None:
        notes.append(f"The agent did not make the request of step {step} this time.")
    notes += [*_about_spending(spend, record), *_after_the_fact(live, record, findings)]
    notes += [f"Step {answer['step']}: {describe_reuse(answer)}" for answer in findings.reused]
    files, about_files = _files_against(parent.record, record)
    notes += [*describe_blocked(findings.blocked), *about_files]
    return ForkResult(
        id=fork.session_id,
        parent=parent.session_id,
        step=step,
        path=fork.path,
        status=fork.status,
        error=None if is_cancelled and is_interruption(error) else error,
        stopped=findings.stopped.value,
        edits=record.metadata.edits,
        warnings=cautions,
        notes=[note for note in dict.fromkeys(notes) if note not in cautions],
        served_steps=fork.turn_count - len(live),
        live_steps=spend.steps,
        tokens_spent=spend.tokens,
        tokens_saved=_tokens_served(record),
        context=_context_changes(parent.turn(step), own) if own else [],
        replies=replies,
        reused_answers=list(map(dict, findings.reused)),
        files=files,
        blocked=list(map(dict, findings.blocked)),
        verified=dict(verified) if (verified := findings.verified.value) else None,
        first_changed_step=next(
            (
                reply["parent_step"] if reply["step"] is None else reply["step"]
                for reply in replies
                if reply["changed"]
            ),
            None,
        ),
    )


def describe_reuse(answer: Mapping[str, Any]) -> str:
    call = f"{answer['tool']}({squeeze(answer['arguments'], 200)})"
    return f'{call} did not run; its answer was reused from the record: "{squeeze(answer["result"], 200)}"'


def is_interruption(error: str | None) -> bool:
    return (error or "").startswith("KeyboardInterrupt")


def live_turns(fork: Session) -> list[Turn]:
    return [turn for turn in fork.turns if not fork.record.request_event(turn.turn_number).served]


def _tokens_served(record: Record) -> int:
    total = 0
    for call in record.http_calls():
        if call.end and call.start.served:
            # The recorder reads the usage of steps alone. Embeddings and compactions have one too.
            is_other = not call.start.api and call.end.body is not None
            usage = as_dict(as_dict(read_response(record, call)).get("usage") if is_other else call.end.usage)
            total += sum(
                as_count(usage.get(name)) for name in ("input_tokens", "prompt_tokens", "output_tokens")
            )
    return total


def error_of(record: Record) -> str | None:
    metadata = record.metadata
    if metadata.status == "failed":
        return cause_of_failure(metadata)
    return "the process died" if metadata.status == "incomplete" else None


def _about_spending(spend: Spend, record: Record) -> Iterator[str]:
    if spend.steps_in_children:
        unedited = ", which get no edits," if record.metadata.edits else ""
        yield f"Child processes{unedited} made {spend.steps_in_children:,} of the live steps."
    if spend.unreported:
        yield f"The tokens of {plural(spend.unreported, 'live call')} were not reported, and are not counted."


def _after_the_fact(live: list[Turn], record: Record, findings: Findings) -> list[str]:
    notes = []
    if lossy := [turn.turn_number for turn in live if _dropped_thinking(turn)]:
        notes.append(f"The provider dropped earlier thinking at {step_ranges(lossy)}.")
    starts = {turn.turn_number: record.request_event(turn.turn_number) for turn in live}
    plain = [
        step
        for step, start in starts.items()
        if (start.edits, start.agent) == (None, None) and step > (record.metadata.fork_step or 0)
    ]
    if plain and record.metadata.edits and record.metadata.made_by != "direct":
        notes.append(
            f"Taken for another agent's, and so not edited: {step_ranges(plain)}. `tm.agent` names agents."
        )
    asked = {*findings.used, *findings.skipped}
    served = {
        call.start.step for call in record.http_calls() if call.start.served and call.start.call not in asked
    }
    if record.metadata.made_by != "direct" and (unused := [step for step in served if step]):
        notes.append(f"The agent did not ask for {step_ranges(unused)}, which the fork's record still holds.")
    return notes


def _dropped_thinking(turn: Turn) -> bool:
    return FAMILIES[turn.api].dropped_reasoning(as_dict(turn.response))


def _context_changes(before: Turn, after: Turn) -> list[Json]:
    old, new = before.context.sent, after.context.sent
    pairs = align(old, new)

    def change(a: int | None, b: int | None) -> Json:
        message = old[a] if a is not None else new[b or 0]
        return {
            "change": "added" if a is None else "removed" if b is None else "changed",
            "role": message.role.value,
            "before": None if a is None else old[a].content,
            "after": None if b is None else new[b].content,
        }

    kept = set(pairs.values())
    return [
        *(
            change(a, pairs.get(a))
            for a in range(len(old))
            if a not in pairs or old[a].content != new[pairs[a]].content
        ),
        *(change(None, b) for b in range(len(new)) if b not in kept),
    ]


def _replies(
    parent: Session, first: Turn, fork: Session, own: Turn | None, *, has_ended: bool
) -> list[ReplyPair]:
    def from_here(session: Session, start: Turn, agent_of: Callable[[Turn], str]) -> list[Turn]:
        later = session.turns[session.turns.index(start) :]
        return [turn for turn in later if agent_of(turn) == agent_of(start)]

    def agent_in_fork(turn: Turn) -> str:
        return fork.index.named_agent(turn.turn_number) or inferred[turn.turn_number]

    # Reading all of a long run a second time would double the memory.
    inferred = fork.index.agents_inferred_from(own.turn_number - _STEPS_OF_CONTEXT) if own else {}
    theirs = from_here(parent, first, attrgetter("agent_name"))
    ours = from_here(fork, own, agent_in_fork) if own else []
    # The two last replies are the answers, however many steps each took.
    last = [(theirs.pop(), ours.pop())] if has_ended and min(len(theirs), len(ours)) > 1 else []

    def said(turn: Turn | None) -> str | None:
        if turn is None:
            return None
        spoken = (
            part.render() for message in turn.reply for part in message.parts if part.kind != "thinking"
        )
        return "\n".join(spoken) or (turn.error and f"({turn.error})") or ""

    return [
        {
            "step": after.turn_number if after else None,
            "parent_step": before.turn_number if before else None,
            "before": said(before),
            "after": said(after),
            "changed": _squeezed(said(before)) != _squeezed(said(after)),
        }
        for before, after in (*zip_longest(theirs, ours), *last)
    ]


def _squeezed(text: str | None) -> str | None:
    """Servers space a tool call's JSON differently."""
    return text and "".join(text.split())


def _files_against(parent: Record, fork: Record) -> tuple[list[ChangedFile], list[str]]:
    """With a note if they could not be compared with the parent's."""
    theirs, ours = Timeline(parent), Timeline(fork)
    if not ours.end:
        return [], [f"The fork's files are not known, since {ours.why_not}."] if ours.folder else []
    found: dict[str, tuple[TreeEntry | None, TreeEntry | None]] = {}
    for path, before, after in differences(ours.store + theirs.store, theirs.end or ours.start, ours.end):
        if not is_gits_own(path) and not ours.is_current(path):
            old, new = found.get(path, (None, None))
            found[path] = (old or _file(before), new or _file(after))
    files: list[ChangedFile] = [
        {"path": path, "change": "modified" if old and new else "added" if new else "deleted"}
        for path, (old, new) in sorted(found.items())
        if old or new
    ]
    note = "The parent's last files are not known, so the fork's are compared with those that it began with."
    return files, [note] if files and not theirs.end else []


def _file(entry: TreeEntry | None) -> TreeEntry | None:
    return None if entry is None or entry.is_folder or entry.is_ignored else entry

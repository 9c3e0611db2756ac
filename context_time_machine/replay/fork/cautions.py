"""What a person should know before a fork starts."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import is_telemetry
from context_time_machine.providers.model_calls import model_api
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.replay.fork.editor import Editor
from context_time_machine.replay.live.point import ForkPoint
from context_time_machine.replay.player.recorded_calls import tools_among

# Frameworks offer a handoff and a typed answer to the model as tools.
_RUN_NO_CODE = ("transfer_to_", "final_result")
_NETWORK = ("http", "connect", "send")
# Other threads may have taken the numbers between the two.
_NEARBY = sorted(range(-8, 9), key=abs)
_MOST_EXAMPLES = 3
_LONGEST_EXAMPLE = 80
# A word up to its last slash, unless it is a URL, whose host says the most.
_FOLDERS = re.compile(r"(?<![^\s'])(?!\S*://)[^\s']{2,}(?=[/\\][^\s/\\])")


def about_edits(editor: Editor, before: list[int], is_new_model: bool) -> Iterator[str]:
    """`before` are the keys of the step's messages before the edits."""
    slots = editor.slots()
    for slot in slots:
        index = editor.index_of(slot)
        if slot.is_moved:
            yield "A system message is moved to the next place where this API takes one."
        if index is None or editor.positions.position(index) is None:
            continue
        label, old = f"Message {editor.positions.position(index)}", editor.shown[index].entry
        if slot.is_dropped and not slot.change.dropped:
            yield f"{label} is dropped too, since a tool call and its result go together."
        elif not slot.is_dropped and len(slot.entry.calls) < len(old.calls):
            yield f"{label} loses the tool call whose result is dropped."
        if not slot.is_dropped and old.has_reasoning and not slot.entry.has_reasoning:
            yield f"{label} loses its signed thinking, which cannot be edited."
    kept = [slot.entry for slot in slots if not slot.is_dropped]
    if editor.overlay.needs_opening([slot.entry for slot in editor.shown], kept):
        yield "A short user message now opens the history, which must not begin with the assistant."
    changed = next((i for i, entry in enumerate(kept) if before[i : i + 1] != [entry.key]), len(kept))
    is_all_changed = (
        is_new_model
        or editor.overlay.system is not None
        or bool(editor.overlay.settings and editor.overlay.rewrites_prompt)
    )
    if count := sum(entry.has_reasoning for entry in kept[0 if is_all_changed else changed :]):
        yield (
            f"The signed thinking in {plural(count, 'message')} is bound to the model and to what came "
            "before it, so the provider may drop it."
        )


def about_running_again(
    session: Session, point: ForkPoint, *, allow_effects: bool = False, in_place: bool = False
) -> Iterator[str]:
    if unrecorded := _unrecorded_tools(session, point):
        listed = ", ".join(f"{name} ({plural(count, 'call')})" for name, count in unrecorded.items())
        yield (
            f"These tools were not recorded, and will run again before step {point.step}: {listed}. "
            f"{'' if allow_effects else 'Their effects are contained or blocked. '}"
            "Record with @tm.tool to freeze them, or pass --direct."
        )
    for recorded_call in point.under_way:
        if point.recorded_call in recorded_call.descendants():
            yield (
                f"Step {point.step} is inside {recorded_call.label}, "
                "which runs again with its earlier calls served."
            )
        elif recorded_call.is_tool or (recorded_call.step and recorded_call.step < point.step):
            yield f"When step {point.step} began, {recorded_call.label} had not ended, so it runs again."
    for recorded_call in point.entered:
        if recorded_call.enter == "to_resume":
            yield (
                f"A graph was interrupted inside {recorded_call.label}, "
                "which runs again with its own calls served."
            )
    yield from _about_side_effects(point, allow_effects, in_place)
    missed = [
        note.text
        for note in session.record.notes("missed")
        if note.parent is None and note.time < point.recorded_call.call.start.time
    ]
    if missed:
        yield (
            f"The record missed {missed[0]} before step {point.step}, and the fork will refuse them; "
            "fork from an earlier step, or pass --direct."
        )
    if session.record.metadata.gaps:
        yield "The record has gaps, so the agent may ask for a call that cannot be served."


def _about_side_effects(point: ForkPoint, allow_effects: bool, in_place: bool) -> Iterator[str]:
    record, frozen = point.bodies.record, point.frozen
    frozen -= {call.number for call in point.entered}
    # A fork's calls to a stored conversation go to a copy.
    frozen |= {
        call.number
        for call in tools_among(point.recorded_calls)
        if call.is_protocol and call.start.framework != "mcp"
    }
    live = {call.number for call in point.served if call.is_live}
    served, workspace = _served_calls(point), Timeline(record).folder or record.metadata.cwd
    contained: list[SystemCall] = []
    before: list[SystemCall] = []
    after: list[SystemCall] = []
    for number, call in record.system_calls.items():
        made, parent = SystemCall(record, call), call.start.parent
        if parent in frozen or number in served or not is_side_effect(made):
            continue
        is_in_the_workspace = is_within(made, workspace)
        if is_in_the_workspace and not in_place:
            continue
        if call.start.number >= point.recorded_call.start_at:
            after.append(made)
        elif allow_effects or is_in_the_workspace or (parent in live and made.operation in _NETWORK):
            before.append(made)
        else:
            contained.append(made)
    if contained:
        yield (
            f"Before step {point.step} these side effects cannot be served, so they are contained or "
            f"blocked: {_examples(contained)}."
        )
    if before:
        yield (
            f"These side effects are in no frozen tool, and will happen again before step {point.step}: "
            f"{_examples(before)}."
        )
    if after:
        yield f"From step {point.step} on, these side effects may happen again: {_examples(after)}."


def _served_calls(point: ForkPoint) -> set[int]:
    """The numbers of the system calls whose results are served. Each was listed just as its effect began."""
    calls, served = point.bodies.record.system_calls, set[int]()
    for recorded_call in tools_among(point.recorded_calls):
        if recorded_call.is_effect and recorded_call.has_result and recorded_call in point.served:
            kind = ("http" if recorded_call.start.effect == "http" else "run", recorded_call.place)
            for number in (recorded_call.number + offset for offset in _NEARBY):
                start = calls[number].start if number in calls and number not in served else None
                if start and (start.operation, start.place) == kind:
                    served.add(number)
                    break
    return served


def is_within(call: SystemCall, folder: str) -> bool:
    names = ("path",) if call.operation in ("symlink", "chown") else ("path", "to", "database")
    names = ("to",) if call.operation == "copy" else names
    paths = [as_text(call.arguments[name]) for name in names if name in call.arguments]
    return bool(folder and paths) and all(f"{path}{os.sep}".startswith(f"{folder}{os.sep}") for path in paths)


def is_side_effect(call: SystemCall) -> bool:
    if call.operation == "sqlite":
        return "mode=ro" not in call.subject
    if model_api(as_text(call.arguments.get("method")), as_text(call.arguments.get("url")), b""):
        return False
    return call.operation not in ("read", "bind", "unlisted") and not is_telemetry(call.subject)


def _examples(calls: list[SystemCall]) -> str:
    """One of each kind first, so that many writes do not hide a removal."""
    seen: Counter[str] = Counter()
    ranked = []
    for place, call in enumerate({str(call): call for call in calls}.values()):
        is_mild = call.operation == "mkdir" or call.arguments.get("method") in ("GET", "HEAD")
        ranked.append((is_mild, seen[call.operation], place, call))
        seen[call.operation] += 1
    chosen = [call for *_, call in sorted(sorted(ranked)[:_MOST_EXAMPLES], key=lambda entry: entry[2])]
    named = [in_short(call) + (f" (by {call.tool})" if call.tool else "") for call in chosen]
    return "; ".join(named) + (f"; {len(calls):,} in all" if len(calls) > len(named) else "")


def in_short(call: SystemCall) -> str:
    """Folders go before anything else does: the end of a path is what names the file or program."""
    text = str(call)
    return squeeze(_FOLDERS.sub("…", text) if len(text) > _LONGEST_EXAMPLE else text, _LONGEST_EXAMPLE)


def _unrecorded_tools(session: Session, point: ForkPoint) -> Counter[str]:
    """Calls in the served replies with no recorded run of that name, and no result to stand for them."""
    frozen = {inner for call in point.served if call.is_tool for inner in call.descendants()}
    recorded = {run.name for run in session.tool_runs}
    results = Counter(
        call.near_step for call in tools_among(point.served) if call.is_effect and call.has_result
    )
    unrecorded: Counter[str] = Counter()
    for step in sorted({call.step for call in point.served - frozen if call.step}):
        turn = session.turn(step)
        dialect = FAMILIES[turn.api].editor
        calls = [
            call.name
            for entry in dialect.entries(dialect.reply_items(as_dict(turn.response)))
            for call in entry.calls
        ]
        missing = [name for name in calls if name not in recorded and not name.startswith(_RUN_NO_CODE)]
        others = sum(run.name not in (*calls, "tm.now") for run in turn.tool_runs)
        if len(missing) > others + results[step]:
            unrecorded.update(missing)
    return unrecorded

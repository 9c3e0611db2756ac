"""Lay two contexts side by side, and name what caused each difference."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rapidfuzz.distance import Indel

from context_time_machine.analysis.divergence.judge import Gap, SamenessJudge
from context_time_machine.analysis.divergence.results import Cause, Row
from context_time_machine.analysis.divergence.run import ComparedStep, ContextElement
from context_time_machine.analysis.divergence.similarity import shared
from context_time_machine.analysis.divergence.step_pairing import StepPairing

Placed = tuple[int | None, ContextElement]

_ALIKE = 0.5
_STANDS_IN = re.compile("summar|truncat|omitted|cleared|removed", re.IGNORECASE)
_BY_ROLE: dict[str, Cause] = {
    "system": "system_prompt",
    "user": "user_input",
    "tool": "tool_result",
    "assistant": "model_reply",
    "tool definition": "tool_definitions",
    "parameter": "parameters",
}
# A loss explains the summary that came with it, and a setting explains any message after it.
_FIRST_CAUSES = ("eviction", "system_prompt", "tool_definitions", "parameters")


def context_rows(a: ComparedStep, b: ComparedStep, pairing: StepPairing, judge: SamenessJudge) -> list[Row]:
    ours, theirs = list[Placed](pairing.a.without_repeats(a)), list[Placed](pairing.b.without_repeats(b))
    rows = [_row(*pair, judge) for pair in paired(ours, theirs)]
    return [
        *_setting_rows(a, b, judge),
        *(_with_cause(row, a, b, judge) if row.cause else row for row in rows),
    ]


def reply_rows(a: ComparedStep, b: ComparedStep, judge: SamenessJudge) -> list[Row]:
    ours, theirs = (list[Placed]((None, said) for said in step.reply) for step in (a, b))
    return [replace(_row(*pair, judge), place="reply") for pair in paired(ours, theirs)]


def deciding_row(rows: list[Row]) -> Row | None:
    causes = [row for row in rows if row.cause]
    return next(
        (row for cause in _FIRST_CAUSES for row in causes if row.cause == cause), next(iter(causes), None)
    )


def _setting_rows(a: ComparedStep, b: ComparedStep, judge: SamenessJudge) -> Iterator[Row]:
    for ours, theirs in ((a.parameters, b.parameters), (_by_name(a.tools), _by_name(b.tools))):
        for name in ours | theirs:
            one, other = ((None, side[name]) if name in side else None for side in (ours, theirs))
            if (row := _row(one, other, judge)).cause:
                yield replace(row, name=name)
    names = [[name for name, _ in step.tools] for step in (a, b)]
    if names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
        text_a, text_b = (", ".join(side) for side in names)
        yield Row(
            change="changed", place="tool order", text_a=text_a, text_b=text_b, cause="tool_definitions"
        )


def _by_name(tools: list[tuple[str, ContextElement]]) -> dict[str, ContextElement]:
    named: dict[str, ContextElement] = {}
    for at, (name, said) in enumerate(tools):
        named[f"{name} ({at})" if name in named else name] = said
    return named


def paired(ours: list[Placed], theirs: list[Placed]) -> Iterator[tuple[Placed | None, Placed | None]]:
    keys = ([said.key for _, said in side] for side in (ours, theirs))
    done_a = done_b = 0
    for start_a, start_b, size in Indel.opcodes(*keys).as_matching_blocks():
        yield from _paired_by_role(ours[done_a:start_a], theirs[done_b:start_b])
        done_a, done_b = start_a + size, start_b + size
        yield from zip(ours[start_a:done_a], theirs[start_b:done_b], strict=True)


def _paired_by_role(
    ours: list[Placed], theirs: list[Placed]
) -> Iterator[tuple[Placed | None, Placed | None]]:
    """Messages face each other if they stand in the same place, or else if they are alike."""
    if [said.role for _, said in ours] == [said.role for _, said in theirs]:
        yield from zip(ours, theirs, strict=True)
        return
    waiting = theirs
    for one in ours:
        alike = (
            index
            for index, (_, other) in enumerate(waiting[:20])
            if other.role == one[1].role and shared(one[1].words, other.words) >= _ALIKE
        )
        if (index := next(alike, None)) is None:
            yield one, None
        else:
            yield from ((None, other) for other in waiting[:index])
            yield one, waiting[index]
            waiting = waiting[index + 1 :]
    yield from ((None, other) for other in waiting)


def _row(one: Placed | None, other: Placed | None, judge: SamenessJudge) -> Row:
    either = one or other
    assert either
    role, texts = either[1].role, [side and side[1].text for side in (one, other)]
    gap = judge.messages(one[1], other[1]) if one and other else Gap.MATERIAL
    if one and other and gap:
        texts[1] = judge.without_run_times(one[1].text, other[1].text)
        if texts[0] == texts[1]:
            texts = [f"[thinking] {side[1].thinking}\n{texts[0]}" for side in (one, other)]
    return Row(
        change=("same", "reworded", "changed")[gap] if one and other else "only_a" if one else "only_b",
        place=role,
        position_a=one and one[0],
        position_b=other and other[0],
        text_a=texts[0],
        text_b=texts[1],
        cause=_BY_ROLE[role] if gap is Gap.MATERIAL else None,
    )


def _with_cause(row: Row, a: ComparedStep, b: ComparedStep, judge: SamenessJudge) -> Row:
    """Both runs had the same context a step ago, so an old message that one lacks is one that it lost."""
    sides = [(a, row.position_a, row.text_a, row.text_b, b), (b, row.position_b, row.text_b, row.text_a, a)]
    for step, position, text, became, other in sides:
        if position is None or text is None or (row.place == "system" and not position):
            continue
        is_evicted = became is None and other.turns[0].simulation is not None
        if is_evicted or (not step.is_fresh(position) and _is_lost(text, became)):
            return replace(row, cause="eviction", lost_by="a" if other is a else "b")
    if row.place == "assistant" and not a.turns[0].context.counted_reply:
        replied_alike = (
            not a.previous
            or not b.previous
            or (a.previous.reply and judge.lists(a.previous.reply, b.previous.reply) < Gap.MATERIAL)
        )
        return replace(row, cause="edited_history") if replied_alike else row
    return row


def _is_lost(text: str, became: str | None) -> bool:
    return (
        became is None
        or len(became) < 0.75 * len(text)
        or bool(_STANDS_IN.search(became[:200]) and not _STANDS_IN.search(text[:200]))
    )

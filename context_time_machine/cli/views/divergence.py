"""A divergence: the summary, the similarity curve, and both contexts with [-old-] and {+new+} marked."""

import math
from collections.abc import Iterator
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from context_time_machine.analysis.changes.words import Words
from context_time_machine.analysis.divergence.results import DivergenceResult, Row
from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.views.text import heading, line, marked_words
from context_time_machine.common.wording import squeeze, step_ranges
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, GOOD, STRONG, Phrase, role_tag
from context_time_machine.reports.divergence import describe_folded, folded
from context_time_machine.reports.record import caution_lines

_LEVELS = "▁▂▃▄▅▆▇"
_SAME = "█"
_LONGEST_CURVE = 100
_SIGNS: dict[str, Phrase] = {
    "same": (" = ", ASIDE),
    "reworded": (" ≈ ", ASIDE),
    "changed": (" ≠ ", CAUTION),
    "only_a": (" < ", BAD),
    "only_b": (" > ", GOOD),
}
_FOLDED_LINES = 4


def divergence_view(
    result: DivergenceResult, a: Session, b: Session, width: int, *, full: bool, how_to_unfold: str
) -> Iterator[Text]:
    names = [squeeze(run.session_id if a.name == b.name else run.name, 60) for run in (a, b)]
    yield heading(f"Divergence: A is {names[0]}, B is {names[1]}")
    for name, session in (("A", a), ("B", b)):
        yield from (line((f"{name}: ", ASIDE), *caution) for caution in caution_lines(session))
    yield line(result.summary)
    yield Text()
    yield from _curve(result, width)
    for name, steps in (
        ("A", [step.step_a or 0 for step in result.aligned_steps if step.step_b is None]),
        ("B", [step.step_b or 0 for step in result.aligned_steps if step.step_a is None]),
    ):
        if steps:
            yield line((f"Only in {name}: ", STRONG), step_ranges(steps, 8))
    literal = result.first_literal_difference
    if literal and literal.step_a != result.divergence_turn:
        yield from _table("First literal difference", literal.step_a, literal.step_b, width)
        yield from _row(literal.row, width, full)
    if result.divergence_turn is not None:
        title = f"Where they part: {result.cause.replace('_', ' ')}" if result.cause else "Where they part"
        yield from _table(title, result.divergence_turn, result.divergence_turn_b, width)
        yield from _rows(result.rows, width, full, how_to_unfold)
    yield from (line((note, ASIDE)) for note in result.notes)


def _curve(result: DivergenceResult, width: int) -> Iterator[Text]:
    steps = [step for step in result.aligned_steps if step.similarity is not None]
    if not steps:
        return
    scores, label = result.similarity_scores, f"{steps[0].step_a} "
    share = math.ceil(len(scores) / max(10, min(_LONGEST_CURVE, width - 14)))
    lowest = [min(scores[start : start + share]) for start in range(0, len(scores), share)]
    floor = min(0.9, *lowest)
    marks = [
        (_SAME, GOOD) if score >= 1 else (_LEVELS[int((score - floor) / (1 - floor) * len(_LEVELS))], CAUTION)
        for score in lowest
    ]
    scale = "" if min(scores) == 1 else f" ({_SAME} is 1, {_LEVELS[0]} is {floor:.2f})"
    yield line(("Similarity at each step of A", STRONG), (scale, ASIDE))
    yield line((label, ASIDE), *marks, (f" {steps[-1].step_a}", ASIDE))
    if (
        at := next((at for at, step in enumerate(steps) if step.step_a == result.divergence_turn), None)
    ) is not None:
        yield line(" " * (len(label) + at // share), (f"^ {result.divergence_turn}", BAD))


def _table(title: str, step_a: int, step_b: int | None, width: int) -> Iterator[Text]:
    yield Text()
    yield line((title, STRONG))
    yield line((f"{f'A, step {step_a}':<{_column(width)}} │ B, step {step_b}", ASIDE))


def _rows(rows: list[Row], width: int, full: bool, how_to_unfold: str) -> Iterator[Text]:
    for group in ([row] for row in rows) if full else folded(rows, brief=True):
        if len(group) == 1:
            yield from _row(group[0], width, full)
        else:
            yield line((f"     … {describe_folded(group)}; {how_to_unfold} shows them", ASIDE))


def _row(row: Row, width: int, full: bool) -> Iterator[Text]:
    words = row.words if row.change in ("changed", "reworded") else None
    cells = [
        _cell(
            row,
            position,
            text,
            words and [word for word in words if word.change != others],
            _column(width),
            full,
        )
        for position, text, others in (
            (row.position_a, row.text_a, "added"),
            (row.position_b, row.text_b, "removed"),
        )
    ]
    for at, (left, right) in enumerate(zip_longest(*cells, fillvalue=Text())):
        joined = (
            left
            + " " * (_column(width) - left.cell_len)
            + line((" │ ", ASIDE) if at else _SIGNS[row.change])
            + right
        )
        joined.rstrip()
        yield joined


def _cell(
    row: Row, position: int | None, text: str | None, words: list[Words] | None, width: int, full: bool
) -> list[Text]:
    if text is None:
        return []
    head = line(
        "" if position is None else f"{position} ",
        role_tag(row.place),
        f" {squeeze(row.name, 60)}: " if row.name else " ",
    )
    if words:
        cell = head + marked_words(words, full)
    elif full:
        cell = head + line(text)
    else:
        style = {"only_a": BAD, "only_b": GOOD}.get(row.change, ASIDE)
        room = width if row.change == "same" else (_FOLDED_LINES - 1) * width
        cell = head + line((squeeze(text), style), width=max(10, room - head.cell_len))
    return list(cell.wrap(Console(), width, overflow="fold", tab_size=4))


def _column(width: int) -> int:
    return (width - 3) // 2

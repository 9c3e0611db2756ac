"""A context diff. Marks, not colours, carry the meaning: + - ~ and [-old-]{+new+}."""

import json
import re
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import TypeVar

from rich.text import Text

from context_time_machine.analysis.changes.diff import ContextDiff, Edited, Placed, Setting
from context_time_machine.analysis.changes.words import Words, diff_words
from context_time_machine.cli.views.text import (
    ADDED,
    BOLD,
    CHANGED,
    DIM,
    REMOVED,
    Piece,
    between,
    heading,
    line,
    role_tag,
)
from context_time_machine.common.wording import plural, step_ranges

T = TypeVar("T", Placed, Edited, Setting)

_HEAD, _TAIL = 7, 3
_CONTEXT_CHARACTERS = 30
_CHANGE_CHARACTERS = 160
_MAX_PIECES = 24


def diff_view(diff: ContextDiff, width: int, *, full: bool, how_to_unfold: str) -> Iterator[Text]:
    backwards = diff.step_before > diff.step_after
    came, left = ("left at step", "came at step") if backwards else ("step", "left at step")

    def fold(items: Sequence[T], view: Callable[[T], Iterator[Text]]) -> Iterator[Text]:
        hidden = items[_HEAD:-_TAIL] if not full and len(items) > _HEAD + _TAIL + 2 else []
        for item in items[:_HEAD] if hidden else items:
            yield from view(item)
        if hidden:
            steps = sorted(item.step for item in hidden)
            extent = step_ranges(range(steps[0], steps[-1] + 1))
            yield line((f"  … {len(hidden):,} more ({extent}); {how_to_unfold} shows them", DIM))
            for item in items[-_TAIL:]:
                yield from view(item)

    # What was lost is what a reader came for, so a few such messages may take two lines each.
    lost_width = 2 * width - 10 if len(diff.removed) <= _TAIL else width
    yield heading(f"Context diff: step {diff.step_before} → step {diff.step_after}")
    yield from fold(
        diff.removed, lambda each: _placed(("- ", REMOVED), each, f"{left} {each.step}", lost_width)
    )
    doubt = "unknown at the other step" if diff.unlogged_steps else "not sent; the server may hold it"
    yield from fold(diff.unknown, lambda each: _placed(("? ", CHANGED), each, doubt, width))
    yield from fold(diff.changed, lambda each: _edited(each, full))
    yield from fold(diff.moved, lambda each: _moved(each, width))
    yield from fold(diff.added, lambda each: _placed(("+ ", ADDED), each, f"{came} {each.step}", width))
    yield from fold(diff.tools, lambda each: _setting("tool", each, width, full))
    if diff.tools_reordered:
        yield line(("~ ", CHANGED), "the tools were reordered")
    yield from fold(diff.parameters, lambda each: _setting("parameter", each, width, full))
    yield from _totals(diff)


def _totals(diff: ContextDiff) -> Iterator[Text]:
    groups: dict[str, Sized] = {
        "added": diff.added,
        "removed": diff.removed,
        "changed": diff.changed,
        "moved": diff.moved,
    }
    counts = [f"{len(group):,} {name}" for name, group in groups.items() if group]
    if diff.unlogged_steps:
        steps = " and ".join(f"step {step}" for step in diff.unlogged_steps)
        yield line(
            ("Messages: ", BOLD), (f"what changed is unknown. The log lacks the input of {steps}.", CHANGED)
        )
    else:
        yield line(("Messages: ", BOLD), ", ".join([*counts, f"{diff.unchanged:,} unchanged"]))
    if diff.passed_through:
        yield line((f"{plural(diff.passed_through, 'other message')} came and left in between.", DIM))
    delta = diff.tokens_after - diff.tokens_before
    sources = " → ".join(dict.fromkeys([diff.token_source_before, diff.token_source_after]))
    if diff.unlogged_steps and sources != "reported":
        return
    caveat = "" if sources == "reported" else f" · {sources}"
    yield line(
        ("Tokens: ", BOLD), f"{diff.tokens_before:,} → {diff.tokens_after:,} ({delta:+,})", (caveat, DIM)
    )


def _placed(sign: Piece, placed: Placed, when: str, width: int) -> Iterator[Text]:
    head = line(sign, role_tag(placed.message.role), " ")
    yield between(head, placed.message.content, line((f" ({when})", DIM)), width, quoted=True)


def _moved(moved: Edited, width: int) -> Iterator[Text]:
    when = f"moved {moved.position_before} → {moved.position} at step {moved.step}"
    return _placed(("> ", CHANGED), Placed(moved.after, moved.position, moved.step), when, width)


def _edited(edited: Edited, full: bool) -> Iterator[Text]:
    what = (
        "system prompt"
        if edited.after.role == "system" and edited.position == 0
        else f"message {edited.position}"
    )
    yield line(
        ("~ ", CHANGED), role_tag(edited.after.role), f" {what}", (f" (changed at step {edited.step})", DIM)
    )
    if edited.before.content == edited.after.content:
        yield line(("    the same text, with another call id, name or error flag", DIM))
    else:
        yield line("    ") + marked_words(edited.words, full)


def _setting(kind: str, setting: Setting, width: int, full: bool) -> Iterator[Text]:
    before, after = (json.dumps(value, ensure_ascii=False) for value in (setting.before, setting.after))
    sign = {"added": ("+ ", ADDED), "removed": ("- ", REMOVED), "changed": ("~ ", CHANGED)}[setting.change]
    head, when = line(sign, f"{kind} {setting.name}"), line((f" (step {setting.step})", DIM))
    if setting.change == "changed" and len(before) + len(after) > 50:
        yield head + when
        yield line("    ") + marked_words(diff_words(before, after), full)
    elif kind == "tool":
        yield head + when
    else:
        value = {"added": after, "removed": before}.get(setting.change, f"{before} → {after}")
        yield between(head + ": ", value, when, width)


def marked_words(words: list[Words], full: bool) -> Text:
    pieces: list[Piece] = []
    shown = words if full else words[:_MAX_PIECES]
    for index, (change, text) in enumerate(shown):
        text = text if full else _on_one_line(text, change != "same" and text.isspace())
        if change == "same":
            head, tail = (
                _CONTEXT_CHARACTERS if wanted else 0 for wanted in (index > 0, index < len(words) - 1)
            )
            pieces.append(text if full else _elide(text, head, tail))
        else:
            text = text if full else _elide(text, _CHANGE_CHARACTERS, _CONTEXT_CHARACTERS)
            pieces.append((f"[-{text}-]", REMOVED) if change == "removed" else (f"{{+{text}+}}", ADDED))
    if hidden := sum(piece.change != "same" for piece in words[len(shown) :]):
        pieces.append((f" … and {plural(hidden, 'more change')}", DIM))
    return line(*pieces)


def _on_one_line(text: str, shows_spaces: bool) -> str:
    return (
        text.replace(" ", "·").replace("\t", "→").replace("\n", "⏎")
        if shows_spaces and text != " "
        else re.sub(r"\s*\n\s*", " ⏎ ", text)
    )


def _elide(text: str, head: int, tail: int) -> str:
    return text if len(text) <= head + tail + 5 else f"{text[:head]}…{text[len(text) - tail :]}"

"""A context diff. Marks, not colours, carry the meaning: + - ~ and [-old-]{+new+}."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from context_time_machine.analysis.changes.diff import ContextDiff, Edited, Placed, Setting
from context_time_machine.analysis.changes.words import diff_words
from context_time_machine.common.wording import plural, step_ranges
from context_time_machine.reports.blocks import (
    ASIDE,
    BAD,
    CAUTION,
    GOOD,
    STRONG,
    Abridged,
    Block,
    Line,
    Phrase,
    Title,
    WordChanges,
    quotation,
    role_tag,
)

T = TypeVar("T", Placed, Edited, Setting)

_HEAD, _TAIL = 7, 3
_SIGNS = {"added": ("+ ", GOOD), "removed": ("- ", BAD), "changed": ("~ ", CAUTION)}


def diff_report(diff: ContextDiff, *, full: bool, how_to_unfold: str) -> Iterator[Block]:
    backwards = diff.step_before > diff.step_after
    came, left = ("left at step", "came at step") if backwards else ("step", "left at step")

    def fold(items: Sequence[T], describe: Callable[[T], list[Block]]) -> Iterator[Block]:
        hidden = items[_HEAD:-_TAIL] if not full and len(items) > _HEAD + _TAIL + 2 else []
        for item in items[:_HEAD] if hidden else items:
            yield from describe(item)
        if hidden:
            steps = sorted(item.step for item in hidden)
            extent = step_ranges(range(steps[0], steps[-1] + 1))
            yield [(f"  … {len(hidden):,} more ({extent}); {how_to_unfold} shows them", ASIDE)]
            for item in items[-_TAIL:]:
                yield from describe(item)

    # What was lost is what a reader came for, so a few such messages may take two lines each.
    rows = 2 if len(diff.removed) <= _TAIL else 1
    doubt = "unknown at the other step" if diff.unlogged_steps else "not sent; the server may hold it"
    yield Title(f"Context diff: step {diff.step_before} → step {diff.step_after}")
    yield from fold(diff.removed, lambda gone: _placed(("- ", BAD), gone, f"{left} {gone.step}", rows))
    yield from fold(diff.unknown, lambda placed: _placed(("? ", CAUTION), placed, doubt))
    yield from fold(diff.changed, lambda edited: _edited(edited, full))
    yield from fold(diff.moved, _moved)
    yield from fold(diff.added, lambda new: _placed(("+ ", GOOD), new, f"{came} {new.step}"))
    yield from fold(diff.tools, lambda tool: _setting("tool", tool, full))
    if diff.tools_reordered:
        yield [_SIGNS["changed"], "the tools were reordered"]
    yield from fold(diff.parameters, lambda parameter: _setting("parameter", parameter, full))
    yield from _totals(diff)


def _totals(diff: ContextDiff) -> Iterator[Line]:
    sizes = {name: len(getattr(diff, name)) for name in ("added", "removed", "changed", "moved")}
    counts = [f"{size:,} {name}" for name, size in sizes.items() if size]
    if diff.unlogged_steps:
        steps = " and ".join(f"step {step}" for step in diff.unlogged_steps)
        unknown = f"what changed is unknown. The log lacks the input of {steps}."
        yield [("Messages: ", STRONG), (unknown, CAUTION)]
    else:
        yield [("Messages: ", STRONG), ", ".join([*counts, f"{diff.unchanged:,} unchanged"])]
    if diff.passed_through:
        yield [(f"{plural(diff.passed_through, 'other message')} came and left in between.", ASIDE)]
    before, after = diff.tokens_before, diff.tokens_after
    sources = " → ".join(dict.fromkeys([diff.token_source_before, diff.token_source_after]))
    if sources == "reported" or not diff.unlogged_steps:
        caveat = "" if sources == "reported" else f" · {sources}"
        yield [("Tokens: ", STRONG), f"{before:,} → {after:,} ({after - before:+,})", (caveat, ASIDE)]


def _placed(sign: Phrase, placed: Placed, when: str, rows: int = 1) -> list[Block]:
    return [quotation(sign, placed.message.role, placed.message.content, when, rows)]


def _moved(moved: Edited) -> list[Block]:
    when = f"moved {moved.position_before} → {moved.position} at step {moved.step}"
    return [quotation(("> ", CAUTION), moved.after.role, moved.after.content, when)]


def _edited(edited: Edited, full: bool) -> list[Block]:
    role = edited.after.role
    what = "system prompt" if role == "system" and edited.position == 0 else f"message {edited.position}"
    head: Line = [_SIGNS["changed"], role_tag(role), f" {what}", (f" (changed at step {edited.step})", ASIDE)]
    if edited.before.content == edited.after.content:
        return [head, [("    the same text, with another call id, name or error flag", ASIDE)]]
    return [head, WordChanges(edited.words, full)]


def _setting(kind: str, setting: Setting, full: bool) -> list[Block]:
    before, after = (json.dumps(value, ensure_ascii=False) for value in (setting.before, setting.after))
    head: Line = [_SIGNS[setting.change], f"{kind} {setting.name}"]
    when = (f" (step {setting.step})", ASIDE)
    if setting.change == "changed" and len(before) + len(after) > 50:
        return [[*head, when], WordChanges(diff_words(before, after), full)]
    if kind == "tool":
        return [[*head, when]]
    value = {"added": after, "removed": before}.get(setting.change, f"{before} → {after}")
    return [Abridged([*head, ": "], value, [when])]

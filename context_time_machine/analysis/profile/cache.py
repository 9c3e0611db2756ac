"""Prompt-cache misses, and the first part of the request that changed before each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from rapidfuzz.distance import Prefix

from context_time_machine.analysis.session.turn import Turn
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_text

# Providers cache nothing shorter, and cache in blocks, so a hit is seldom the whole.
_SHORTEST_CACHED, _HIT = 1024, 0.8
# Parameters that providers render into the prompt, or route the cache by.
_PARAMETERS = (
    "prompt_cache_key",
    "response_format",
    "text",
    "tool_choice",
    "thinking",
    "reasoning",
    "reasoning_effort",
)
_BEFORE, _AFTER = 30, 50


@dataclass(frozen=True, slots=True)
class Change:
    """`part` is `model`, `tools`, `system`, `message` or a parameter's name. The texts are excerpts."""

    part: str
    position: int | None
    before: str
    after: str

    def describe(self) -> str:
        names = {"system": "the system prompt", "message": f"message {self.position}"}
        return (names | {"tools": f"tool definition {self.position}"}).get(self.part, self.part)


@dataclass(frozen=True, kw_only=True)
class CacheMiss:
    step: int
    previous_step: int
    # None if the provider reported no counts, so that the miss is only to be expected.
    cached_tokens: int | None
    expected_tokens: int
    # None if the request begins as the previous one did.
    first_change: Change | None
    seconds_since_previous: float


def cache_miss(earlier: Turn, turn: Turn) -> CacheMiss | None:
    if turn.simulation or earlier.simulation or {turn.status, earlier.status} != {"complete"}:
        return None
    cached = turn.usage.cached_tokens if turn.usage else 0
    expected = min(earlier.total_tokens, turn.total_tokens)
    held = min(
        expected, earlier.usage.cached_tokens + earlier.usage.cache_write_tokens if earlier.usage else 0
    )
    has_fallen = turn.usage is not None and cached < _HIT * held
    if not has_fallen and (expected < _SHORTEST_CACHED or cached >= _HIT * expected):
        return None
    change = next(_changes(earlier, turn), None)
    if not has_fallen and (change is None or _is_another_question(change, earlier)):
        return None
    return CacheMiss(
        step=turn.turn_number,
        previous_step=earlier.turn_number,
        cached_tokens=cached if turn.usage else None,
        expected_tokens=expected,
        first_change=change,
        seconds_since_previous=round((turn.timestamp - earlier.timestamp).total_seconds(), 3),
    )


def _is_another_question(change: Change, earlier: Turn) -> bool:
    return change.part == "message" and change.position == len(earlier.context.shared_list) - 1


def _changes(earlier: Turn, turn: Turn) -> Iterator[Change]:
    """In the order in which providers build the prompt."""
    if earlier.model_id != turn.model_id:
        yield _change("model", None, earlier.model_id or "", turn.model_id or "")
    tools = ([tool.text for tool in step.tools] for step in (earlier, turn))
    for position, (old, new) in enumerate(zip_longest(*tools, fillvalue="")):
        if old != new:
            yield _change("tools", position, old, new)
    given, later = earlier.context.shared_list, turn.context.shared_list
    same = len(given) if turn.context.shows_only_its_end else given.agreement(later)
    for position, message in enumerate(given[same:], same):
        if position == len(later) or message.key != later[position].key:
            part = "system" if position == 0 and message.role is Role.SYSTEM else "message"
            yield _change(
                part, position, message.content, later[position].content if position < len(later) else ""
            )
            break
    for name in _PARAMETERS:
        old, new = (as_text(step.context.parameters.get(name)) for step in (earlier, turn))
        if old != new:
            yield _change(name, None, old, new)


def _change(part: str, position: int | None, before: str, after: str) -> Change:
    shared = Prefix.similarity(before, after)
    start, end = max(0, shared - _BEFORE), shared + _AFTER
    return Change(
        part,
        position,
        *("…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in (before, after)),
    )

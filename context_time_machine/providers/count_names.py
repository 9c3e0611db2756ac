"""Token counts under the many names that servers and logs give them.

A name is read as a set of words, so `input_token_details.cache_read` and `cacheReadInputTokens` are one.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_count, as_text, dicts

_FILLERS = frozenset(
    {"token", "tokens", "count", "details", "num", "content", "ephemeral", "ttl", "modality"}
)
_SYNONYMS = {
    **dict.fromkeys(("completion", "candidates"), "output"),
    **dict.fromkeys(("cached", "hit", "read"), "cache read"),
    **dict.fromkeys(("creation", "write"), "cache write"),
    **dict.fromkeys(("thinking", "thoughts"), "reasoning"),
    "prompt": "input",
    "document": "image",
    "1h": "cache write 1h",
    "5m": "cache write 5m",
    "12h": "cache write 12h",
}
# LangChain puts the tier into the names of its counts.
_TIERS = frozenset({"priority", "flex"})
_MEDIA = ("audio", "image", "video")
# These only help to work out the others.
HELPING_COUNTS = ("total_tokens", "input_text_tokens", "uncached_input_in_tier", "shown_output_in_tier")
# By genai-prices' units, where it has one.
_SPELLINGS = {
    "input_tokens": ["input", "in", "input eval"],
    "output_tokens": ["output", "out", "eval"],
    "cache_read_tokens": ["cache read", "input cache read"],
    "cache_write_tokens": ["cache write", "input cache write"],
    "cache_write_5m_tokens": ["cache write 5m", "input cache write 5m"],
    "cache_write_1h_tokens": ["cache write 1h", "input cache write 1h"],
    "cache_write_12h_tokens": ["cache write 12h", "input cache write 12h"],
    "output_reasoning_tokens": ["reasoning", "output reasoning"],
    "output_citation_tokens": ["citation"],
    "input_tool_tokens": ["tool", "tool use input"],
    **{f"input_{medium}_tokens": [f"input {medium}"] for medium in _MEDIA},
    **{f"output_{medium}_tokens": [f"output {medium}"] for medium in _MEDIA},
    **{
        f"cache_{medium}_read_tokens": [
            f"cache {medium}",
            f"cache read {medium}",
            f"input cache read {medium}",
        ]
        for medium in _MEDIA
    },
    "web_searches": ["server tool use web search requests", "web search requests", "search queries"],
    "total_tokens": ["total"],
    "input_text_tokens": ["input text"],
    "uncached_input_in_tier": ["input tier"],
    "shown_output_in_tier": ["output tier"],
}
_UNITS = {frozenset(words.split()): unit for unit, spellings in _SPELLINGS.items() for words in spellings}
_DEEPEST = 3


def named_counts(counts: Json) -> dict[str, int]:
    """Those that are known and not 0, by unit. Of two spellings of one unit, the first is taken."""
    found: dict[str, int] = {}
    for name, value in _flattened(counts):
        if (unit := _meaning(name)[0]) and (count := whole(value)):
            found.setdefault(unit, count)
    by_life = found.pop("cache_write_5m_tokens", 0) + found.get("cache_write_1h_tokens", 0)
    if by_life > found.get("cache_write_tokens", 0):
        found["cache_write_tokens"] = by_life
    return found


def tier_in_names(counts: Json) -> str | None:
    return next((tier for name, _ in _flattened(counts) if (tier := _meaning(name)[1])), None)


def whole(value: Any) -> int:
    """A count, which a tracer may have written as text. 0 for anything else."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    return as_count(value)


def _flattened(counts: Json, within: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, value in counts.items():
        if isinstance(value, list):
            # Gemini lists its counts by modality.
            value = {
                as_text(part["modality"]): part.get("tokenCount", part.get("token_count"))
                for part in dicts(value)
                if "modality" in part
            }
        if not isinstance(value, dict):
            yield f"{within}{name}", value
        elif depth < _DEEPEST:
            yield from _flattened(value, f"{within}{name}.", depth + 1)


@lru_cache(maxsize=1024)
def _meaning(name: str) -> tuple[str | None, str | None]:
    """The unit that a name stands for, and the tier that it mentions."""
    spelled = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", name).lower())
    words = {word for given in spelled for word in _SYNONYMS.get(given, given).split()} - _FILLERS
    tier = min(words & _TIERS, default=None)
    if tier:
        words -= _TIERS
        words |= {"tier"} if words in ({"input"}, {"output"}) else set()
    unit = _UNITS.get(frozenset(words))
    return unit, tier if unit else None

"""Token counts under the many names that logs give them."""

from contextlib import suppress
from typing import Any

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_count, as_dict
from context_time_machine.records.jsonio import Json

_HOLDERS = ("usage_metadata", "usage", "token_usage")
_NAMES = (
    ("input_tokens", "prompt_tokens", "prompt", "input", "promptTokens", "prompt_token_count"),
    (
        "output_tokens",
        "completion_tokens",
        "completion",
        "output",
        "completionTokens",
        "candidates_token_count",
    ),
    (
        *("cache_read", "cached_tokens", "cached_input_tokens", "cache_read_input_tokens"),
        *("cache_read.input_tokens", "cache_read_tokens", "cached_content_token_count"),
    ),
    (
        *("cache_creation", "cache_write", "cache_write_tokens", "cache_creation_input_tokens"),
        "cache_creation.input_tokens",
    ),
    ("reasoning", "reasoning_tokens", "reasoning_output_tokens"),
)


def usage_in(holder: Json) -> Usage | None:
    """From a reply, or from a message that has its reply's counts beside it."""
    for counts in (as_dict(holder.get(name)) for name in _HOLDERS):
        # Anthropic's own counts leave the cached tokens out of the input.
        is_anthropics = "cache_read_input_tokens" in counts or "cache_creation_input_tokens" in counts
        numbers = {name: whole(value) if isinstance(value, str) else value for name, value in counts.items()}
        usage = FAMILIES["anthropic"].read_usage({"usage": numbers}) if is_anthropics else None
        if usage := usage or read_counts(counts):
            return usage
    return None


def read_counts(counts: Json) -> Usage | None:
    flat = dict(counts)
    for name, value in counts.items():
        if "details" in name:
            flat = as_dict(value) | {name.rpartition("details.")[2]: value} | flat
    found = Usage(
        *(next(filter(None, (whole(flat[name]) for name in names if name in flat)), 0) for names in _NAMES)
    )
    if thoughts := whole(flat.get("thoughts_token_count")):
        # Gemini leaves them out of its output.
        found = found._replace(output_tokens=found.output_tokens + thoughts, reasoning_tokens=thoughts)
    cached = found.cached_tokens + found.cache_write_tokens
    if cached > found.input_tokens:
        # A part cannot exceed its whole, so this tracer counts them apart.
        return found._replace(input_tokens=found.input_tokens + cached)
    return found if found.input_tokens or found.output_tokens else None


def whole(value: Any) -> int:
    """A count, which a tracer may have written as text. 0 for anything else."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    return as_count(value)

"""The most tokens that a request and its reply can be billed for, and how to allow the reply fewer.

There is no tokenizer here: a token is at least one byte.
"""

import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.family import Family
from context_time_machine.providers.openai.vendor import is_openai_reasoner
from context_time_machine.providers.shapes import (
    as_count,
    as_dict,
    as_list,
    as_text,
    dicts,
    field_at,
    with_field,
)

# What a server puts around any request, around its tools, and in place of a tool that it defines itself.
FRAME_TOKENS, _TOOLS_TOKENS, _DEFINED_TOOL_TOKENS, _TOOLSET_TOKENS = 100, 600, 2000, 10_000
# A second of sound is at most 32 tokens, and at least 1,000 bytes of WAV or MP3.
_BYTES_PER_SOUND_TOKEN = 16
# The most that an image is billed as. gpt-4o-mini: 2,833 and 8 tiles of 5,667. From gpt-5.4: 1.2 for each of
# 10,000 patches, and one for rounding. From gpt-5.6, and so for any model that is not listed, of 30,000.
_IMAGE_TOKENS = (
    (r"4o-mini", 50_000),
    (r"gpt-4|gpt-5(\.[1-5])?(-|$)|(^|/)o[134](-|$)|claude|gemini", 12_001),
    (r"", 36_001),
)

_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_FILES = ("file", "input_file", "document", "container_upload", "video_url", "audio_url")
_SOUNDS = ("input_audio", "audio_url")
_AGENTS_OWN_TOOL = re.compile(
    r"$|function|custom|namespace|computer|browser_toolset|local_shell|apply_patch|bash_|text_editor_|memory_|wait_"
)
# With these the server searches, runs code, or makes further calls of its own.
_OPEN_ENDED_FIELDS = (
    *("mcp_servers", "container", "web_search_options", "search_parameters"),
    *("plugins", "models", "multi_agent"),
)

# The Responses API takes no lower limit.
_SHORTEST = 16
_OTHER_REASONER = re.compile(r"gemini|grok|claude")
_REASONING_FIELDS = ("reasoning", "reasoning_effort", "thinking")
_SEARCHING_MODELS = re.compile(r"search-(preview|api)|deep-research|sonar|:online$|compound")
_ABOUT_USAGE = re.compile(
    r"(?i)stream_?options|include_?usage|(unknown|unrecognized|extra) (field|param|input)"
)


class RequestPart(NamedTuple):
    """One message or parameter. `tokens` is None if it stands for something that only the server has."""

    fingerprint: int
    tokens: int | None


class Fallback(NamedTuple):
    """A model that the server may turn to, and bill for, when the one before it declines."""

    model: str
    # On its reply, or 0 if the request's holds.
    limit: int
    # Those that replace the request's own.
    fields: Json


def pieces_of(request: Json, model: str, stored: Mapping[str, int]) -> list[RequestPart]:
    """`stored` has the tokens of what the server holds, by id."""
    image_tokens = next(tokens for name, tokens in _IMAGE_TOKENS if re.search(name, model))
    pieces, histories = [], _histories()
    for name, value in request.items():
        for item in value if name in histories and isinstance(value, list) else [value]:
            spelled = jsonio.dumps([name, item])
            extra = (
                _in_message(item, image_tokens, stored)
                if name in histories
                else _in_field(name, item, stored)
            )
            fingerprint = len(spelled) << 32 | zlib.crc32(spelled)
            pieces.append(RequestPart(fingerprint, None if extra is None else len(spelled) + extra))
    return pieces


def open_ended_parts(request: Json) -> list[str]:
    """Whatever can be billed beyond the request's own text and one reply."""
    hosted = [as_text(tool.get("type")) for tool in dicts(request.get("tools")) if not _is_agents_own(tool)]
    management = request.get("context_management")
    edits = dicts(as_dict(management).get("edits") or management)
    return sorted(
        {
            *hosted,
            *(name for name in _OPEN_ENDED_FIELDS if request.get(name) not in (None, [])),
            *("context_management" for edit in edits if as_text(edit.get("type")).startswith("compact")),
            *("modalities" for kind in as_list(request.get("modalities")) if kind not in ("text", "audio")),
            # The server then chooses the models.
            *(["fallbacks"] if isinstance(request.get("fallbacks"), str) else []),
            # A stored prompt may bring tools and a model of its own.
            *(["prompt"] if isinstance(request.get("prompt"), dict) else []),
        }
    )


def bills_for_searches(model: str) -> bool:
    return bool(_SEARCHING_MODELS.search(model))


def fallbacks_of(request: Json) -> list[Fallback]:
    return [
        Fallback(as_text(entry.get("model")), as_count(entry.get("max_tokens")), entry)
        for entry in dicts(request.get("fallbacks"))
    ]


def predicted_tokens(request: Json) -> int:
    """A prediction is billed as output even where the reply does not follow it."""
    return len(jsonio.dumps(request["prediction"])) if request.get("prediction") else 0


def extended_window(features: str) -> int | None:
    """The context window that one of `Family.features` turns on, in place of the listed one."""
    return 1_000_000 if "context-1m" in features else None


def dearer_units(request: Json) -> list[str]:
    """The kinds of token, beyond the ordinary ones, that it may be billed for."""
    spelled = jsonio.dumps(request)
    blocks = [block for name in _histories() for block in _blocks(request.get(name))]
    is_possible = {
        "cache_write_1h_tokens": b'"ttl":"1h"' in spelled,
        "cache_write_12h_tokens": b'"ttl":"12h"' in spelled,
        "input_audio_tokens": any(block.get("type") in _SOUNDS or block.get("audio") for block in blocks),
        "output_audio_tokens": request.get("audio") or "audio" in as_list(request.get("modalities")),
    }
    return [unit for unit, may_be_billed in is_possible.items() if may_be_billed]


def own_limit(family: Family, request: Json) -> int | None:
    """For each choice, reasoning included. Of two limits, a server may heed either."""
    return max((as_count(field_at(request, field)) for field in family.limit_fields), default=0) or None


def lowest_limit(request: Json) -> int:
    """A limit must be above the thinking budget. A smaller budget would be another experiment."""
    budgets = (
        as_dict(request.get("thinking")).get("budget_tokens"),
        as_dict(request.get("reasoning")).get("max_tokens"),
    )
    return max(_SHORTEST, *(as_count(budget) + 1 for budget in budgets))


def choice_count(request: Json) -> int:
    prompts = request.get("prompt")
    each = max(1, as_count(request.get("n")), as_count(request.get("best_of")))
    return each * (len(prompts) if isinstance(prompts, list) and prompts else 1)


def likely_longest_reply(model: str) -> int | None:
    return next(filter(None, (vendor.longest_reply(model) for vendor in FAMILIES.vendors)), None)


def longest_reply_at(url: str, model: str) -> int | None:
    """Only its own vendor's limit is sure, since another server may give any model that name."""
    return next((vendor.longest_reply(model) for vendor in FAMILIES.vendors if vendor.hosts(url)), None)


def limited_to(family: Family, request: Json, tokens: int, field: str) -> Json:
    """The top-level fields to change. `field` is for a request that has no limit of its own."""
    own = {name: as_count(field_at(request, name)) for name in family.limit_fields}
    limits = {name: min(limit, tokens) for name, limit in own.items() if limit} or {field: tokens}
    for name, limit in limits.items():
        request = with_field(request, name, limit)
    return {top: request[top] for top in (name.partition(".")[0] for name in limits)}


def may_reason_unseen(model: str, request: Json) -> bool:
    """Whether a reply may be billed for more tokens than it shows."""
    is_reasoner = is_openai_reasoner(model) or _OTHER_REASONER.search(model.lower())
    return bool(is_reasoner or any(map(request.get, _REASONING_FIELDS)))


def acceptable_limit(refusal: str, field: str, tokens: int) -> tuple[str, int] | None:
    """What to try after a server has refused that limit. None if its refusal is about something else."""
    if field == "max_tokens" and re.search(r"\buse .?max_completion_tokens", refusal, re.IGNORECASE):
        return "max_completion_tokens", tokens
    if not re.search(rf"max\w*_tokens|\b{tokens}\b", refusal, re.IGNORECASE) or tokens <= 1024:
        return None
    named = [number for number in map(int, re.findall(r"\b\d{4,7}\b", refusal)) if number < tokens]
    return field, max(named, default=tokens // 4)


def is_about_usage(refusal: str) -> bool:
    """Whether a server may be refusing what `Family.asking_for_usage` added."""
    return bool(_ABOUT_USAGE.search(refusal))


def _histories() -> set[str]:
    """Of every family, since a call that is not a step belongs to none."""
    paths = (path for family in FAMILIES.values() for path in (family.history_field, family.system_field))
    return {path.partition(".")[0] for path in paths if path}


def _is_agents_own(tool: Json) -> bool:
    kind, place = as_text(tool.get("type")), as_text(as_dict(tool.get("environment")).get("type"))
    is_local_shell = kind == "shell" and not place.startswith("container")
    return bool(_AGENTS_OWN_TOOL.match(kind)) or is_local_shell or tool.get("execution") == "client"


def _in_field(name: str, value: Any, stored: Mapping[str, int]) -> int | None:
    """The tokens beyond those of its own text."""
    if name in FAMILIES.list_fields().tools and value:
        kinds = [as_text(tool.get("type")) for tool in dicts(value)]
        return _TOOLS_TOKENS + sum(
            _TOOLSET_TOKENS if "toolset" in kind else _DEFINED_TOOL_TOKENS
            for kind in kinds
            if kind not in ("", "function", "custom")
        )
    if name in ("response_format", "output_config", "output_format") and value:
        return _TOOLS_TOKENS
    for family in FAMILIES.values():
        if link := family.server_state.link({name: value}):
            return stored.get(link.after_reply or link.conversation or "")
    return 0


def _in_message(message: Any, image_tokens: int, stored: Mapping[str, int]) -> int | None:
    extra = 0
    for block in _blocks(message):
        kind = block.get("type")
        if kind in _IMAGES:
            # Its bytes are not billed.
            extra += image_tokens - len(jsonio.dumps(block))
        elif kind == "input_audio" and as_dict(block.get(kind)).get("format") in ("wav", "mp3"):
            size = len(as_text(block[kind].get("data")))
            extra += size // _BYTES_PER_SOUND_TOKEN - size
        elif kind == "input_audio" or block.get("audio"):
            # It may be compressed much further, or be the id of an earlier reply's sound.
            return None
        elif kind == "item_reference" or (kind == "reasoning" and not block.get("encrypted_content")):
            if block.get("id") and as_text(block["id"]) not in stored:
                return None
            extra += stored.get(as_text(block.get("id")), 0)
        elif kind in _FILES and as_dict(block.get("source")).get("type") != "text":
            return None
    return extra


def _blocks(message: Any) -> Iterator[Json]:
    """It and all that it holds, such as the images in a tool's result."""
    waiting = [message]
    while waiting:
        if isinstance(item := waiting.pop(), list):
            waiting += item
        elif isinstance(item, dict):
            yield item
            waiting += [item.get("content"), item.get("output")]

"""Check that a message, once it has an API's shape, is read whole and for what it is.

The API families read the fields that they know and pass over the rest. That is right for a request, which a
server accepted. In a log, the rest may be the message itself under another name.
"""

import re
from collections.abc import Iterator, Set
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.translation.messages import is_responses_item
from context_time_machine.importers.translation.usage import read_counts, usage_in
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.content import read_content
from context_time_machine.providers.count_names import named_counts, whole
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

_READ = frozenset(
    {"role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal", "audio"}
    | {"reasoning", "reasoning_content", "reasoning_details", "token_count", "metadata"}
)
# What SDKs keep beside a message, and do not give to a model as its text.
_BESIDE = frozenset(
    {
        "annotations",
        "artifact",
        "cache_control",
        "citations",
        "logprobs",
        "parsed",
        "provider_specific_fields",
    }
    | {"thinking_blocks", "tool_call_chunks", "tool_outputs", "extra_content"}
)
_LABEL = re.compile(
    r"(?:^|_)(?:ids?|at|ts|by)$|id$|(?:type|kind|role|name|model|agent|status|state|phase|reason|signature)$|time|date"
)
_HOLDS_MORE = re.compile(
    r"^(?:tool|function|parts$|results?$|outputs?$|observation|images$|file|contextitems)|attach|calls?$"
)
_CUTS_HISTORY = re.compile(r"^is_?(?:compact_?)?summary|^condense|truncation_?(?:marker|parent)")
# Beside a message that shows nothing, even one word under such a name may be what it said.
_MAY_BE_CONTENT = re.compile(
    r"body|text|content|message|msg|answer|reply|response|completion|value|data$|std(?:out|err)|prompt|query"
    r"|question|utterance|result|output|error|command|action|code"
)
_NAMES_TOOLS = re.compile(r"(?:tool|function)s?_?(?:used|called|names|available)")
_REPEATS_THE_CALL = re.compile(r"(?:tool|function)_?(?:arg|input|param)")
_CALL_OR_RESULT = re.compile(
    r"tool|(?:tool|function)_(?:call|result|return|response|output|invocation|request)\w*"
)
_MESSAGE_WORDS = re.compile(
    r"text|content|parts|args|arguments|(?:tool|function)_?(?:call|use|res).*|call_?id"
)
_NOT_TOKENS = re.compile(
    r"total|cost|price|time|latency|duration|second|_ms$|request|miss|max|limit|word|char|byte"
)
_COUNT_FIELDS = re.compile(r"(?:\w*_|token)?usage(?:_?metadata|_?details)?|tokens", re.IGNORECASE)

_OWN_COUNT = re.compile(r"token|eval_count", re.IGNORECASE)


def misread_in(item: Json) -> str | None:
    """What would be lost or taken for something else. It completes a sentence that begins with a place."""
    if is_responses_item(item):
        return _in_responses_item(item)
    if problem := _in_content(item, is_data=item.get("role") in ("tool", "tool_result", "function")):
        return problem
    calls = item.get("tool_calls", [])
    if calls != dicts(calls):
        return "has `tool_calls` that are not a list of calls"
    for call in calls:
        if as_dict(call.get("function") or call.get("custom")).get("name") is None:
            return "has a tool call with no `name`"
        for name in call.keys() - {"id", "type", "function", "custom", "index"}:
            if _HOLDS_MORE.search(name.lower()) or "arg" in name.lower() or "param" in name.lower():
                return f"has a tool call with the field {name!r:.40}, which is not understood"
    for name, is_grave in _unread_fields(item):
        if is_grave:
            return f"has the field {name!r:.40}, which is not understood and may change what the model saw"
    return None


def left_out_of(item: Json) -> list[str]:
    """The fields with words in them that are taken for remarks about the message, not for part of it."""
    return [] if is_responses_item(item) else [name for name, _ in _unread_fields(item)]


def counts_in(holder: Json) -> list[Json]:
    return [
        value for name, value in holder.items() if isinstance(value, dict) and _COUNT_FIELDS.fullmatch(name)
    ]


def usage_beside(holder: Json) -> Usage | None:
    """Its counts may be together under some name, or among its own fields."""
    own = {name: value for name, value in holder.items() if _OWN_COUNT.search(name)}
    return usage_in(holder) or next(filter(None, map(read_counts, [*counts_in(holder), own])), None)


def miscount_in(counts: Json) -> str | None:
    """A count with an unknown name matters if it may be the input's or the cache's."""
    unknown = [
        name
        for name, value in counts.items()
        if whole(value) and not named_counts({name: value}) and not _NOT_TOKENS.search(name.lower())
    ]
    usage = read_counts(counts) if unknown else None
    for name in unknown:
        lacks_cache = (
            usage and "cach" in name.lower() and not (usage.cached_tokens or usage.cache_write_tokens)
        )
        if usage is None or lacks_cache or not usage.input_tokens:
            return f"has the token count {name!r:.40}, which is not understood"
    return None


def _in_responses_item(item: Json) -> str | None:
    kind = item["type"]
    is_whole = {
        "function_call": "name" in item and "arguments" in item,
        "function_call_output": "output" in item,
        "reasoning": not item.get("text") and not isinstance(item.get("content"), str),
    }.get(kind, not kind.endswith(("_call", "_output")) or bool(item.keys() & {"id", "call_id", "status"}))
    if is_whole and kind not in ("tool_call", "tool_output"):
        return None
    return f"has the type {kind!r:.40}, but is not an item of the Responses API"


def _in_content(holder: Json, *, is_data: bool) -> str | None:
    """A tool's result `is_data`, and so may have any shape."""
    blocks = dicts(as_list(holder.get("content")) or [holder.get("content")])
    return next(filter(None, (_in_block(block, is_data=is_data) for block in blocks)), None)


def _in_block(block: Json, *, is_data: bool) -> str | None:
    kind = as_text(block.get("type"))
    if kind in ("text", "input_text", "output_text"):
        has_text = "text" in block and isinstance(block["text"], str | None)
        return None if has_text else _lacking(block, "text", {"type"})
    if kind == "thinking" and not block.get("thinking") and (block.get("text") or block.get("content")):
        return _lacking(block, "thinking", {"type"})
    if kind == "tool_use":
        if block.get("name") is None:
            return _lacking(block, "name", {"type"})
        rest = {name for name, value in block.items() if isinstance(value, dict) or "arg" in name}
        return _lacking(block, "input", {"type"}) if "input" not in block and rest - _BESIDE else None
    if kind == "tool_result":
        known = {"type", "tool_use_id", "name", "content", "is_error", "cache_control"}
        lacks = next((name for name in ("content", "tool_use_id") if block.get(name) is None), None)
        has_more = any(block[name] for name in block.keys() - known)
        return _lacking(block, lacks, known) if lacks and has_more else _in_content(block, is_data=True)
    if is_data or [part.kind for part in read_content(block)] != ["other"]:
        return None
    # A provider's new kind of block is shown whole. Another program's kind would hide a call or a message.
    if kind and (not re.fullmatch(r"[a-z0-9_]+", kind) or _CALL_OR_RESULT.fullmatch(kind)):
        return f"has a part of the type {kind!r:.40}, which is not understood"
    if not kind and any(_MESSAGE_WORDS.fullmatch(name.lower()) for name in block):
        return f"has a part with no `type` and the fields {_listed(block.keys())}, which is not understood"
    return None


def _lacking(block: Json, name: str, known: Set[str]) -> str:
    rest = _listed(block.keys() - known)
    return f"has a `{block['type']}` part with no `{name}` that can be read" + (rest and f", only {rest}")


def _listed(names: Set[str]) -> str:
    return ", ".join(name[:40] for name in sorted(names)[:5])


def _unread_fields(item: Json) -> Iterator[tuple[str, bool]]:
    """Each field whose words the message does not show, and whether the model may have been given them."""
    unread = [name for name in item if name not in _READ and name not in _BESIDE and not _LABEL.search(name)]
    if item.get("role") == "assistant" and "error" in unread:
        # It tells why the call gave no reply.
        unread.remove("error")
    if not unread:
        return
    shown = "\n".join(part.render() for said in FAMILIES["chat"].read_item(item) for part in said.parts)
    for name in unread:
        missing = [text for text in _texts(item[name]) if text.strip() not in shown]
        is_prose = any(" " in text.strip() for text in missing)
        holds_more = _HOLDS_MORE.search(name) and (is_prose or not isinstance(item[name], str))
        is_echo = item.get("role") in ("tool", "function") and _REPEATS_THE_CALL.match(name)
        is_label = is_echo or (_NAMES_TOOLS.fullmatch(name) and not is_prose and not dicts(item[name]))
        is_content = not shown and (
            is_prose or _MAY_BE_CONTENT.search(name) or not "".join(missing).isascii()
        )
        if _CUTS_HISTORY.search(name) or (missing and not is_label and (holds_more or is_content)):
            yield name, True
        elif is_prose:
            yield name, False


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for inner in as_list(value):
        yield from _texts(inner)
    for name, inner in as_dict(value).items():
        if name not in ("type", "id"):
            yield from _texts(inner)

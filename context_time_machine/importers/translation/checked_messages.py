"""Read a list of logged messages, and refuse it if its roles, content or counts are not understood."""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.translation.messages import (
    ROLES,
    NotAMessage,
    is_message,
    read_message,
    reply_facts,
)
from context_time_machine.importers.translation.misreads import (
    counts_in,
    left_out_of,
    miscount_in,
    misread_in,
    usage_beside,
)
from context_time_machine.importers.translation.tool_uses import OpenCalls
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict

# A message with no role is the user's, unless it has a field besides these, which may name who spoke.
_PLAIN_FIELDS = frozenset({"content", "text", "token_count", "metadata", "timestamp", "id"})

# Roles of a log's own that plainly name what a model is given.
_NEVER_THE_MODELS = frozenset(
    {"environment", "env", "context", "memory", "document", "retrieval", "feedback", "narrator"}
    | {"customer", "client", "user_proxy", "input", "instruction", "prompt", "question", "notification"}
)


class Logged(NamedTuple):
    item: Json
    # What the log keeps beside the message.
    beside: Json
    time: float | None


def numbered(messages: list[Any], within: str) -> Iterator[LogEntry]:
    return (LogEntry(message, f"{within}message {number}") for number, message in enumerate(messages, 1))


def read_messages(
    source: Source, entries: Iterable[LogEntry], calls: OpenCalls | None = None
) -> Iterator[Logged]:
    calls = calls or OpenCalls()
    for value, place in entries:
        beside = reply_facts(value)
        check_counts(source, beside, place)
        time = source.time(beside.get("timestamp") or as_dict(beside.get("extra")).get("timestamp"), place)
        for item in map(calls.linked, _understood(source, value, place)):
            if item.get("role") in _NEVER_THE_MODELS:
                source.note(f"The role {item['role']!r} at {place} is read as the user's.", "role")
            elif item.get("role", "user") not in ROLES:
                raise _unknown_role(source, item["role"], place)
            yield Logged(item, beside, time)


def check_counts(source: Source, holder: Json, place: str) -> None:
    if problem := next(filter(None, map(miscount_in, counts_in(holder))), None):
        raise source.error(place, f"{problem}; name the counts input_tokens, output_tokens and cached_tokens")


def usage_of_only_step(source: Source, holder: Json, steps: int, has_own_counts: bool) -> Usage | None:
    """A run's counts are those of its step if it has but one."""
    usage = None if has_own_counts else usage_beside(holder)
    if usage and steps != 1:
        source.note(
            f"A run's own counts ({usage.input_tokens:,} tokens in, {usage.output_tokens:,} out) "
            "belong to no one step, so its steps' tokens and cost are estimated.",
            "run's counts",
        )
    return usage if steps == 1 else None


def names_no_role(logged: Any) -> bool:
    if not isinstance(logged, dict):
        return isinstance(logged, str)
    return logged.get("object") != "response" and not is_message(
        {name: value for name, value in logged.items() if value or name.lower() != "role"}
    )


def _understood(source: Source, logged: Any, place: str) -> list[Json]:
    if isinstance(logged, dict) and names_no_role(logged):
        others = [name[:40] for name, value in logged.items() if value and name.lower() not in _PLAIN_FIELDS]
        if others:
            raise source.error(place, f"has no `role`, only {', '.join(others[:5])}; give it one")
    try:
        items = read_message(logged, source.roles)
    except NotAMessage as problem:
        raise source.error(place, str(problem)) from None
    for item in items:
        if misread := misread_in(item):
            raise source.error(place, f"{misread}; write it as OpenAI or Anthropic would")
        for name in left_out_of(item):
            source.note(f"The field {name!r:.40} of {place} is not read as part of the message.", "unread")
    return items


def _unknown_role(source: Source, role: str, place: str) -> BadInput:
    option = shlex.quote(f"{role[:40]}=user")
    return source.error(
        place,
        f"has the role {role!r:.40}, which may be the model's; "
        f"say whose it is with `load --role {option}`, or with assistant, system or tool in place of user",
    )

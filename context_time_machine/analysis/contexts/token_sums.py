"""Sums over a context's messages."""

from operator import attrgetter
from typing import NamedTuple

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.neutral import Role

_TOKENS, _HAS_MEDIA, _IS_STATED = map(attrgetter, ("token_count", "has_media", "is_count_stated"))


class TokenSums(NamedTuple):
    """Tokens by the part of the context that they are. `current` runs from the user's latest message."""

    system: int
    history: int
    results: int
    current: int


def tally_of(messages: SharedList[Message]) -> TokenSums:
    system, talk = int(messages.total(_system_tokens)), int(messages.total(_talk_tokens))
    current = int(messages[messages.last(_is_users) or 0 :].total(_talk_tokens))
    return TokenSums(system, talk - current, tokens_in(messages) - system - talk, current)


def tokens_in(messages: SharedList[Message]) -> int:
    return int(messages.total(_TOKENS))


def has_media(messages: SharedList[Message]) -> bool:
    return messages.total(_HAS_MEDIA) > 0


def is_stated(messages: SharedList[Message]) -> bool:
    """Whether an imported file gives every message's count."""
    return 0 < len(messages) == stated_count(messages)


def stated_count(messages: SharedList[Message]) -> int:
    return int(messages.total(_IS_STATED))


def _system_tokens(message: Message) -> int:
    return message.token_count if message.role is Role.SYSTEM else 0


def _talk_tokens(message: Message) -> int:
    return 0 if message.is_tool_result or message.role is Role.SYSTEM else message.token_count


def _is_users(message: Message) -> bool:
    return message.role is Role.USER

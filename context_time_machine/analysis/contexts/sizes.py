"""How large a context is, and how we know."""

from operator import attrgetter
from typing import Literal, NamedTuple

from context_time_machine.analysis.contexts.context import Context
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.contexts.token_sums import has_media, is_stated, tokens_in
from context_time_machine.analysis.tokens.counting import tokens_by_length
from context_time_machine.providers.neutral import Usage

TokenSource = Literal["reported", "counted", "estimated"]

# What a chat template adds around each message, and to prime the reply.
_FRAMING_TOKENS = 3
# A provider's count is "far fewer" below this share of ours, and by at least so many tokens.
_TRUNCATED_BELOW, _TRUNCATED_BELOW_BY_LENGTH, _LEAST_TRUNCATED = 0.6, 0.45, 500

_CEILING = attrgetter("token_ceiling")


class Size(NamedTuple):
    total: int
    source: TokenSource


class CarriedOn(NamedTuple):
    size: Size
    unlogged: int


class Truncation(NamedTuple):
    sent_tokens: int
    reported_tokens: int


def framing(context: Context) -> int:
    """An import's total is the plain sum of its messages, as in the files that give both."""
    return 0 if context.log else _FRAMING_TOKENS


def counted(context: Context) -> int:
    text = tokens_in(context.shared_list) + sum(tool.token_count for tool in context.tools)
    return text + framing(context) * (len(context.preamble) + len(context.history) + 1)


def measure(context: Context, usage: Usage | None) -> Size:
    if context.simulation:
        return Size(context.simulation.total_tokens, "estimated")
    if total := _reported(context, usage):
        return Size(total, "reported")
    # Providers do not say how they present tools or media to the model.
    if _hides_anything(context) or context.tools or has_media(context.shared_list):
        return Size(counted(context), "estimated")
    return Size(counted(context), "reported" if is_stated(context.shared_list) else context.counter.quality)


def unlogged(context: Context, usage: Usage | None) -> int:
    """The part of the total that the model was given and the record does not show."""
    if context.simulation:
        return context.simulation.unlogged_tokens
    total = _reported(context, usage)
    return max(0, total - counted(context)) if total and _hides_anything(context) else 0


def carried_on(context: Context, earlier: Context, earlier_usage: Usage | None) -> CarriedOn | None:
    """For a transcript's step that has no count, where our own would look like a fall from the last."""
    if context.simulation or not (earlier_usage and earlier_usage.input_tokens):
        return None
    gap = measure(earlier, earlier_usage).total - counted(earlier)
    if gap <= 0:
        return None
    return CarriedOn(Size(counted(context) + gap, "estimated"), unlogged(earlier, earlier_usage))


def likely_truncation(context: Context, reported: int, *, by_length: bool) -> Truncation | None:
    """Reasoning and tool definitions are left out of our count, since servers withhold those on purpose."""
    if reported >= _TRUNCATED_BELOW * context.shared_list.total(_CEILING):
        return None
    sent = int(context.shared_list.total(_tokens_by_length if by_length else _tokens_always_given))
    share = (
        _TRUNCATED_BELOW_BY_LENGTH if by_length or not context.counter.has_vocabulary else _TRUNCATED_BELOW
    )
    return Truncation(sent, reported) if 0 < reported < min(share * sent, sent - _LEAST_TRUNCATED) else None


def summed_calls(context: Context) -> int:
    return max(1, context.log.summed_calls) if context.log else 1


def _reported(context: Context, usage: Usage | None) -> int:
    if summed_calls(context) > 1:
        return 0
    return (usage and usage.input_tokens) or (context.log and context.log.stated_tokens) or 0


def _hides_anything(context: Context) -> bool:
    return context.hides_history or bool(context.log and context.log.omits_prompt)


def _tokens_always_given(message: Message) -> int:
    return message.token_count - message.thinking_tokens


def _tokens_by_length(message: Message) -> int:
    given = (part.render() for part in message.parts if part.kind not in ("thinking", "media"))
    return sum(map(tokens_by_length, given))

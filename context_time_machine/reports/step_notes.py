"""What every front end says about a step, beyond the step's own fields."""

from bisect import bisect_left

from context_time_machine.analysis.contexts.token_sums import tokens_in
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.wording import plural, seconds

STATUS_NOTES = {
    "partial": "partial: the stream ended before the reply did",
    "cancelled": "cancelled",
    "unfinished": "unfinished: the record has no end for this call",
    "unanswered": "unanswered: the file has no reply here",
}


def gist_of(turn: Turn) -> str:
    """What the model did says more than what it said or thought."""
    parts = [part for message in turn.reply for part in message.parts]
    calls, words = ([part for part in parts if part.kind == kind] for kind in ("tool_call", "text"))
    return " ".join(part.render() for part in calls or words or parts)


def reply_facts(turn: Turn) -> list[str]:
    facts = [
        turn.finish_reason,
        turn.usage and plural(turn.usage.output_tokens, "token"),
        turn.duration is not None and seconds(turn.duration),
        turn.time_to_first_token is not None and f"first token {seconds(turn.time_to_first_token)}",
        turn.attempts > 1 and f"{turn.attempts} attempts",
    ]
    return [fact for fact in facts if isinstance(fact, str) and fact]


def limit_place(turn: Turn) -> int | None:
    """How many messages, evicted ones included, come before the line that marks the limit."""
    if turn.simulation:
        return turn.simulation.goes.rindex(1) + 1
    over, messages = turn.total_tokens - turn.window.tokens, turn.context.shared_list
    if over <= 0 or not messages:
        return None
    # The latest position from which the messages add up to the excess.
    return bisect_left(range(1, len(messages)), True, key=lambda at: tokens_in(messages[at:]) < over)

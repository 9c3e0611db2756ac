"""What a reader should know about a step before taking its messages for what the model saw."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from context_time_machine.history.pairing import ToolPairing

if TYPE_CHECKING:
    from context_time_machine.analysis.session.turn import Turn


def warnings_for(turn: "Turn", pairing: ToolPairing | None = None) -> Iterator[str]:
    """A caller that visits every step gives the context's `pairing`, made from the step before's."""
    context = turn.context
    if simulation := context.simulation:
        yield (
            f"Simulated, not recorded: {simulation.strategy} evicts {simulation.goes.count(1):,} of the "
            f"messages to fit {simulation.tokens_before:,} tokens into {simulation.limit:,}."
        )
    if turn.total_tokens > turn.window.tokens:
        cause = " What must stay does not fit." if simulation else ""
        yield f"The context is {turn.total_tokens - turn.window.tokens:,} tokens over the limit.{cause}"
    if context.is_unlogged and not context.history:
        yield "The log lacks the messages that the model was given: unknown."
    elif context.has_unknown_history and context.log and context.log.lacks_history:
        yield "The log lacks some of the messages that the model was given: unknown."
    elif context.has_unknown_history:
        yield "The server held earlier history that is not in this record: unknown."
    if context.log and context.log.lacks_reply:
        yield "The log lacks the model's reply: unknown."
    if context.superseded:
        yield f"The server hides {context.superseded:,} of the messages sent, as compacted or expired."
    if context.has_encrypted_summary:
        yield "An encrypted summary stands for earlier messages. What it kept is unknown."
    if any(message.is_compaction for message in turn.reply):
        yield "The server compacted this context during the step. Later steps are given its summary."
    if turn.cleared_tokens:
        yield f"The server cleared {turn.cleared_tokens:,} tokens of old results or thinking: unknown which."
    if truncation := turn.likely_truncation:
        yield (
            f"Likely truncated by the server: about {truncation.sent_tokens:,} tokens were sent, and it "
            f"reports {truncation.reported_tokens:,}. The messages were sent, but perhaps not seen."
        )
    for orphan in (pairing or ToolPairing(context, turn.api)).unpaired:
        yield f"Orphan at step {turn.turn_number}, message {orphan.position}: {orphan.describe()}."

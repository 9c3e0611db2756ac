"""One step of a session."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from context_time_machine.analysis.contexts import sizes
from context_time_machine.analysis.contexts.context import Context, Simulation
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.contexts.token_sums import is_stated, stated_count
from context_time_machine.analysis.session.index import RecordIndex
from context_time_machine.analysis.session.simulation import Simulator
from context_time_machine.analysis.session.system_calls import SystemCall, loose_calls
from context_time_machine.analysis.session.tool_runs import ToolRun
from context_time_machine.analysis.tokens.models import Window
from context_time_machine.common.jsonio import Json
from context_time_machine.history.pairing import ToolPairing
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.family import read_error
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format.event_types import ResponseEvent, StoredHttpCall
from context_time_machine.records.values.decoder import describe_exception


class Turn:
    """Everything is read from the disk when it is first asked for."""

    def __init__(self, index: RecordIndex, simulator: Simulator, number: int) -> None:
        self.turn_number = number
        self._index = index
        self._simulator = simulator

    @property
    def agent_name(self) -> str:
        return self._index.named_agent(self.turn_number) or self._index.inferred_agents[self.turn_number]

    @property
    def timestamp(self) -> datetime:
        return datetime.fromtimestamp(self._attempts[0].start.time, UTC)

    @property
    def api(self) -> str:
        return self._index.contexts.family(self.turn_number).name

    @property
    def model_id(self) -> str | None:
        context = self._index.contexts.context(self.turn_number)
        return context.model or ("unknown" if context.log else None)

    @property
    def messages(self) -> list[Message]:
        return self.context.messages

    @property
    def tools(self) -> list[ToolDefinition]:
        return list(self.context.tools)

    @property
    def parameters(self) -> Json:
        return dict(self.context.parameters)

    @property
    def provenance(self) -> str:
        return self.context.provenance

    @property
    def has_unknown_history(self) -> bool:
        return self.context.has_unknown_history

    @property
    def has_encrypted_summary(self) -> bool:
        return self.context.has_encrypted_summary

    @property
    def simulation(self) -> Simulation | None:
        return self.context.simulation

    @property
    def request(self) -> Any:
        return self._index.record.request(self._attempts[0])

    @property
    def response(self) -> Any:
        return self._index.contexts.response(self.turn_number)

    @property
    def reply(self) -> list[Message]:
        return self._index.contexts.reply(self.turn_number, self.context.counter)

    @property
    def finish_reason(self) -> str | None:
        return self._index.contexts.family(self.turn_number).read_reply(as_dict(self.response)).finish_reason

    @property
    def tool_runs(self) -> list[ToolRun]:
        return list(
            map(self._index.tool_run, self._index.record.numbers.step_tools.get(self.turn_number, []))
        )

    @property
    def system_calls(self) -> list[SystemCall]:
        """Those made outside any recorded tool, from this step until the next."""
        return loose_calls(self._index.record, self.turn_number)

    @cached_property
    def usage(self) -> Usage | None:
        return self._index.contexts.usage(self.turn_number)

    @property
    def total_tokens(self) -> int:
        """The input alone, cached tokens included."""
        return self._size.total

    @property
    def token_source(self) -> sizes.TokenSource:
        return self._size.source

    @cached_property
    def unlogged_tokens(self) -> int:
        return self._carried_on.unlogged if self._carried_on else sizes.unlogged(self.context, self.usage)

    @property
    def window(self) -> Window:
        return self._simulator.window(self.turn_number)

    @cached_property
    def cleared_tokens(self) -> int:
        """What the server says that it removed by its own context editing."""
        state = self._index.contexts.family(self.turn_number).server_state
        return state.cleared_tokens(as_dict(self.response)) if state.edits_context else 0

    @cached_property
    def likely_truncation(self) -> sizes.Truncation | None:
        """Set if the provider counted far fewer tokens than were sent, and gave no reason."""
        return self.truncation(by_length=False)

    def truncation(self, *, by_length: bool) -> sizes.Truncation | None:
        """`by_length` needs no vocabulary, and finds only the clearer cases. Not part of the public API."""
        sent = self._index.contexts.context(self.turn_number)
        found = self.usage and sizes.likely_truncation(
            sent, self.usage.input_tokens + self.cleared_tokens, by_length=by_length
        )
        is_explained = (
            not found or sent.has_encrypted_summary or any(said.is_compaction for said in self.reply)
        )
        return None if is_explained else found

    @property
    def warnings(self) -> list[str]:
        """Why the messages may not be quite what the model saw, and what a provider would reject."""
        return list(warnings_for(self))

    @property
    def message_token_method(self) -> str:
        messages = self.context.shared_list
        if is_stated(messages):
            return "as the file gives them"
        return (
            "as the file gives them, or else " if stated_count(messages) else ""
        ) + self.context.counter.method

    @property
    def attempts(self) -> int:
        return len(self._attempts)

    @property
    def status(self) -> str:
        """complete, partial, error or cancelled. With no end: unfinished, or for an import unanswered."""
        if (end := self._final.end) is None:
            return "unfinished" if self._attempts[0].start.logged is None else "unanswered"
        return "error" if end.outcome in ("complete", "partial") and self.error else end.outcome

    @cached_property
    def error(self) -> str | None:
        return call_error(self._final, self.response)

    @property
    def duration(self) -> float | None:
        """Seconds from the first attempt to the end of the reply."""
        return self._since_first_attempt(lambda end: end.duration)

    @property
    def time_to_first_token(self) -> float | None:
        """None unless the reply was streamed."""
        return self._since_first_attempt(lambda end: end.first_token)

    def to_dict(self) -> Json:
        return {
            "step": self.turn_number,
            "agent": self._index.label(self.turn_number),
            "api": self.api,
            "url": self._attempts[-1].start.url,
            "model": self.model_id,
            "provenance": self.provenance,
            "has_unknown_history": self.has_unknown_history,
            "status": self.status,
            "http_status": end.status if (end := self._final.end) else None,
            "error": self.error,
            "attempts": self.attempts,
            "started_at": self.timestamp.isoformat(),
            "duration": self.duration,
            "time_to_first_token": self.time_to_first_token,
            "total_tokens": self.total_tokens,
            "token_source": self.token_source,
            "unlogged_tokens": self.unlogged_tokens,
            "model_limit": self.window.tokens,
            "limit_source": self.window.source,
            "simulation": self.simulation and self.simulation.to_dict(),
            "likely_truncated": self.likely_truncation is not None,
            "has_encrypted_summary": self.has_encrypted_summary,
            "warnings": self.warnings,
            "message_token_method": self.message_token_method,
            "usage": self.usage and self.usage._asdict(),
            "messages": [message.to_dict() for message in self.messages],
            "tools": [tool.to_dict() for tool in self.tools],
            "parameters": self.parameters,
            "reply": [message.to_dict() for message in self.reply],
            "finish_reason": self.finish_reason,
            "tool_runs": [run.to_dict() for run in self.tool_runs],
            "system_calls": [call.to_dict() for call in self.system_calls],
            "request": self.request,
            "response": self.response,
        }

    def __repr__(self) -> str:
        return f"Turn({self.turn_number})"

    @property
    def context(self) -> Context:
        """For this package, not part of the public API."""
        return self._simulator.seen(self.turn_number)

    @cached_property
    def _size(self) -> sizes.Size:
        return self._carried_on.size if self._carried_on else sizes.measure(self.context, self.usage)

    @cached_property
    def _carried_on(self) -> sizes.CarriedOn | None:
        contexts, log = self._index.contexts, self.context.log
        if self.usage is None and log and log.is_rebuilt and not log.stated_tokens:
            earlier = self._index.latest_counted_steps.get(self.turn_number)
            if earlier is not None:
                return sizes.carried_on(self.context, contexts.context(earlier), contexts.usage(earlier))
        return None

    @property
    def _attempts(self) -> list[StoredHttpCall]:
        return self._index.record.attempts[self.turn_number]

    @property
    def _final(self) -> StoredHttpCall:
        return self._index.contexts.final_call(self.turn_number)

    def _since_first_attempt(self, seconds_of: Callable[[ResponseEvent], float | None]) -> float | None:
        final = self._final
        if final.end is None or final.end.untimed or (seconds := seconds_of(final.end)) is None:
            return None
        return round(final.start.time - self._attempts[0].start.time + seconds, 6)


def pairing_of(turn: Turn, earlier: ToolPairing | None = None) -> ToolPairing:
    context = turn.context
    return ToolPairing(context.sent_shared_list, FAMILIES[turn.api], context.hides_history, earlier)


def warnings_for(turn: Turn, pairing: ToolPairing | None = None) -> Iterator[str]:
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
    if context.has_unknown_deletion:
        yield "One of the messages may have been deleted from the conversation: unknown which."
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
    for orphan in (pairing or pairing_of(turn)).unpaired:
        yield f"Orphan at step {turn.turn_number}, message {orphan.position}: {orphan.describe()}."


def call_error(call: StoredHttpCall, response: Any) -> str | None:
    """What went wrong with an HTTP exchange whose body was `response`, if anything did."""
    end = call.end
    if end and end.error is not None:
        return describe_exception(end.error)
    if end and end.status and end.status >= 300:
        detail = read_error(response) or as_text(response)[:500]
        return f"HTTP {end.status}{detail and ': '}{detail}"
    return read_error(response)

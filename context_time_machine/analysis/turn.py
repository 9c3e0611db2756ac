"""One step of a session."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from context_time_machine.analysis.context import Context
from context_time_machine.analysis.index import RecordIndex
from context_time_machine.analysis.messages import Message, ToolDefinition
from context_time_machine.analysis.tool_runs import ToolRun
from context_time_machine.providers.family import read_error
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.events import Call
from context_time_machine.records.jsonio import Json
from context_time_machine.records.value_decoder import describe_exception

# What a chat template adds around each message, and to prime the reply.
_FRAMING_TOKENS = 3


class Turn:
    """Everything is read from the disk when it is first asked for."""

    def __init__(self, index: RecordIndex, number: int) -> None:
        self.turn_number = number
        self._index = index
        self._attempts = index.record.attempts[number]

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
        return self._context.model

    @property
    def messages(self) -> list[Message]:
        return self._context.messages

    @property
    def tools(self) -> list[ToolDefinition]:
        return list(self._context.tools)

    @property
    def parameters(self) -> Json:
        return dict(self._context.parameters)

    @property
    def provenance(self) -> str:
        return self._context.provenance

    @property
    def has_unknown_history(self) -> bool:
        return self._context.has_unknown_history

    @property
    def request(self) -> Any:
        return self._index.record.request(self._attempts[0])

    @property
    def response(self) -> Any:
        return self._index.contexts.response(self.turn_number)

    @property
    def reply(self) -> list[Message]:
        return self._index.contexts.reply(self.turn_number, self._context.counter)

    @property
    def finish_reason(self) -> str | None:
        return self._index.contexts.family(self.turn_number).read_reply(as_dict(self.response)).finish_reason

    @property
    def tool_runs(self) -> list[ToolRun]:
        return list(self._index.tool_runs_by_step.get(self.turn_number, []))

    @cached_property
    def usage(self) -> Usage | None:
        if counts := self._ending.get("usage"):
            return Usage(*(counts.get(name, 0) for name in Usage._fields))
        return self._index.contexts.family(self.turn_number).read_usage(as_dict(self.response))

    @cached_property
    def total_tokens(self) -> int:
        """The input alone, cached tokens included."""
        if self.usage and self.usage.input_tokens:
            return self.usage.input_tokens
        messages = sum(message.token_count + _FRAMING_TOKENS for message in self.messages)
        return messages + sum(tool.token_count for tool in self.tools) + _FRAMING_TOKENS

    @property
    def token_source(self) -> Literal["reported", "counted", "estimated"]:
        if self.usage and self.usage.input_tokens:
            return "reported"
        has_media = any(part.kind == "media" for message in self.messages for part in message.parts)
        # Providers do not say how they present tools or media to the model.
        return (
            "estimated"
            if self.tools or has_media or self.has_unknown_history
            else self._context.counter.quality
        )

    @property
    def message_token_method(self) -> str:
        return self._context.counter.method

    @property
    def attempts(self) -> int:
        return len(self._attempts)

    @property
    def status(self) -> str:
        """complete, partial, error, cancelled, or unfinished if the record has no end for it."""
        outcome: str = self._ending.get("outcome", "unfinished")
        return "error" if outcome in ("complete", "partial") and self.error else outcome

    @cached_property
    def error(self) -> str | None:
        return call_error(self._final, self.response)

    @property
    def duration(self) -> float | None:
        """Seconds from the first attempt to the end of the reply."""
        return self._since_first_attempt("duration")

    @property
    def time_to_first_token(self) -> float | None:
        """None unless the reply was streamed."""
        return self._since_first_attempt("first_token")

    def to_dict(self) -> Json:
        return {
            "step": self.turn_number,
            "agent": self._index.named_agent(self.turn_number),
            "api": self.api,
            "url": self._attempts[-1].start.fields["url"],
            "model": self.model_id,
            "provenance": self.provenance,
            "has_unknown_history": self.has_unknown_history,
            "status": self.status,
            "http_status": self._ending.get("status"),
            "error": self.error,
            "attempts": self.attempts,
            "started_at": self.timestamp.isoformat(),
            "duration": self.duration,
            "time_to_first_token": self.time_to_first_token,
            "total_tokens": self.total_tokens,
            "token_source": self.token_source,
            "message_token_method": self.message_token_method,
            "usage": self.usage and self.usage._asdict(),
            "messages": [message.to_dict() for message in self.messages],
            "tools": [tool.to_dict() for tool in self.tools],
            "parameters": self.parameters,
            "reply": [message.to_dict() for message in self.reply],
            "finish_reason": self.finish_reason,
            "tool_runs": [run.to_dict() for run in self.tool_runs],
            "request": self.request,
            "response": self.response,
        }

    def __repr__(self) -> str:
        return f"Turn({self.turn_number})"

    @property
    def _context(self) -> Context:
        return self._index.contexts.context(self.turn_number)

    @property
    def _final(self) -> Call:
        return self._index.contexts.final_call(self.turn_number)

    @property
    def _ending(self) -> Json:
        end = self._final.end
        return end.fields if end else {}

    def _since_first_attempt(self, field: str) -> float | None:
        if field not in self._ending:
            return None
        seconds: float = self._final.start.time - self._attempts[0].start.time + self._ending[field]
        return round(seconds, 6)


def call_error(call: Call, response: Any) -> str | None:
    """What went wrong with an HTTP exchange whose body was `response`, if anything did."""
    ending = call.end.fields if call.end else {}
    if "error" in ending:
        return describe_exception(ending["error"])
    if ending.get("status", 200) >= 300:
        detail = read_error(response) or as_text(response)[:500]
        return f"HTTP {ending['status']}{detail and ': '}{detail}"
    return read_error(response)

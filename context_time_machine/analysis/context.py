"""All that the model was given at a step, and what it answered, read from a record."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from context_time_machine.analysis.messages import Message, ToolDefinition
from context_time_machine.analysis.tokens import TokenCounter, TokenCounters
from context_time_machine.providers.content import read_content
from context_time_machine.providers.endpoints import model_in_url
from context_time_machine.providers.family import TOOL_FIELDS, Family, ServerHistory
from context_time_machine.providers.neutral import Role, Utterance, utterance
from context_time_machine.providers.replies import family_of, read_response
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.records.bounded import BoundedDict
from context_time_machine.records.events import Call
from context_time_machine.records.jsonio import Json
from context_time_machine.records.reader import Record


@dataclass(frozen=True, slots=True)
class Context:
    model: str | None
    counter: TokenCounter
    # The system prompt, where the request has a field for it, and the rest of the messages.
    preamble: list[Message]
    history: list[Message]
    tools: list[ToolDefinition]
    parameters: Json
    server_history: ServerHistory | None
    provenance: Literal["recorded", "reconstructed"] = "recorded"
    # The server held earlier messages that this record does not show.
    has_unknown_history: bool = False

    @property
    def messages(self) -> list[Message]:
        return self.preamble + self.history


class ContextReader:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._counters = TokenCounters()
        self._contexts: BoundedDict[int, Context] = BoundedDict(256)
        self._items: dict[tuple[str, TokenCounter], dict[int, list[Message]]] = {}
        self._tools: dict[tuple[int, TokenCounter], ToolDefinition] = {}
        self._messages: dict[tuple[Utterance, TokenCounter], Message] = {}

    def family(self, step: int) -> Family:
        return family_of(self._record.attempts[step][0])

    def context(self, step: int) -> Context:
        """The request, after any history that it left with the server."""
        chain: list[tuple[int, Context]] = []
        earlier: int | None = step
        while earlier is not None and earlier not in self._contexts:
            chain.append((earlier, self._as_sent(earlier)))
            earlier = self._continued_step(*chain[-1])
        for number, context in reversed(chain):
            if earlier is not None:
                before = self._contexts[earlier]
                context = replace(
                    context,
                    history=before.history + self.reply(earlier, before.counter) + context.history,
                    provenance="reconstructed",
                    has_unknown_history=before.has_unknown_history,
                )
            elif context.server_history:
                context = replace(context, has_unknown_history=True)
            self._contexts.put(number, context)
            earlier = number
        return self._contexts[step]

    def final_call(self, step: int) -> Call:
        """The exchange that has the step's reply: its last attempt, or the fetch of a background reply."""
        fetched = [
            call
            for call in self._record.polls.get(step, [])
            if call.end and call.end.fields.get("status") == 200
        ]
        return (fetched or self._record.attempts[step])[-1]

    def response(self, step: int) -> Any:
        return read_response(self._record, self.final_call(step))

    def reply(self, step: int, counter: TokenCounter) -> list[Message]:
        family = self.family(step)
        said = family.read_reply(as_dict(self.response(step))).utterances
        return self._join(family, [self._message(each, counter) for each in said], counter)

    def _as_sent(self, step: int) -> Context:
        call, family = self._record.attempts[step][0], self.family(step)
        snapshot = self._record.snapshot(call)
        parameters = dict(as_dict(snapshot.request))
        model = as_text(parameters.get("model")) or model_in_url(call.start.fields["url"])
        counter = self._counters.for_model(model)

        system = read_content(parameters.pop(family.system_field, None)) if family.system_field else []
        preamble = [self._message(utterance(Role.SYSTEM, system), counter)] if system else []

        inline = parameters.pop(family.history_field, None)
        if inline is None and family.name == "chat":
            inline = parameters.pop("prompt", None)
        items = inline if isinstance(inline, list) else [] if inline is None else [inline]
        history = [self._message(each, counter) for item in items for each in family.read_item(item)]
        known = self._items.setdefault((family.name, counter), {})
        for line in snapshot.lists.get(family.history_field, []):
            if line not in known:
                said = family.read_item(self._record.message(line))
                known[line] = [self._message(each, counter) for each in said]
            history += known[line]

        tools = []
        for name in TOOL_FIELDS:
            tools += [ToolDefinition(each, counter) for each in as_list(parameters.pop(name, None))]
            tools += [self._tool(line, counter) for line in snapshot.lists.get(name, [])]
        for name in parameters.keys() & snapshot.lists.keys():
            parameters[name] = [self._record.message(line) for line in snapshot.lists[name]]

        history = self._join(family, history, counter)
        return Context(
            model, counter, preamble, history, tools, parameters, family.server_history(parameters)
        )

    def _continued_step(self, step: int, context: Context) -> int | None:
        link = context.server_history
        if link is None:
            return None
        if link.after_reply:
            return next(
                (each for each in self._steps_by_reply.get(link.after_reply, []) if each < step), None
            )
        for earlier in sorted((each for each in self._answered_steps if each < step), reverse=True):
            request = as_dict(self._record.snapshot(self._record.attempts[earlier][0]).request)
            if self.family(earlier).server_history(request) == link:
                return earlier
        return None

    @cached_property
    def _answered_steps(self) -> dict[int, str]:
        ends = {step: calls[-1].end for step, calls in self._record.attempts.items()}
        return {
            step: end.fields["reply_id"] for step, end in ends.items() if end and "reply_id" in end.fields
        }

    @cached_property
    def _steps_by_reply(self) -> dict[str, list[int]]:
        """Latest first, as a server may give many replies one id."""
        steps: dict[str, list[int]] = {}
        for step, reply_id in sorted(self._answered_steps.items(), reverse=True):
            steps.setdefault(reply_id, []).append(step)
        return steps

    def _join(self, family: Family, messages: list[Message], counter: TokenCounter) -> list[Message]:
        joined: list[Message] = []
        for message in messages:
            if (
                joined
                and joined[-1].role is message.role
                and family.joins(joined[-1].utterance, message.utterance)
            ):
                earlier = joined[-1].utterance
                joined[-1] = self._message(replace(earlier, parts=earlier.parts + message.parts), counter)
            else:
                joined.append(message)
        return joined

    def _message(self, said: Utterance, counter: TokenCounter) -> Message:
        key = (said, counter)
        return self._messages.get(key) or self._messages.setdefault(key, Message(said, counter))

    def _tool(self, line: int, counter: TokenCounter) -> ToolDefinition:
        if (line, counter) not in self._tools:
            self._tools[line, counter] = ToolDefinition(self._record.message(line), counter)
        return self._tools[line, counter]

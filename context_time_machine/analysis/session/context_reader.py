"""Read each step's context and reply from a record."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, filterfalse
from typing import Any

from context_time_machine.analysis.contexts.context import Context
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.tokens.counting import TokenCounter, TokenCounters
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.jsonio import Json
from context_time_machine.history.server_held import (
    HeldHistory,
    RecordedServer,
    final_call,
    has_encrypted_summary,
    hidden_by_server,
)
from context_time_machine.history.shared_list import SharedList, SharedListBuilder
from context_time_machine.providers.content import read_content
from context_time_machine.providers.endpoints import is_deployment, model_in_url
from context_time_machine.providers.family import Family
from context_time_machine.providers.neutral import NeutralMessage, Role, Usage, utterance
from context_time_machine.providers.replies import family_of, read_response
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.format.event_types import StoredHttpCall
from context_time_machine.records.format.import_provenance import LogFacts
from context_time_machine.records.format.reader import Record
from context_time_machine.records.format.request_bodies import RequestBodies

# The API family's name, the counter, and whether the step was imported.
_Reading = tuple[str, TokenCounter, bool]

# A context is a few spans, so many are kept, unless edits all over a long history make for many segments.
_CONTEXTS_KEPT, _MOST_STORED_ITEMS = 16_384, 1_000_000
_REPLIES_KEPT = 256


class ContextReader:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._server = RecordedServer(RequestBodies(record))
        self._counters = TokenCounters()
        self._list_builder = SharedListBuilder[Message]()
        self._contexts: BoundedDict[int, Context] = BoundedDict(_CONTEXTS_KEPT)
        self._replies: BoundedDict[tuple[int, TokenCounter], list[Message]] = BoundedDict(_REPLIES_KEPT)
        self._items: dict[_Reading, dict[int, tuple[Message, ...]]] = {}
        # By how it opens, the history that was read last: its lines, and its messages.
        self._histories: BoundedDict[tuple[object, ...], tuple[Sequence[int], SharedList[Message]]] = (
            BoundedDict(32)
        )
        self._settings: BoundedDict[tuple[object, ...], tuple[Json, list[ToolDefinition]]] = BoundedDict(32)
        self._joined: dict[tuple[Message, Message], Message | None] = {}
        self._tools: dict[tuple[int, TokenCounter], ToolDefinition] = {}
        self._messages: dict[tuple[NeutralMessage, TokenCounter], Message] = {}

    def family(self, step: int) -> Family:
        return family_of(self._record.attempts[step][0])

    def context(self, step: int) -> Context:
        """The request, after any history that it left with the server."""
        if known := self._contexts.get(step):
            return known
        if self._list_builder.stored_items > _MOST_STORED_ITEMS:
            self._list_builder, self._contexts = SharedListBuilder(), BoundedDict(_CONTEXTS_KEPT)
        unread: list[tuple[int, Context, HeldHistory | None]] = []
        earlier: int | None = step
        before = None
        while earlier is not None and (before := self._contexts.get(earlier)) is None:
            context = self._as_sent(earlier)
            link = context.server_history
            held = self._server.held(link, self._record.attempts[earlier][0]) if link else None
            unread.append((earlier, context, held))
            earlier = held.step if held else None
        for number, context, held in reversed(unread):
            whole = self._continued(number, context, held, before) if held else context
            before = self._contexts.put(number, self._as_shown(number, whole, held))
        assert before is not None
        return before

    def listed_model(self, step: int) -> str | None:
        """The name to look up. A deployment may have any name, while its reply names the model."""
        url, model = self._record.request_event(step).url, self.context(step).model
        return (is_deployment(url) and as_text(as_dict(self.response(step)).get("model"))) or model

    def usage(self, step: int) -> Usage | None:
        end = self.final_call(step).end
        if end and (counts := end.usage):
            return Usage(*(counts.get(name, 0) for name in Usage._fields))
        return self.family(step).read_usage(as_dict(self.response(step)))

    def final_call(self, step: int) -> StoredHttpCall:
        return final_call(self._record, step)

    def response(self, step: int) -> Any:
        return read_response(self._record, self.final_call(step))

    def reply(self, step: int, counter: TokenCounter) -> list[Message]:
        known = self._replies.get((step, counter))
        return list(
            self._replies.put((step, counter), self._reply(step, counter)) if known is None else known
        )

    def _reply(self, step: int, counter: TokenCounter) -> list[Message]:
        family = self.family(step)
        body = as_dict(self.response(step))
        said = family.read_reply(body).utterances
        if len(said) == 1 and (logged := self._logged_reply(step, body)):
            return [Message(said[0], counter, logged)]
        return self._join(family, [self._message(one, counter) for one in said], counter)

    def _logged_reply(self, step: int, body: Json) -> Json | None:
        """An imported reply, if its file gives it a count or labels."""
        if self._record.request_event(step).logged is None:
            return None
        holders = [
            body,
            *dicts(body.get("output")),
            *(as_dict(choice.get("message")) for choice in dicts(body.get("choices"))),
        ]
        return next(
            (
                holder
                for holder in holders
                if "role" in holder and holder.keys() & {"token_count", "metadata"}
            ),
            None,
        )

    def _as_sent(self, step: int) -> Context:
        call, family = self._record.attempts[step][0], self.family(step)
        snapshot = self._record.snapshot(call)
        sent = family.split_request(as_dict(snapshot.request))
        parameters = dict(sent.parameters)
        model = as_text(parameters.get("model")) or model_in_url(call.start.url)
        counter = self._counters.for_model(model)

        system = read_content(sent.system)
        preamble = [self._message(utterance(Role.SYSTEM, system), counter)] if system else []

        inlined = [self._message(said, counter) for item in sent.items for said in family.read_item(item)]
        log = None if call.start.logged is None else LogFacts.from_dict(call.start.logged)
        history = self._list_builder.shared_list(self._join(family, inlined, counter))
        if lines := snapshot.lists.get(family.history_field):
            history += self._history(family, lines, counter, log is not None)

        tools = [ToolDefinition(family.tool_name(tool), tool, counter) for tool in sent.tools]
        pooled = (line for name in family.tool_fields for line in snapshot.lists.get(name, []))
        tools += [self._tool(family, line, counter) for line in pooled]
        for name in parameters.keys() & snapshot.lists.keys():
            parameters[name] = [self._record.message(line) for line in snapshot.lists[name]]

        # Steps mostly repeat these, and so share one copy. By `repr`, since Python takes True for 1.
        spelled = (repr(parameters), *tools)
        parameters, tools = self._settings.get(spelled) or self._settings.put(spelled, (parameters, tools))

        context = Context(
            model,
            counter,
            self._list_builder.shared_list(preamble),
            history,
            tools,
            parameters,
            family.server_state.link(parameters),
        )
        return self._as_logged(step, context, log) if log else context

    def _history(
        self, family: Family, lines: Sequence[int], counter: TokenCounter, is_imported: bool
    ) -> SharedList[Message]:
        """A history mostly continues the one before it, so only its new end is read."""
        reading = (family.name, counter, is_imported)
        known, opening = self._items.setdefault(reading, {}), (reading, *lines[:2])
        done, history = self._histories.get(opening, ([], SharedList()))
        if lines[: len(done)] != done:
            done, history = [], SharedList()
        new = lines[len(done) :]
        for line in filterfalse(known.__contains__, new):
            known[line] = tuple(self._read(family, self._record.message(line), counter, is_imported))
        added = self._join(
            family, [*history[-1:], *chain.from_iterable(map(known.__getitem__, new))], counter
        )
        return self._histories.put(opening, (lines, self._list_builder.shared_list(added, history[:-1])))[1]

    def _as_logged(self, step: int, context: Context, log: LogFacts) -> Context:
        reply = self.reply(step, context.counter) if log.includes_reply else []
        return replace(
            context,
            history=context.history + SharedList.of(reply),
            counted_reply=tuple(reply),
            provenance="reconstructed" if log.is_rebuilt else "unlogged" if log.lacks_history else "recorded",
            has_unknown_history=log.lacks_history,
            log=log,
        )

    def _continued(self, step: int, context: Context, held: HeldHistory, before: Context | None) -> Context:
        """`before` is the context of the step that `held` names."""
        if context.is_unlogged:
            return context
        family, counter = self.family(step), context.counter
        earlier = [self._message(said, counter) for item in held.items for said in family.read_item(item)]
        kept = SharedList[Message]()
        if before and held.step is not None:
            kept, earlier = before.history, self.reply(held.step, before.counter) + earlier
            if family.system_field in family.server_state.inherited_fields:
                context = replace(context, preamble=context.preamble or before.preamble)
            if not set(family.server_state.inherited_fields).isdisjoint(family.tool_fields):
                context = replace(context, tools=context.tools or before.tools)
        added = self._join(family, [*kept[-1:], *earlier, *context.history], counter)
        return replace(
            context,
            history=self._list_builder.shared_list(added, kept[:-1]),
            provenance="reconstructed" if kept or earlier else context.provenance,
            has_unknown_history=before.has_unknown_history if before else held.lacks_start,
            has_unknown_deletion=before.has_unknown_deletion if before else held.has_unknown_deletion,
        )

    def _as_shown(self, step: int, context: Context, held: HeldHistory | None) -> Context:
        """Without what the server leaves out. A coding agent's log has done that already."""
        if not context.history.total(_is_server_marker):
            return context
        history = context.history.to_list()
        is_settled = context.log and context.log.is_rebuilt and not context.log.only_grows
        said = [] if is_settled else [message.utterance for message in history]
        replied = self.reply(held.step, context.counter) if held and held.step is not None else []
        is_compacted = bool(held and held.is_compacted) or any(message.is_compaction for message in replied)
        if gone := hidden_by_server(self.family(step), said, context.parameters, is_compacted=is_compacted):
            history = [message for position, message in enumerate(history) if position not in gone]
            shown = self._list_builder.shared_list(history)
            context = replace(context, history=shown, provenance="reconstructed", superseded=len(gone))
        if not any(message.is_compaction for message in history):
            return context
        return replace(
            context,
            has_encrypted_summary=has_encrypted_summary(history),
            # Whatever came before the summary, known or not, is no longer given.
            has_unknown_history=context.has_unknown_history and not gone,
        )

    def _read(self, family: Family, item: Any, counter: TokenCounter, is_imported: bool) -> list[Message]:
        said = family.read_item(item)
        if is_imported and len(said) == 1 and as_dict(item).keys() & {"token_count", "metadata"}:
            return [Message(said[0], counter, item)]
        return [self._message(one, counter) for one in said]

    def _join(self, family: Family, messages: list[Message], counter: TokenCounter) -> list[Message]:
        if type(family).joins is Family.joins:
            return messages
        joined = messages[:1]
        for message in messages[1:]:
            if joined[-1].role is message.role and (
                both := self._as_one(family, joined[-1], message, counter)
            ):
                joined[-1] = both
            else:
                joined.append(message)
        return joined

    def _as_one(
        self, family: Family, first: Message, second: Message, counter: TokenCounter
    ) -> Message | None:
        if (first, second) not in self._joined:
            both = replace(first.utterance, parts=first.parts + second.parts)
            joins = family.joins(first.utterance, second.utterance)
            self._joined[first, second] = self._message(both, counter) if joins else None
        return self._joined[first, second]

    def _message(self, said: NeutralMessage, counter: TokenCounter) -> Message:
        key = (said, counter)
        return self._messages.get(key) or self._messages.setdefault(key, Message(said, counter))

    def _tool(self, family: Family, line: int, counter: TokenCounter) -> ToolDefinition:
        if (line, counter) not in self._tools:
            tool = self._record.message(line)
            self._tools[line, counter] = ToolDefinition(family.tool_name(tool), tool, counter)
        return self._tools[line, counter]


def _is_server_marker(message: Message) -> bool:
    return message.is_compaction or message.utterance.is_transient

"""The history that a server held for a request, rebuilt from the record, for `show` and for forks."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.history.messages import HistoryMessage
from context_time_machine.providers.body_format import BodyFormat
from context_time_machine.providers.content import ENCRYPTED
from context_time_machine.providers.endpoints import store_call
from context_time_machine.providers.family import Family
from context_time_machine.providers.neutral import COMPACTION, NeutralMessage, Role
from context_time_machine.providers.replies import family_of, read_response
from context_time_machine.providers.server_state import ServerHistory, StoreCall
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format.event_types import StoredHttpCall
from context_time_machine.records.format.reader import Record
from context_time_machine.records.format.request_bodies import RequestBodies

_RECENT_STEPS = 64


class HeldHistory(NamedTuple):
    """What a request continues: all up to the reply of `step`, if there is one, and then `items`."""

    items: list[Any]
    step: int | None = None
    # Where `step` is None: the request's other fields that the server holds, and what the record lacks.
    fields: Json = {}  # noqa: RUF012
    lacks_start: bool = False
    has_unknown_deletion: bool = False
    # A step's reply among the items has a summary. It stands for all before it, whatever later steps set.
    is_compacted: bool = False

    def followed_by(self, added: "StoredItems") -> "HeldHistory":
        is_compacted = self.is_compacted or added.is_compacted
        return self._replace(items=self.items + added.items, is_compacted=is_compacted)


class StoredItems:
    """A conversation's items. The server names each, and the agent learns the name only if it asks."""

    def __init__(self, *, lacks_start: bool) -> None:
        self.items: list[Any] = []
        self.ids: list[str] = []
        self.lacks_start = lacks_start
        self.has_unknown_deletion = self.is_compacted = False

    def copy(self) -> "StoredItems":
        other = copy(self)
        other.items, other.ids = list(self.items), list(self.ids)
        return other

    def held(self) -> HeldHistory:
        flags = self.lacks_start, self.has_unknown_deletion, self.is_compacted
        return HeldHistory(list(self.items), None, {}, *flags)

    def add_step(self, family: Family, request: Json, reply: Json) -> None:
        self.add(family.editor.items(request) + family.editor.reply_items(reply))
        said = family.read_reply(reply).utterances
        self.is_compacted |= any(part.is_compaction for message in said for part in message.parts)

    def add(self, items: list[Any]) -> None:
        self.items += items
        self.ids += [as_text(as_dict(item).get("id")) for item in items]

    def apply(self, family: Family, call: StoreCall, request: Json, reply: Json) -> None:
        if call.kind == "remove" and call.item_id in self.ids:
            position = self.ids.index(call.item_id)
            del self.items[position], self.ids[position]
        elif call.kind == "remove":
            self.has_unknown_deletion = True
        else:
            self.add(family.server_state.items_added(request))
            self._learn_ids(family, call, family.server_state.items_returned(call, reply))

    def _learn_ids(self, family: Family, call: StoreCall, listed: list[Any]) -> None:
        """Equal items are told apart by their order, from whichever end the server listed them."""
        known = set(self.ids)
        unnamed = [position for position, name in enumerate(self.ids) if not name] if listed else []
        if call.kind == "add":
            listed = listed[::-1]
        if call.kind == "add" or call.is_newest_first:
            unnamed.reverse()
        for item in listed:
            if (name := as_text(as_dict(item).get("id"))) not in known:
                said = family.read_item(item)
                position = next((at for at in unnamed if family.read_item(self.items[at]) == said), None)
                if position is not None:
                    self.ids[position] = name
                    unnamed.remove(position)


class RecordedServer:
    """Requests are read as the agent made them, so a fork's edits are never part of what is held."""

    def __init__(self, bodies: RequestBodies) -> None:
        self._bodies = bodies
        self._record = bodies.record
        # By conversation: how many of its calls were last applied, and the result.
        self._replayed: dict[str, tuple[int, StoredItems]] = {}

    def held(self, link: ServerHistory, before: StoredHttpCall) -> HeldHistory:
        """As little as will do, for a reader that has the earlier step's context already."""
        if link.after_reply:
            step = self._step_that_gave(link.after_reply, before)
            return self.whole(link, before) if step is None else HeldHistory([], step)
        calls = self._conversations[link.conversation or ""]
        count = _count_seen(calls, before)
        latest = next((calls[at] for at in reversed(range(count)) if calls[at].start.step is not None), None)
        if latest is not None:
            since = [call for call in calls[_count_seen(calls, latest) : count] if call is not latest]
            if "remove" not in map(_kind_of, since):
                added = StoredItems(lacks_start=False)
                self._apply(since, added)
                return added.held()._replace(step=latest.start.step)
        return self.whole(link, before)

    def whole(self, link: ServerHistory | None, before: StoredHttpCall) -> HeldHistory:
        """With every item, and so with no `step`."""
        later: list[StoredHttpCall] = []
        fields: Json = {}
        while link and link.after_reply and (step := self._step_that_gave(link.after_reply, before)):
            before = self._record.attempts[step][0]
            family, request = family_of(before), as_dict(self._bodies.parsed(before))
            later.append(before)
            fields = held_fields(family, request) | fields
            link = family.server_state.link(request)
        if link is None:
            start = HeldHistory([])
        elif link.after_reply:
            items = self._compactions.get(link.after_reply)
            start = HeldHistory(items or [], lacks_start=items is None)
        else:
            start = self.conversation(link.conversation or "", before).held()
        added = StoredItems(lacks_start=False)
        self._apply(later[::-1], added)
        return start.followed_by(added)._replace(fields=fields)

    def conversation(self, name: str, before: StoredHttpCall) -> StoredItems:
        calls = self._conversations[name]
        count = _count_seen(calls, before)
        # Taken out while it changes, since a viewer reads steps in several threads.
        done, stored = self._replayed.pop(name, (0, None))
        if stored is None or done > count:
            done, stored = 0, StoredItems(lacks_start=not calls or _kind_of(calls[0]) != "create")
        self._apply(calls[done:count], stored)
        self._replayed[name] = count, stored.copy()
        return stored

    def began_empty(self, name: str) -> bool:
        """Of a conversation that is older than the record. Only a token count can show that it did not."""
        first = next((call for call in self._conversations[name] if call.start.step is not None), None)
        if first is None or first.end is None:
            return True
        request = as_dict(self._bodies.parsed(first))
        most_tokens = len(as_text([request, self.conversation(name, first).items])) / 2 + 200
        counted = (first.end.usage or {}).get("input_tokens", 0)
        return counted <= most_tokens or bool(request.get("tools"))

    def gave_reply(self, reply_id: str) -> bool:
        return reply_id in self._steps_by_reply

    def _apply(self, calls: list[StoredHttpCall], stored: StoredItems) -> None:
        for call in calls:
            if made := _store_call_of(call):
                stored.apply(*made, as_dict(self._bodies.parsed(call)), self._reply(call))
            elif (step := call.start.step) is not None:
                first, reply = self._record.attempts[step][0], self._reply(final_call(self._record, step))
                stored.add_step(family_of(first), as_dict(self._bodies.parsed(first)), reply)

    def _reply(self, call: StoredHttpCall) -> Json:
        return as_dict(read_response(self._record, call))

    def _step_that_gave(self, reply_id: str, before: StoredHttpCall) -> int | None:
        """It is nearly always a recent one, which spares reading every step's end."""
        later = before.start.step or 0
        for step in range(later - 1, later - 1 - _RECENT_STEPS, -1):
            calls = self._record.attempts.get(step)
            if calls and (end := calls[-1].end) and end.reply_id == reply_id:
                return step
        return next((step for step in self._steps_by_reply.get(reply_id, ()) if step < later), None)

    @cached_property
    def _steps_by_reply(self) -> dict[str, list[int]]:
        """Latest first, as a server may give many replies one id."""
        steps: dict[str, list[int]] = {}
        for step, calls in sorted(self._record.attempts.items(), reverse=True):
            if (end := calls[-1].end) and end.reply_id is not None:
                steps.setdefault(end.reply_id, []).append(step)
        return steps

    @cached_property
    def _answered(self) -> list[StoredHttpCall]:
        calls = (call for call in self._record.http_calls() if call.end and call.end.status == 200)
        return sorted(calls, key=_done_at)

    @cached_property
    def _compactions(self) -> dict[str, list[Any]]:
        found = {}
        for call in self._answered:
            if (made := _store_call_of(call)) and made[1].kind == "compact":
                state, reply = made[0].server_state, self._reply(call)
                found[state.reply_id(reply) or ""] = state.items_returned(made[1], reply)
        return found

    @cached_property
    def _conversations(self) -> defaultdict[str, list[StoredHttpCall]]:
        """The calls that changed or listed each, in the order in which the server was done with them."""
        calls: defaultdict[str, list[StoredHttpCall]] = defaultdict(list)
        for call in self._answered:
            if made := _store_call_of(call):
                family, stored = made
                if stored.kind == "create":
                    calls[family.server_state.reply_id(self._reply(call)) or ""].append(call)
                elif stored.kind not in ("compact", "delete_reply"):
                    calls[stored.id].append(call)
            elif call.start.step is not None and call.end and call.end.reply_id is not None:
                request = as_dict(self._record.snapshot(call, original=True).request)
                if (link := family_of(call).server_state.link(request)) and link.conversation:
                    calls[link.conversation].append(call)
        return calls


def held_fields(family: Family, request: Json) -> Json:
    """Those that a later request may leave out, and then gets from the server."""
    return {name: request[name] for name in family.server_state.inherited_fields if request.get(name)}


def final_call(record: Record, step: int) -> StoredHttpCall:
    """The exchange that has the step's reply: its last attempt, or the fetch of a background reply."""
    fetched = [call for call in record.polls.get(step, []) if call.end and call.end.status == 200]
    return (fetched or record.attempts[step])[-1]


def hidden_by_server(
    family: BodyFormat, messages: Sequence[NeutralMessage], parameters: Json, *, is_compacted: bool = False
) -> set[int]:
    """The positions of the messages that were sent, and that the server does not show to the model."""
    roles, last_first = [message.role for message in messages], range(len(messages) - 1, -1, -1)
    summary = next((at for at in last_first if any(part.is_compaction for part in messages[at].parts)), 0)
    # A compaction endpoint hands back the user's own messages, to be sent before its summary.
    if not (
        is_compacted or family.server_state.compacts_in_place(parameters) or Role.ASSISTANT in roles[:summary]
    ):
        summary = 0
    asked = next((at for at in last_first if roles[at] in (Role.USER, Role.TOOL)), 0)
    compacted = {at for at in range(summary) if roles[at] is not Role.SYSTEM}
    return compacted | {at for at in range(asked) if messages[at].is_transient}


def has_encrypted_summary(messages: Iterable[HistoryMessage]) -> bool:
    """Whether a summary that only the provider can read stands for earlier messages."""
    parts = (part for message in messages if message.is_compaction for part in message.parts)
    return any(part.is_compaction and part.text == COMPACTION + ENCRYPTED for part in parts)


def without_hidden(family: Family, request: Json, *, is_compacted: bool = False) -> Json:
    """As the model sees it. Another provider would show the model what this one keeps from it."""
    editor = family.editor
    entries = editor.history(request)
    said = [entry.said for entry in entries]
    if hidden := hidden_by_server(family, said, request, is_compacted=is_compacted):
        return editor.with_history(request, [entry for at, entry in enumerate(entries) if at not in hidden])
    return request


def _store_call_of(call: StoredHttpCall) -> tuple[Family, StoreCall] | None:
    return store_call(call.start.method, call.start.url) if call.start.step is None else None


def _kind_of(call: StoredHttpCall) -> str | None:
    made = _store_call_of(call)
    return made[1].kind if made else None


def _done_at(call: StoredHttpCall) -> int:
    """The end of a reply that the agent walked away from is written whenever that is noticed."""
    end = call.end
    is_late = end is None or end.outcome == "partial" or end.closed_early
    return (call.start if is_late or end is None else end).number


def _count_seen(calls: Sequence[StoredHttpCall], before: StoredHttpCall) -> int:
    return bisect_left(calls, before.start.number, key=_done_at)

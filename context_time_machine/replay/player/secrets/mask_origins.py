"""Where each of a record's masks first stood: in what the run was given, or in the model's own words."""

import re
from collections.abc import Iterator
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.providers.replies import family_of, read_response
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format.event_types import Event, RequestEvent, StoredHttpCall
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.redaction import MASK

# Media, a stored item and a provider's own tools can show a model a secret that the record has no text for.
_UNREADABLE = re.compile(
    r'"type":"(?:(?:input_)?(?:image|file|audio)|(?:image|video)_url|document|item_reference|compaction'
    r"|computer_screenshot|container_upload|(?:server|mcp)_tool_use"
    r'|(?:file_search|web_search|code_interpreter|mcp|shell)_call)"'
)
_PARTIAL_LOGS = ("omits_prompt", "lacks_history", "follows_compaction")


class MaskOrigins:
    """Making one reads the whole record."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.masks: set[str] = set()
        # Every distinct string, in order, and those of replies that hold a mask.
        self.texts: dict[str, None] = {}
        self.masked_replies: list[str] = []
        # For each mask that the model was the first to give, the others that it had been shown by then.
        self.from_the_model: dict[str, frozenset[str]] = {}
        self._shown: frozenset[str] = frozenset()
        self._lines: set[int] = set()
        self._ids: set[str] = set()
        self._holds_all_input = True
        self._take([record.metadata.command, record.metadata.cwd, record.metadata.edits])
        for event in record.events:
            try:
                self._read(event)
            except DamagedRecord:
                self._holds_all_input = False

    def _read(self, event: Event) -> None:
        record = self._record
        self._take(event.fields, keeps_text=event.type == "system_call")
        if isinstance(event, RequestEvent):
            # A reply counts from here, since a tool can start while the reply is still arriving.
            call = record.http_call(event)
            self._read_request(call)
            self._read_reply(call)
        elif event.type.startswith("tool_"):
            self._take([record.value(event, name) for name in ("arguments", "value", "result")])

    def _read_request(self, call: StoredHttpCall) -> None:
        snapshot, start = self._record.snapshot(call), call.start
        lines = sorted(set().union(*snapshot.lists.values()) - self._lines)
        self._lines.update(lines)
        given = [snapshot.request, *map(self._record.message, lines)]
        self._shown |= self._take(given).difference(self.from_the_model)
        request = as_dict(snapshot.request)
        link = family_of(call).server_state.link(request) if start.api else None
        if (
            (link and (link.after_reply or link.conversation) not in self._ids)
            or isinstance(request.get("prompt"), dict)
            or start.body_omitted
            or any(map((start.logged or {}).get, _PARTIAL_LOGS))
            or _is_unreadable(given)
        ):
            self._holds_all_input = False

    def _read_reply(self, call: StoredHttpCall) -> None:
        reply, end = read_response(self._record, call), call.end
        is_the_models = (call.start.step, call.start.polls) != (None, None)
        if (end and end.body_omitted) or _is_unreadable(reply):
            self._holds_all_input = False
        # What is fetched from a server's store is no proof that the record saw it put there.
        if call.start.method == "POST":
            self._ids.add(as_text(as_dict(reply).get("id")))
        new = set(MASK.findall(jsonio.dumps(reply).decode())) - self.masks
        if self._take(reply):
            self.masked_replies += _strings(reply)
        if is_the_models and self._holds_all_input and (end is None or end.status in (None, 200)):
            self.from_the_model |= dict.fromkeys(new, self._shown)

    def _take(self, value: Any, *, keeps_text: bool = True) -> set[str]:
        """Returns the masks in it."""
        masks = set(MASK.findall(jsonio.dumps(value).decode()))
        self.masks |= masks
        if keeps_text:
            self.texts |= dict.fromkeys(_strings(value))
        return masks


def _is_unreadable(value: Any) -> bool:
    return _UNREADABLE.search(jsonio.dumps(value).decode()) is not None


def _strings(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str | int):
            yield str(value)

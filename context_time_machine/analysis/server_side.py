"""What a server adds to a request, and what it takes out, before the model sees it."""

from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.endpoints import CONVERSATION_PATH
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.replies import family_of, read_response
from context_time_machine.providers.server_state import ServerHistory
from context_time_machine.providers.shapes import as_count, as_dict, as_list, as_text, dicts
from context_time_machine.records.format.events import Call
from context_time_machine.records.format.reader import Record

_RECENT_STEPS = 64


class HeldHistory(NamedTuple):
    """The history that a request continues: all up to a step's reply, then items added by other calls."""

    step: int | None
    items: list[Any]
    is_whole: bool


class ServerLinks:
    def __init__(self, record: Record) -> None:
        self._record = record

    def held(self, step: int, link: ServerHistory) -> HeldHistory:
        if link.after_reply:
            earlier = self._step_that_gave(link.after_reply, step)
            if earlier is None and link.after_reply in self._compactions:
                return HeldHistory(None, self._compactions[link.after_reply], True)
            return HeldHistory(earlier, [], earlier is not None)
        began, items = self._record.attempts[step][0].start.number, list[Any]()
        for call in reversed(self._conversations[link.conversation or ""]):
            if call.start.number >= began:
                continue
            if "step" in call.start.fields:
                return HeldHistory(call.start.fields["step"], items, True)
            items = as_list(as_dict(self._record.request(call)).get("items")) + items
            if call.start.fields["url"].partition("?")[0].rstrip("/").endswith("/conversations"):
                return HeldHistory(None, items, True)
        return HeldHistory(None, items, False)

    def _step_that_gave(self, reply_id: str, before: int) -> int | None:
        """It is nearly always a recent one, which spares reading every step's end."""
        for step in range(before - 1, before - 1 - _RECENT_STEPS, -1):
            calls = self._record.attempts.get(step)
            if calls and (end := calls[-1].end) and end.fields.get("reply_id") == reply_id:
                return step
        return next((each for each in self._steps_by_reply[reply_id] if each < before), None)

    @cached_property
    def _answered(self) -> list[Call]:
        return [
            call for call in self._record.calls.values() if call.end and call.end.fields.get("status") == 200
        ]

    @cached_property
    def _steps_by_reply(self) -> defaultdict[str, list[int]]:
        """Latest first, as a server may give many replies one id."""
        steps: defaultdict[str, list[int]] = defaultdict(list)
        for step, calls in sorted(self._record.attempts.items(), reverse=True):
            if (end := calls[-1].end) and "reply_id" in end.fields:
                steps[end.fields["reply_id"]].append(step)
        return steps

    @cached_property
    def _compactions(self) -> dict[str, list[Any]]:
        calls = (call for call in self._answered if "/responses/compact" in call.start.fields["url"])
        replies = [as_dict(read_response(self._record, call)) for call in calls]
        return {as_text(reply.get("id")): as_list(reply.get("output")) for reply in replies}

    @cached_property
    def _conversations(self) -> defaultdict[str, list[Call]]:
        """The calls that added to each."""
        calls: defaultdict[str, list[Call]] = defaultdict(list)
        for call in self._answered:
            fields = call.start.fields
            if "step" in fields:
                link = family_of(call).server_state.link(as_dict(self._record.snapshot(call).request))
                if link and link.conversation and call.end and "reply_id" in call.end.fields:
                    calls[link.conversation].append(call)
            elif fields["method"] == "POST":
                path = CONVERSATION_PATH.search(fields["url"])
                if path and (path[2] or not path[1]):
                    calls[path[1] or as_text(as_dict(read_response(self._record, call)).get("id"))].append(
                        call
                    )
        return calls


def superseded(history: list[Message], api: str, parameters: Json) -> set[int]:
    """The positions of the messages that were sent, and that the server does not show to the model."""
    gone: set[int] = set()
    latest = next((n for n in reversed(range(len(history))) if history[n].is_compaction), 0)
    # The compaction endpoint hands back the user's own messages, to be sent before its summary.
    is_servers_own = api == "anthropic" or parameters.get("context_management")
    if is_servers_own or any(message.role is Role.ASSISTANT for message in history[:latest]):
        gone |= {n for n in range(latest) if history[n].role is not Role.SYSTEM}
    if api == "anthropic" and (
        transient := [n for n, each in enumerate(history) if each.utterance.is_transient]
    ):
        asked = max((n for n, each in enumerate(history) if each.role in (Role.USER, Role.TOOL)), default=0)
        gone |= {n for n in transient if n < asked}
    return gone


def cleared_tokens(response: Any) -> int:
    """Anthropic's context editing says how much it removed, but not which messages."""
    edits = dicts(as_dict(as_dict(response).get("context_management")).get("applied_edits"))
    return sum(as_count(edit.get("cleared_input_tokens")) for edit in edits)

"""A fork being prepared: a step, the edits so far, and the request that they give. Nothing is sent."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import astuple, dataclass
from functools import cache, cached_property, lru_cache
from typing import Literal

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.history.agents import AgentIdentity, SetupChecksums
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.history.edited_history import HistoryEdits
from context_time_machine.history.edits import Edit, RestoreMessage
from context_time_machine.history.pairing import ToolPairing
from context_time_machine.history.server_held import has_encrypted_summary, hidden_by_server
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.editing import RequestEditor
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.format.request_bodies import RequestBodies
from context_time_machine.replay.fork.cautions import about_edits
from context_time_machine.replay.fork.editor import Earlier, Editor
from context_time_machine.replay.fork.imported import about_the_log, reply_entries, sendable
from context_time_machine.replay.fork.positions import Positions
from context_time_machine.replay.live.overlay import Overlay
from context_time_machine.replay.live.point import ForkPoint
from context_time_machine.replay.player.recorded_calls import RecordedCalls

_SOURCES_KEPT = 64


class Draft:
    def __init__(self, session: Session, step: int) -> None:
        if type(step) is not int:
            raise BadInput(f"the step to fork at must be a number, not {step!r}")
        self.session = session
        self.turn = session.turn(step)
        self.edits: list[Edit] = []
        record = session.record
        self.point = ForkPoint(RequestBodies(record), RecordedCalls(record), step)
        if self.point.recorded_call.start.api not in FAMILIES or not as_dict(self.turn.request):
            raise BadInput(f"step {step} is not a request that a fork can read; try another step")
        if self.turn.context.is_unlogged and not self.turn.context.history:
            raise BadInput(f"the log lacks what the model was given at step {step}; try another step")
        if self.turn.simulation and self.turn.context.log is None:
            raise BadInput(f"step {step} is shown as simulated, not as it was sent; leave out the limit")
        self._request = sendable(self.turn, self.point.request_of(self.point.recorded_call))
        self._inherited = self.point.inherited().get(self.point.recorded_call) or self._new_overlay()
        self.messages_of = lru_cache(_SOURCES_KEPT)(self._messages_of)
        self._reused_ids = cache(self._find_reused_ids)
        self.editor = self._made([])
        self.request_before = self.editor.request()

    def add(self, *edits: Edit) -> None:
        """Raises BadInput, and changes nothing, if one of them cannot be made."""
        self.editor = self._made([*self.edits, *edits])
        self.edits += edits

    def plus(self, edits: Sequence[Edit]) -> "Draft":
        """Another draft, with more edits. This one is left as it is."""
        other = copy(self)
        other.edits = list(self.edits)
        other.add(*edits)
        return other

    def trying(self, edits: Sequence[Edit]) -> Editor:
        """The step with more edits, which are not kept. Raises BadInput if they make its request invalid."""
        editor = self._made([*self.edits, *edits])
        self._faults(editor)
        return editor

    def can_make(self, groups: Sequence[Sequence[Edit]]) -> list[bool]:
        """For each group of edits, whether it can be made at all."""
        editor, possible = self._made(self.edits), [False] * len(groups)
        for at, group in enumerate(groups):
            with suppress(BadInput):
                for edit in group:
                    editor.make(edit)
                possible[at] = True
        return possible

    def undo(self) -> Edit:
        if not self.edits:
            raise BadInput("there is no edit to undo")
        self.editor = self._made(self.edits[:-1])
        return self.edits.pop()

    def overlay(self) -> Json:
        return self.editor.overlay.to_dict(self.editor.overlay.tracks[0])

    def notes(self) -> list[str]:
        """What the edits bring with them."""
        before = [slot.entry.key for slot in self.editor.shown]
        is_new_model = self.editor.overlay.model != self._inherited.model
        notes = [*self.editor.notes, *about_edits(self.editor, before, is_new_model)] if self.edits else []
        return list(dict.fromkeys(notes))

    def check(self) -> list[str]:
        """Raises BadInput if the edits make the request invalid. Returns all that should be said first."""
        found = self._faults(self.editor)
        notes = self.notes() + [
            f"As in the parent, the request {fault}."
            for fault in found
            if "tool call" in fault or self.turn.context.log
        ]
        notes += about_the_log(self.turn, self.editor.request())
        if self.point.server.has_assumed_empty:
            notes.append("The conversation began before the record did. Whatever it held then is missing.")
        return notes

    def _faults_in(self, request: Json) -> list[str]:
        return faults(self._inherited.dialect, request, self.point.recorded_call.start.headers or {})

    @cached_property
    def _parents_faults(self) -> list[str]:
        return self._faults_in(self.request_before)

    def _faults(self, editor: Editor) -> list[str]:
        """Those that the parent's request had too. A new one raises."""
        found = self._faults_in(editor.request())
        if new := [fault for fault in found if fault not in self._parents_faults]:
            raise BadInput(f"with these edits the request {new[0]}; change them, or add another")
        return found

    def _made(self, edits: list[Edit]) -> Editor:
        editor = Editor(self.turn, self._request, self._inherited, self.messages_of)
        # Restored messages keep their old order, however they were listed.
        restores = iter(sorted((edit for edit in edits if isinstance(edit, RestoreMessage)), key=astuple))
        for edit in edits:
            editor.make(next(restores) if isinstance(edit, RestoreMessage) else edit)
        return editor

    def _messages_of(self, step: int) -> Earlier:
        turn = self.session.turn(step)
        dialect = FAMILIES[turn.api].editor
        request = sendable(turn, self.point.request_of(self.point.call_index.of_step(step), as_sent=True))
        history = RequestHistory(dialect.system(request), dialect.history(request) + reply_entries(turn))
        return Earlier(dialect, history, Positions(turn, history), self._reused_ids)

    def _find_reused_ids(self) -> set[str]:
        def repeated(messages: Iterable[Message]) -> set[str]:
            parts = (part for message in messages for part in message.parts)
            counts = Counter(part.call_id or "" for part in parts if part.kind == "tool_call")
            return {id for id, count in counts.items() if count > 1}

        replies = (message for turn in self.session.turns for message in turn.reply)
        return repeated(replies) | repeated(self.turn.messages)

    def _new_overlay(self) -> Overlay:
        api, index, name = self.turn.api, self.session.index, self.point.recorded_call.start.agent
        own: dict[SetupChecksums, None] = {}
        others: dict[SetupChecksums, None] = {}
        for turn in self.session.turns if index.named_agent(self.turn.turn_number) is None else ():
            if turn.api == api and index.label(turn.turn_number) == name:
                call = index.record.attempts[turn.turn_number][0]
                request = as_dict(self.point.bodies.opening(call, FAMILIES[api].history_field))
                setup = SetupChecksums.of(
                    FAMILIES[api].editor.system(request), FAMILIES[api].tool_names(request)
                )
                setups = own if turn.agent_name == self.turn.agent_name else others
                setups[setup] = None
        track = HistoryEdits(RequestHistory.of(FAMILIES[api].editor, self._request))
        return Overlay(
            int.from_bytes(os.urandom(4)), api, AgentIdentity(name, list(own), list(others)), tracks=[track]
        )


Change = Literal["same", "added", "removed", "changed"]


@dataclass(frozen=True, slots=True)
class DraftLine:
    change: Change
    # None for a message that an edit brought.
    position: int | None
    role: str
    text: str


def draft_lines(draft: Draft) -> Iterator[DraftLine]:
    """As a person looks the messages over. They keep their positions while others come and go."""
    editor = draft.editor
    before, after = editor.system, editor.overlay.dialect.system(editor.request())
    change: Change
    if system := after or before:
        change = "same" if before == after else "added" if not before else "changed" if after else "removed"
        yield DraftLine(
            change, 0 if before else None, "system", "\n".join(part.text for part in system.parts)
        )
    for slot in editor.slots():
        index, said = editor.index_of(slot), slot.entry.said
        text = "\n".join(part.render() for part in said.parts)
        if index is not None and editor.positions.position(index) is None:
            continue  # The server hides it, and so does `show`.
        if index is not None:
            is_same = said == editor.shown[index].entry.said
            change = "removed" if slot.is_dropped else "same" if is_same else "changed"
            yield DraftLine(change, editor.positions.position(index), slot.entry.role, text)
        elif not slot.is_dropped:
            yield DraftLine("added", None, slot.entry.role, text)


def faults(dialect: RequestEditor, request: Json, headers: Json) -> list[str]:
    """Each completes the sentence "The request ...". The orphans are those that the profile would find."""
    sent = RequestHistory.of(dialect, request).messages
    hidden = hidden_by_server(dialect.family, [message.utterance for message in sent], request)
    seen = [message for position, message in enumerate(sent) if position not in hidden]
    orphans = [
        f"has the tool call {orphan.call_id}, but no result for it"
        if orphan.kind == "call"
        else f"has a result for the tool call {orphan.call_id}, but not the call"
        for orphan in ToolPairing(seen, dialect.family, has_encrypted_summary(seen)).unpaired
    ]
    return orphans + dialect.faults(request, headers)

"""What Codex would send next, as items are added, compacted and rolled back."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.codex import items
from context_time_machine.importers.history import Histories, History, StoredMessage
from context_time_machine.importers.spool import Spooled
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_text, dicts

_ANSWERED_CALLS = ("function_call", "custom_tool_call", "local_shell_call")


class CodexState(NamedTuple):
    history: History
    lacks_history: bool = False
    # Newer versions send these as items, and not beside the history.
    holds_instructions: bool = False
    holds_tools: bool = False
    # How many compactions the log had by then, and how many of the first messages the latest one left.
    compactions: int = 0
    compacted_length: int = 0


class CodexConversation:
    def __init__(self, histories: Histories, instructions: str) -> None:
        self.state = CodexState(histories.empty)
        self._histories, self._instructions = histories, instructions
        # What rolling back each turn returns to, and whether that turn is a review.
        self._before_turns: Spooled[tuple[CodexState, bool]] = Spooled(histories.scratch)
        # What rolling back the turn to come returns to.
        self._settled = self.state
        self._has_undone_review = False
        self._awaits_prompt = False
        # The calls that have no output, by id: the type and position of each, and those of earlier turns.
        self._unanswered: dict[str, tuple[str, int]] = {}
        self._abandoned: set[str] = set()

    def add(self, item: Json) -> None:
        if items.begins_turn(item):
            before = self._settled if self._before_turns else self.state
            self._before_turns.append((before, items.is_review(item)))
            self._awaits_prompt = False
            self._abandoned.update(self._unanswered)
        call_id = as_text(item.get("call_id"))
        if call_id and item.get("type") in _ANSWERED_CALLS:
            self._unanswered[call_id] = (item["type"], self.state.history.length)
            self._abandoned.discard(call_id)
        elif items.is_output(item):
            self._unanswered.pop(call_id, None)
        self._extend([item])
        # The context that opens a turn is rolled back with it.
        if not items.is_context(item):
            self._settled = self.state

    def lose_track(self) -> None:
        self.state = self.state._replace(lacks_history=True)
        self._settled = self._settled._replace(lacks_history=True)

    def open_turn(self) -> None:
        self._awaits_prompt = True

    def close_turn(self) -> None:
        if self._awaits_prompt:
            self._settled, self._awaits_prompt = self.state, False

    def to_send(self) -> CodexState:
        for call_id in reversed([id for id in self._unanswered if id in self._abandoned]):
            kind, position = self._unanswered.pop(call_id)
            history = self.state.history
            rest = chain([items.aborted_output(kind, call_id)], history.held(position + 1))
            self.state = self.state._replace(history=history.first(position + 1).plus(rest))
        self._abandoned.clear()
        self.state.history.mark_sent()
        return self.state

    def compact(self, payload: Json) -> None:
        compactions, self._has_undone_review = self.state.compactions + 1, False
        if isinstance(kept := payload.get("replacement_history"), list):
            self.state = CodexState(self._histories.empty)
            sent = map(items.as_sent, dicts(kept))
            self._extend([item for item in sent if item.get("type") not in items.NEVER_SENT])
        else:
            # Older versions log the summary alone, and keep what the user said.
            content = [{"type": "input_text", "text": as_text(payload.get("message"))}]
            said = self.state.history.edited(self._if_said_by_user)
            summary = {"type": "message", "role": "user", "content": content}
            self.state = self.state._replace(history=said.plus([summary]))
        self.state = self.state._replace(compactions=compactions, compacted_length=self.state.history.length)
        self._unanswered.clear()
        # One that made room for a prompt is part of that prompt's turn.
        if not self._awaits_prompt:
            self._settled = self.state

    def roll_back(self, turns: int) -> bool:
        """Returns whether it is sure what Codex kept.

        Codex reads its rollout again from a compaction. If that is among the turns which it undoes, it
        may lose all before it, as its version has it. It takes a review for one turn with all that precede.
        """
        compactions = self.state.compactions
        for _ in range(min(turns, len(self._before_turns))):
            self.state, is_review = self._before_turns.pop()
            self._has_undone_review |= is_review
            self._settled = self.state
            self._unanswered.clear()
        if self.state.compactions != compactions:
            sure = []
        elif self._has_undone_review and self.state.compacted_length:
            sure = list(map(self._histories.value, self.state.history.held(self.state.compacted_length)))
        else:
            return True
        self.state = CodexState(self._histories.empty, lacks_history=True, compactions=compactions)
        self._extend(sure)
        self._settled = self.state
        return False

    def _extend(self, added: list[Json]) -> None:
        state = self.state
        self.state = state._replace(
            history=state.history.plus(added),
            holds_instructions=state.holds_instructions or any(map(self._is_the_instructions, added)),
            holds_tools=state.holds_tools or any(item.get("type") == "additional_tools" for item in added),
        )

    def _is_the_instructions(self, item: Json) -> bool:
        return item.get("role") == "developer" and flatten(item.get("content")) == self._instructions

    def _if_said_by_user(self, held: StoredMessage) -> Iterable[StoredMessage]:
        return [held] if self._histories.value(held).get("role") in ("user", "developer") else []

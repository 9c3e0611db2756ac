"""A fork's edits to one history, and the history that results."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.history.alignment import follow_entries
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.history.pairing import pair_up
from context_time_machine.history.similarity import is_cut_or_extended, shared_prefix
from context_time_machine.providers.editing import RequestEditor, WireMessage
from context_time_machine.providers.neutral import Role

# Anchors that are not a message: the very start, and the place of one whose message has left.
START, GONE = -1, -2

_WORD_OR_SPACE = re.compile(r"\S+|\s+")


@dataclass
class MessageChange:
    """New `text`, other wire `items`, or removal."""

    text: str | None = None
    items: list[Json] | None = None
    dropped: bool = False

    def after(self, old: WireMessage, new: WireMessage, is_newest: bool) -> "MessageChange | None":
        """Once the agent has reworded the message. Its changes count, unless they are to the edited words."""
        if self.text is None or (was := text_of(old)) == (now := text_of(new)):
            return self
        if (merged := _merged(was, self.text, now)) is not None:
            return replace(self, text=merged)
        # New words in the newest message are the next question, which the last one's edit must not hide.
        is_next = is_newest and new.answers is None and not (self.dropped or is_cut_or_extended(was, now))
        return None if is_next else self


@dataclass
class Insertion:
    anchor: int
    change: MessageChange


@dataclass(eq=False)
class Slot:
    """A message of the edited history. It is the agent's own, at `origin`, or else an insertion."""

    entry: WireMessage
    change: MessageChange
    origin: int | None = None
    insertion: Insertion | None = None
    is_dropped: bool = False
    # A system message that had to go further on.
    is_moved: bool = False


@dataclass
class HistoryEdits:
    """Positions count the entries of `history`, which is the agent's own."""

    history: RequestHistory
    changes: dict[int, MessageChange] = field(default_factory=dict)
    insertions: list[Insertion] = field(default_factory=list)

    def followed_to(self, later: RequestHistory) -> "HistoryEdits":
        moved = follow_entries(self.history, later) | {START: START}
        old, new = self.history.entries, later.entries
        changes = {
            b: followed
            for a, change in self.changes.items()
            if (b := moved.get(a)) is not None
            and (followed := change.after(old[a], new[b], is_newest=b == len(new) - 1))
        }
        insertions = [replace(added, anchor=moved.get(added.anchor, GONE)) for added in self.insertions]
        return HistoryEdits(later, changes, insertions)

    def slots(self, editor: RequestEditor) -> list[Slot]:
        """Dropped messages are among them. Every tool call is still followed by its result."""
        slots = self._placed(editor, self.history.entries)
        unanswered: dict[int, set[str]] = {}
        for result, call in pair_up([slot.entry for slot in slots]).items():
            if slots[call].change.dropped:
                slots[result].is_dropped = True
            elif slots[result].change.dropped:
                unanswered.setdefault(call, set()).add(slots[result].entry.answers or "")
        for call, ids in unanswered.items():
            rest = editor.without_calls(slots[call].entry, ids)
            slots[call].entry, slots[call].is_dropped = rest or slots[call].entry, rest is None
        is_valid = not editor.misplaced_system_messages(self.history.entries)
        # An agent that puts its own system messages elsewhere has a server that takes them there.
        return _with_system_in_place(editor, slots) if is_valid else slots

    def _placed(self, editor: RequestEditor, history: list[WireMessage]) -> list[Slot]:
        # Results follow their call at once, and the server ignores all that comes before a compaction.
        last_result = {call: result for result, call in pair_up(history).items()}
        busy_until = max((index for index, entry in enumerate(history) if entry.is_compaction), default=START)
        prompt_end = (
            next((i for i, entry in enumerate(history) if entry.role is not Role.SYSTEM), len(history)) - 1
        )
        returned = {entry.key for entry in history if entry.calls or entry.answers is not None}
        slots: list[Slot] = []
        waiting: list[Insertion] = []
        for position in range(START, len(history)):
            if position != START:
                change = self.changes.get(position, MessageChange())
                slots.append(_slot(editor, history[position], change, origin=position))
                busy_until = max(busy_until, last_result.get(position, START))
            waiting += [
                insertion
                for insertion in self.insertions
                if position == (prompt_end if insertion.anchor == GONE else insertion.anchor)
            ]
            if position >= busy_until:
                inserted = [_slot(editor, None, added.change, insertion=added) for added in waiting]
                slots += _without_returned(inserted, returned)
                waiting = []
        return slots

    def to_dict(self) -> Json:
        return {
            "changes": [[position, vars(change)] for position, change in self.changes.items()],
            "insertions": [[insertion.anchor, vars(insertion.change)] for insertion in self.insertions],
        }

    @classmethod
    def from_dict(cls, data: Json, history: RequestHistory) -> "HistoryEdits":
        changes = {position: MessageChange(**change) for position, change in data["changes"]}
        return cls(
            history,
            changes,
            [Insertion(anchor, MessageChange(**change)) for anchor, change in data["insertions"]],
        )


def _with_system_in_place(editor: RequestEditor, slots: list[Slot]) -> list[Slot]:
    """A system message that the edits leave where the API takes none goes to the next place that does."""
    kept = [slot for slot in slots if not slot.is_dropped]
    misplaced = {kept[at] for at in editor.misplaced_system_messages([slot.entry for slot in kept])}
    if not misplaced:
        return slots
    last_reply = max((at for at, slot in enumerate(slots) if slot.entry.role is Role.ASSISTANT), default=0)
    placed: list[Slot] = []
    waiting: list[Slot] = []
    before: list[WireMessage] = []
    for at, slot in enumerate(slots):
        # One that has expired would be shown to the model again if it went further on.
        slot.is_dropped |= slot in misplaced and slot.entry.said.is_transient and at < last_reply
        if slot in misplaced and not slot.is_dropped:
            slot.is_moved = True
            waiting.append(slot)
            continue
        if not slot.is_dropped and slot.entry.role is not Role.SYSTEM:
            if waiting and not editor.misplaced_system_messages([*before, waiting[0].entry, slot.entry]):
                placed += waiting
                waiting = []
            before = [slot.entry]
        placed.append(slot)
    return placed + waiting


def text_of(entry: WireMessage) -> str:
    """The words that an edit replaces."""
    return "\n".join(part.text for part in entry.said.parts if part.kind in ("text", "tool_result"))


def _merged(original: str, edited: str, reworded: str) -> str | None:
    """With the changes of both the edit and the agent. None if they are to the same words."""
    if reworded.startswith(original):
        return edited + reworded.removeprefix(original)
    if original.startswith(reworded):
        return edited.removesuffix(original.removeprefix(reworded)) or edited
    words = _WORD_OR_SPACE.findall(original)
    first, second = sorted(_replacement(words, text) for text in (edited, reworded))
    if first.stop <= second.start:
        between = words[first.stop : second.start]
        return "".join([*words[: first.start], first.text, *between, second.text, *words[second.stop :]])
    # The agent may have changed words on both sides of the edited ones.
    start, stop, text = _replacement(words, edited)
    replaced = "".join(words[max(0, start - 2) : stop + 2])
    if original.count(replaced) == reworded.count(replaced) == 1:
        return reworded.replace(replaced, "".join([*words[:start][-2:], text, *words[stop:][:2]]))
    return None


class _Replacement(NamedTuple):
    start: int
    stop: int
    text: str


def _replacement(words: list[str], text: str) -> _Replacement:
    """The shortest run of the words that, replaced, gives the text."""
    new = _WORD_OR_SPACE.findall(text)
    head = shared_prefix(words, new)
    tail = shared_prefix(words[head:][::-1], new[head:][::-1])
    return _Replacement(head, len(words) - tail, "".join(new[head : len(new) - tail]))


def _slot(
    editor: RequestEditor,
    own: WireMessage | None,
    change: MessageChange,
    origin: int | None = None,
    insertion: Insertion | None = None,
) -> Slot:
    entry = editor.entry(change.items) if change.items else own
    assert entry is not None
    if change.text is not None:
        entry = editor.with_text(entry, change.text)
    return Slot(entry, change, origin, insertion, change.dropped)


def _without_returned(inserted: list[Slot], returned: set[int]) -> list[Slot]:
    """A restored tool call gives way, with its results, if the agent brings it back itself."""
    calls = {index for index, slot in enumerate(inserted) if slot.entry.calls and slot.entry.key in returned}
    results = {result for result, call in pair_up([slot.entry for slot in inserted]).items() if call in calls}
    return [slot for index, slot in enumerate(inserted) if index not in calls | results]

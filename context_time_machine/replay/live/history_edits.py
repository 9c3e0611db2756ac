"""A fork's edits to one history, and the history that results."""

from dataclasses import dataclass, field, replace

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.editing import RequestEditor, WireMessage, pair_up
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.live.following import MessageKey, follow

# Anchors that are not a message: the very start, and the place of one whose message has left.
START, GONE = -1, -2


@dataclass
class MessageChange:
    """New `text`, other wire `items`, or removal."""

    text: str | None = None
    items: list[Json] | None = None
    dropped: bool = False

    def after(self, old: str, new: str) -> "MessageChange":
        """What the agent adds to the end of an edited message, or takes away again, still counts."""
        if self.text is None or old == new:
            return self
        if new.startswith(old):
            return replace(self, text=self.text + new.removeprefix(old))
        removed = old.removeprefix(new) if old.startswith(new) else ""
        return replace(self, text=self.text.removesuffix(removed) or self.text)


@dataclass
class Insertion:
    anchor: int
    change: MessageChange


@dataclass
class Slot:
    """A message of the edited history. It is the agent's own, at `origin`, or else an insertion."""

    entry: WireMessage
    change: MessageChange
    origin: int | None = None
    insertion: Insertion | None = None
    is_dropped: bool = False


@dataclass
class HistoryEdits:
    """Positions count the agent's own history, which `marks` describes, from after its system prompt."""

    marks: list[MessageKey] = field(default_factory=list)
    changes: dict[int, MessageChange] = field(default_factory=dict)
    insertions: list[Insertion] = field(default_factory=list)

    def followed_to(self, marks: list[MessageKey]) -> "HistoryEdits":
        moved = follow(self.marks, marks) | {START: START}
        return HistoryEdits(
            marks,
            {
                moved[a]: change.after(self.marks[a].text, marks[moved[a]].text)
                for a, change in self.changes.items()
                if a in moved
            },
            [replace(insertion, anchor=moved.get(insertion.anchor, GONE)) for insertion in self.insertions],
        )

    def slots(self, dialect: RequestEditor, history: list[WireMessage]) -> list[Slot]:
        """Dropped messages are among them. Every tool call is still followed by its result."""
        slots = self._placed(dialect, history)
        unanswered: dict[int, set[str]] = {}
        for result, call in pair_up([slot.entry for slot in slots]).items():
            if slots[call].change.dropped:
                slots[result].is_dropped = True
            elif slots[result].change.dropped:
                unanswered.setdefault(call, set()).add(slots[result].entry.answers or "")
        for call, ids in unanswered.items():
            rest = dialect.without_calls(slots[call].entry, ids)
            slots[call].entry, slots[call].is_dropped = rest or slots[call].entry, rest is None
        return slots

    def _placed(self, dialect: RequestEditor, history: list[WireMessage]) -> list[Slot]:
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
                slots.append(_slot(dialect, history[position], change, origin=position))
                busy_until = max(busy_until, last_result.get(position, START))
            waiting += [
                insertion
                for insertion in self.insertions
                if position == (prompt_end if insertion.anchor == GONE else insertion.anchor)
            ]
            if position >= busy_until:
                inserted = [_slot(dialect, None, each.change, insertion=each) for each in waiting]
                slots += _without_returned(inserted, returned)
                waiting = []
        return slots

    def to_dict(self) -> Json:
        return {
            "changes": [[position, vars(change)] for position, change in self.changes.items()],
            "insertions": [[insertion.anchor, vars(insertion.change)] for insertion in self.insertions],
        }

    @classmethod
    def from_dict(cls, data: Json, marks: list[MessageKey]) -> "HistoryEdits":
        changes = {position: MessageChange(**change) for position, change in data["changes"]}
        return cls(
            marks,
            changes,
            [Insertion(anchor, MessageChange(**change)) for anchor, change in data["insertions"]],
        )


def _slot(
    dialect: RequestEditor,
    own: WireMessage | None,
    change: MessageChange,
    origin: int | None = None,
    insertion: Insertion | None = None,
) -> Slot:
    entry = dialect.entry(change.items) if change.items else own
    assert entry is not None
    if change.text is not None:
        entry = dialect.with_text(entry, change.text)
    return Slot(entry, change, origin, insertion, change.dropped)


def _without_returned(inserted: list[Slot], returned: set[int]) -> list[Slot]:
    """A restored tool call gives way, with its results, if the agent brings it back itself."""
    calls = {index for index, slot in enumerate(inserted) if slot.entry.calls and slot.entry.key in returned}
    results = {result for result, call in pair_up([slot.entry for slot in inserted]).items() if call in calls}
    return [slot for index, slot in enumerate(inserted) if index not in calls | results]

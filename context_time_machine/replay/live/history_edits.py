"""A fork's edits to one history, and the history that results."""

from dataclasses import dataclass, field, replace

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.editing.dialect import Dialect, Entry, pair_up
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.live.following import Mark, follow

# Anchors that are not a message: the very start, and the place of one whose message has left.
START, GONE = -1, -2


@dataclass
class Change:
    """New `text`, other wire `items`, or removal."""

    text: str | None = None
    items: list[Json] | None = None
    dropped: bool = False

    def after(self, old: str, new: str) -> "Change":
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
    change: Change


@dataclass
class Slot:
    """A message of the edited history. It is the agent's own, at `origin`, or else an insertion."""

    entry: Entry
    change: Change
    origin: int | None = None
    insertion: Insertion | None = None
    is_dropped: bool = False


@dataclass
class Track:
    """Positions count the agent's own history, which `marks` describes, from after its system prompt."""

    marks: list[Mark] = field(default_factory=list)
    changes: dict[int, Change] = field(default_factory=dict)
    insertions: list[Insertion] = field(default_factory=list)

    def followed_to(self, marks: list[Mark]) -> "Track":
        moved = follow(self.marks, marks) | {START: START}
        return Track(
            marks,
            {
                moved[a]: change.after(self.marks[a].text, marks[moved[a]].text)
                for a, change in self.changes.items()
                if a in moved
            },
            [replace(each, anchor=moved.get(each.anchor, GONE)) for each in self.insertions],
        )

    def slots(self, dialect: Dialect, history: list[Entry]) -> list[Slot]:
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

    def _placed(self, dialect: Dialect, history: list[Entry]) -> list[Slot]:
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
                change = self.changes.get(position, Change())
                slots.append(_slot(dialect, history[position], change, origin=position))
                busy_until = max(busy_until, last_result.get(position, START))
            waiting += [
                each
                for each in self.insertions
                if position == (prompt_end if each.anchor == GONE else each.anchor)
            ]
            if position >= busy_until:
                inserted = [_slot(dialect, None, each.change, insertion=each) for each in waiting]
                slots += _without_returned(inserted, returned)
                waiting = []
        return slots

    def to_dict(self) -> Json:
        return {
            "changes": [[position, vars(change)] for position, change in self.changes.items()],
            "insertions": [[each.anchor, vars(each.change)] for each in self.insertions],
        }

    @classmethod
    def from_dict(cls, data: Json, marks: list[Mark]) -> "Track":
        changes = {position: Change(**change) for position, change in data["changes"]}
        return cls(
            marks, changes, [Insertion(anchor, Change(**change)) for anchor, change in data["insertions"]]
        )


def _slot(
    dialect: Dialect,
    own: Entry | None,
    change: Change,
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

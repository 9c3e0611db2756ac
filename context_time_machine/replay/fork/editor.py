"""Make a person's edits, one by one, into an overlay."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.history.alignment import follow_entries, only_look_alike
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.history.edited_history import GONE, Insertion, MessageChange, Slot
from context_time_machine.history.edits import (
    AppendMessage,
    DropMessage,
    Edit,
    InsertMessage,
    ReplaceResult,
    ReplaceText,
    RestoreMessage,
    SetModel,
    SetParameter,
    SetSystem,
    SpliceExchange,
)
from context_time_machine.history.pairing import pair_up
from context_time_machine.providers.editing import RequestEditor, WireMessage
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import field_at
from context_time_machine.replay.fork.positions import Positions
from context_time_machine.replay.live.overlay import Overlay
from context_time_machine.replay.player.matching.paths import parse_path

_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "user": Role.USER, "assistant": Role.ASSISTANT}


@dataclass
class Earlier:
    """A step that messages can be brought from."""

    dialect: RequestEditor
    history: RequestHistory
    positions: Positions
    # The ids that the model gave to more than one call.
    reused_ids: Callable[[], set[str]]
    # Where those that are still there stand in the step that is edited, once that has been worked out.
    kept: dict[int, int] | None = None

    @property
    def entries(self) -> list[WireMessage]:
        return self.history.entries

    def exchange(self, index: int) -> list[int]:
        """An entry by itself, or the tool call that it belongs to and then its results."""
        pairs = pair_up(self.entries)
        call = pairs.get(index, index)
        return [call, *(result for result, asked in pairs.items() if asked == call)]


Source = Callable[[int], Earlier]


class Editor:
    """`request` is the agent's own. `inherited` turns it into the one that `turn` shows."""

    def __init__(self, turn: Turn, request: Json, inherited: Overlay, source: Source) -> None:
        self.overlay = deepcopy(inherited)
        self.notes: list[str] = []
        self._turn = turn
        self._request = request
        self._source = source
        self._dialect = dialect = inherited.dialect
        self._track = self.overlay.tracks[0]
        self.shown = [slot for slot in self.slots() if not slot.is_dropped]
        self._indexes = {_name_of(slot): index for index, slot in enumerate(self.shown)}
        self.system = dialect.system(self.request())
        self._shown_history = RequestHistory(self.system, [slot.entry for slot in self.shown])
        self.positions = Positions(turn, self._shown_history)
        self._restored: set[tuple[int, int]] = set()

    def request(self) -> Json:
        return self.overlay.render(self._request, self._track)

    def slots(self) -> list[Slot]:
        return self._track.slots(self._dialect)

    def index_of(self, slot: Slot) -> int | None:
        """Its place among the shown messages. None if one of these edits added it."""
        return self._indexes.get(_name_of(slot))

    def text_at(self, position: int, *, whole: bool = False) -> str:
        """A message as it stands now: the words that an edit replaces, or all of it."""
        index = self.positions.index(position)
        current = (slot.entry.said for slot in self.slots() if self.index_of(slot) == index)
        said = self._dialect.system(self.request()) if index is None else next(current, None)
        parts = said.parts if said else ()
        return "\n".join(part.render() for part in parts if whole or part.kind in ("text", "tool_result"))

    def make(self, edit: Edit) -> None:
        if isinstance(edit, ReplaceText | InsertMessage | AppendMessage | SetModel) and not edit.text.strip():
            hint = "; drop removes a message" if isinstance(edit, ReplaceText) else ""
            raise BadInput(f"{edit.kind} needs some text{hint}")
        if isinstance(edit, SetModel):
            self.overlay.model = edit.text
        elif isinstance(edit, SetParameter):
            self._set(edit.path, edit.value)
        elif field_at(self._request, self._dialect.family.history_field) is None:
            raise BadInput(
                f"step {self._turn.turn_number} has no messages to edit",
                hint="change its prompt with --set FIELD",
            )
        else:
            self._change_messages(edit)
            self.overlay.rewrites_prompt = True

    def _change_messages(self, edit: Edit) -> None:
        match edit:
            case SetSystem(text):
                self.overlay.system = text
            case ReplaceText(position, text):
                if change := self._change_at(position):
                    change.text, change.dropped = text, False
                else:
                    self.overlay.system = text
            case DropMessage(position):
                if change := self._change_at(position):
                    change.dropped = True
                else:
                    self.overlay.system = ""
            case InsertMessage(position, role, text):
                self._insert(position, role, text)
            case AppendMessage(role, text):
                self._insert(len(self.positions.messages), role, text)
            case RestoreMessage(step, position):
                self._restore(step, position)
            case ReplaceResult(call_id, text):
                self._replace_result(call_id, text)
            case SpliceExchange(position, items):
                self._splice(position, items)

    def _set(self, path: str, value: Any) -> None:
        field = parse_path(path)[0]
        if field == self._dialect.family.history_field.partition(".")[0]:
            raise BadInput(f"positions in {field} shift from step to step; use edit, drop or insert instead")
        if field in self._dialect.family.server_state.link_fields or field == "stream":
            reason = (
                "the agent's code expects its own" if field == "stream" else "a fork sends whole histories"
            )
            raise BadInput(f"{field} cannot be set: {reason}")
        self.overlay.settings.append((path, value))
        self.request()
        self.overlay.rewrites_prompt |= any(
            name.partition(".")[0] == field for name in self._dialect.family.tool_fields
        )

    def _replace_result(self, call_id: str, text: str) -> None:
        results = {slot.entry.answers: slot for slot in self.shown if slot.entry.answers is not None}
        step = self._turn.turn_number
        if call_id in results:
            self._change_of(results[call_id]).text = text
        elif any(call_id in message.call_ids for message in self._turn.reply):
            raise BadInput(f"{call_id} is called in step {step}'s reply; fork at the agent's next step")
        else:
            known = f"the latest are {', '.join(map(str, list(results)[-3:]))}" if results else "it has none"
            raise BadInput(f"step {step} has no result for the tool call {call_id!r}; {known}")

    def _insert(self, position: int, role_name: str, text: str) -> None:
        role, count = _ROLES.get(role_name.lower()), len(self.positions.messages)
        if role is None:
            is_tool = role_name == "tool"
            fix = "use --tool-result ID to change a result" if is_tool else "it is system, user or assistant"
            raise BadInput(f"a message cannot be inserted with the role {role_name!r}", hint=fix)
        if not 0 <= position <= count:
            raise BadInput(f"position {position} is out of range: a message can be inserted at 0 to {count}")
        if role is Role.SYSTEM and position == 0 and self.system is None and not self.overlay.system:
            self.overlay.system = text
        else:
            index = len(self.shown) if position == count else self.positions.index(position) or 0
            self._place([self._dialect.message(role, text)], index)

    def _restore(self, step: int, position: int) -> None:
        earlier = self._source(step)
        dialect, system, entries = earlier.dialect, earlier.history.prompt, earlier.entries
        index = earlier.positions.index(position)
        if index is None:
            self.overlay.system = "\n".join(part.text for part in system.parts) if system else ""
            if system == self.system:
                self.notes.append(f"{step}:{position} is the system prompt, which this step has already.")
            return
        if earlier.kept is None:
            earlier.kept = self._still_shown(earlier)
        group, kept = earlier.exchange(index), earlier.kept
        call = group[0]
        # Even words that the agent has cut short or added to may be another message's.
        is_identified = entries[index].calls or entries[index].answers is not None
        if index in kept and (is_identified or self.shown[kept[index]].entry.key == entries[index].key):
            self._revert(kept[index], self._portable(entries[index], dialect), f"{step}:{position}")
        elif (step, call) not in self._restored:
            self._restored.add((step, call))
            before = [kept[at] for at in range(call) if at in kept]
            self._place(
                [self._portable(entries[at], dialect) for at in group], before[-1] + 1 if before else None
            )
            if len(group) > 1:
                self.notes.append(f"{step}:{position} is restored together with its tool call and results.")

    def _splice(self, position: int, items: list[Any]) -> None:
        entries = [self._portable(entry, self._dialect) for entry in self._dialect.entries(items)]
        is_last = position == len(self._turn.context.sent)
        self._place(entries, len(self.shown) if is_last else self.positions.index(position) or 0)

    def _still_shown(self, earlier: Earlier) -> dict[int, int]:
        """A call whose arguments the agent has shortened is known by its id, unless the server reuses ids."""
        old, new = earlier.history, self._shown_history
        # A message that only looks like an earlier one must not take its place, or stand for its neighbour.
        kept = {
            a: b
            for a, b in follow_entries(old, new).items()
            if not only_look_alike(old.messages[a + old.first], new.messages[b + new.first])
        }
        for index, entry in enumerate(earlier.entries):
            now = {call[:3] for call in self.shown[kept[index]].entry.calls} if index in kept else None
            if now and any(call[:3] not in now and call.id in earlier.reused_ids() for call in entry.calls):
                for member in earlier.exchange(index):
                    kept.pop(member, None)
        return kept

    def _revert(self, index: int, earlier: WireMessage, source: str) -> None:
        slot = self.shown[index]
        if slot.entry.key == earlier.key:
            raise BadInput(
                f"{source} is still in the context, as message {self.positions.position(index)}; "
                "use insert to say it again"
            )
        change = self._change_of(slot)
        change.items, change.text = list(earlier.items), None

    def _portable(self, entry: WireMessage, source: RequestEditor) -> WireMessage:
        if entry.has_reasoning:
            self.notes.append(
                "A restored message comes without its reasoning, which is only valid where it was."
            )
        if source is self._dialect and (portable := source.portable(entry)):
            return portable
        text = "\n".join(part.text for part in entry.said.parts if part.kind == "text")
        if source is self._dialect or not all(part.kind in ("text", "thinking") for part in entry.said.parts):
            raise BadInput(
                "that message cannot be sent on its own, or to this step's API; insert its text instead"
            )
        return self._dialect.message(entry.role, text)

    def _place(self, entries: list[WireMessage], index: int | None) -> None:
        """Before the shown message at `index`, or else after the system prompt."""
        insertions = self._track.insertions
        following = self.shown[index] if index is not None and index < len(self.shown) else None
        place = len(insertions)
        if following is None:
            anchor = GONE if index is None else len(self._track.history.entries) - 1
        elif following.insertion is None:
            anchor = (following.origin or 0) - 1
        else:
            anchor = following.insertion.anchor
            place = next(number for number, added in enumerate(insertions) if added is following.insertion)
        insertions[place:place] = [
            Insertion(anchor, MessageChange(items=list(entry.items))) for entry in entries
        ]
        if following is not None and following.entry.answers is not None:
            self.notes.append(
                "Nothing may come between a tool call and its results, so the message follows them."
            )

    def _change_at(self, position: int) -> MessageChange | None:
        """None for the system prompt."""
        index = self.positions.index(position)
        if index is None:
            return None
        if self.shown[index].entry.is_compaction:
            raise BadInput(f"message {position} is the provider's signed summary, and must stay as it is")
        if any(slot.entry.is_compaction for slot in self.shown[index:]):
            self.notes.append(f"Message {position} comes before a compaction, so the model may not see it.")
        return self._change_of(self.shown[index])

    def _change_of(self, slot: Slot) -> MessageChange:
        return (
            slot.change if slot.origin is None else self._track.changes.setdefault(slot.origin, slot.change)
        )


def _name_of(slot: Slot) -> tuple[int | None, int]:
    return slot.origin, id(slot.insertion)

"""A draft's messages, as a person looks them over. They keep their positions while others come and go."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from context_time_machine.replay.fork.draft import Draft

Change = Literal["same", "added", "removed", "changed"]


@dataclass(frozen=True, slots=True)
class DraftLine:
    change: Change
    # None for a message that an edit brought.
    position: int | None
    role: str
    text: str


def draft_lines(draft: Draft) -> Iterator[DraftLine]:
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

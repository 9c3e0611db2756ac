"""The lines that a compaction keeps word for word. They stay where they were logged, and move in the tree."""

from typing import NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.claude_code.index import Index
from context_time_machine.importers.formats.claude_code.lines import camel_cased
from context_time_machine.importers.spool import SpillDict
from context_time_machine.providers.shapes import as_dict, as_list, as_text


class LinesAfterCompaction(NamedTuple):
    lines: list[int]
    # Whether the file has them all.
    is_whole: bool


class KeptLines:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._by_anchor: SpillDict[str, LinesAfterCompaction] = SpillDict()
        # For a later compaction that keeps some again: each one's new parent, and each anchor's last line.
        self._parents: SpillDict[int, int] = SpillDict()
        self._tails: SpillDict[int, int] = SpillDict()

    def note(self, boundary: int, fields: Json) -> None:
        about = as_dict(camel_cased(fields.get("compactMetadata") or fields.get("compact_metadata")))
        listed, segment = as_dict(about.get("preservedMessages")), as_dict(about.get("preservedSegment"))
        if not (listed or segment):
            return
        if listed:
            numbers = [self._index.numbered(uuid) for uuid in as_list(listed.get("uuids"))]
        else:
            numbers = self._between(
                *(self._index.numbered(segment.get(end)) for end in ("headUuid", "tailUuid"))
            )
        # A copy of the session has them after the summary already.
        moved = [number for number in numbers if 0 < number < boundary]
        anchor = as_text((listed or segment).get("anchorUuid"))
        if not self._index.numbered(anchor):
            anchor = as_text(fields.get("uuid"))
        self._by_anchor[anchor] = LinesAfterCompaction(moved, all(numbers))
        for parent, number in zip([self._index.numbered(anchor), *moved], moved, strict=False):
            self._parents[number] = parent
        if moved:
            self._tails[self._index.numbered(anchor)] = moved[-1]

    def after(self, fields: Json) -> LinesAfterCompaction | None:
        """Those that follow this line, which is the summary or the boundary."""
        return self._by_anchor.pop(as_text(fields["uuid"])) if fields.get("uuid") else None

    def _between(self, head: int, tail: int) -> list[int]:
        """Older versions name only the ends. 0 stands for whatever is missing."""
        if not head:
            return [0]
        ends, path, number = (head, self._index.lines[head].exchange), dict[int, None](), tail
        while number and number not in path:
            path[number] = None
            if number in ends:
                return list(reversed(path))
            parent = self._index.parent(self._index.lines[number])
            number = self._parents.get(number) or self._tails.get(parent) or parent
        return [0]

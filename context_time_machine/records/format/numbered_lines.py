"""Find a line by its number, by bisection, so that reading one costs the same in a file of any size."""

import re
import threading
from bisect import bisect_right
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from context_time_machine.records.format.lines import damaged, parsing, reading

BLOCK_BYTES = 32 << 10
_BYTES_KEPT = 4 << 20
_LONGEST_HEAD = 64
_PAST_THE_END = 10**18
_ID = re.compile(rb'\{"id":(\d{1,18}),')

# By number, what follows the head of each line that begins in one block of the file.
_Block = dict[int, list[bytes]]


class RisingLines:
    """A file whose lines begin with a number that rises. `head` matches that beginning, and captures it."""

    def __init__(self, path: Path, head: re.Pattern[bytes]) -> None:
        self.path = path
        self._head = head
        self._line_starts: dict[int, int] = {}
        self._first_numbers: dict[int, int] = {}
        self._blocks: dict[int, tuple[_Block, int]] = {}
        self._bytes_held = 0
        self._lock = threading.Lock()

    def near(self, number: int, reach: int = 0) -> list[_Block]:
        """The block in which the number belongs, with `reach` blocks on either side."""
        with self._lock, reading(self.path) as file:
            blocks = range(file.seek(0, 2) // BLOCK_BYTES + 1)
            at = max(0, bisect_right(blocks, number, key=partial(self._first_number, file)) - 1)
            return [self._block(file, block) for block in blocks[max(0, at - reach) : at + reach + 1]]

    def _line_start(self, file: BinaryIO, block: int) -> int:
        """Where the first line that begins in the block, or after it, does so."""
        known, last = self._line_starts, block
        while last not in known and _is_within_a_line(file, last):
            last += 1
        if last not in known:
            file.seek(max(0, last * BLOCK_BYTES - 1))
            if last:
                file.readline()
            known[last] = file.tell()
        # All the blocks that a long line spans are settled together, so that it is passed over once.
        known |= dict.fromkeys(range(block, last), known[last])
        return known[block]

    def _first_number(self, file: BinaryIO, block: int) -> int:
        if block not in self._first_numbers:
            file.seek(self._line_start(file, block))
            while (start := file.readline(_LONGEST_HEAD)) and not (head := self._head.match(start)):
                if not start.endswith(b"\n"):
                    file.readline()
            self._first_numbers[block] = int(head[1]) if start and head else _PAST_THE_END
        return self._first_numbers[block]

    def _block(self, file: BinaryIO, at: int) -> _Block:
        if (held := self._blocks.pop(at, None)) is None:
            start, end = self._line_start(file, at), self._line_start(file, at + 1)
            file.seek(start)
            # In one read, since `readline` gathers a long line from many small pieces.
            data = file.read(max(0, end - start))
            block: _Block = {}
            for line in data.split(b"\n"):
                if head := self._head.match(line):
                    block.setdefault(int(head[1]), []).append(line[head.end() :].rstrip())
            while self._bytes_held > _BYTES_KEPT:
                self._bytes_held -= self._blocks.pop(next(iter(self._blocks)))[1]
            held = (block, len(data))
            self._bytes_held += len(data)
        self._blocks[at] = held
        return held[0]


def _is_within_a_line(file: BinaryIO, block: int) -> bool:
    file.seek(max(0, block * BLOCK_BYTES - 1))
    data = file.read(BLOCK_BYTES)
    return block > 0 and len(data) == BLOCK_BYTES and b"\n" not in data


class NumberedLines:
    """Reads what `append_numbered` wrote."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines = RisingLines(path, _ID)
        # The next line wanted is usually in one of these.
        self._latest: tuple[_Block, ...] = ()

    def fields(self, number: int) -> bytes:
        for block in self._latest:
            if number in block:
                break
        else:
            [block] = self._lines.near(number)
            self._latest = (block, *self._latest[:3])
        if number not in block:
            raise damaged(self.path, f"has no line {number}")
        line, *others = block[number]
        if others or not line.endswith(b"}"):
            raise damaged(self.path, f"line {number} is malformed")
        return line[:-1]

    def parsing(self, number: int) -> AbstractContextManager[None]:
        return parsing(self.path, f"line {number} is malformed")

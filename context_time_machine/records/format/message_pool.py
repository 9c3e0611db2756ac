"""messages.jsonl: every distinct message and tool definition, once.

Each line names the line that it came `after` in a request, so a range is (last line, length). That
keeps a conversation one range however it interleaves with others in the file. A known message in a
new place gets a short line that points to the `same` content.
"""

from collections.abc import Callable

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.records.format.lines import LineWriter
from context_time_machine.records.format.payloads import digest

Range = tuple[int, int]

START = 0
MOST_RANGES = 32
# So many known messages in a row are worth a range in every later snapshot, rather than placing them again.
LONG_RUN = 16


class MessageWriter:
    def __init__(self, lines: LineWriter, pack: Callable[[bytes], bytes]) -> None:
        self._lines = lines
        self._pack = pack
        self._by_digest: BoundedDict[bytes, int] = BoundedDict(20_000)
        self._placed: BoundedDict[tuple[int, int], int] = BoundedDict(20_000)

    def find(self, message: bytes) -> tuple[bytes, int | None]:
        """The message's digest, and its line if it is stored."""
        key = digest(message)
        return key, self._by_digest.get(key)

    def add(self, key: bytes, message: bytes, after: int) -> int:
        line = self._lines.append_numbered(b'"after":%d,"message":%b' % (after, self._pack(message)))
        self._placed.put((after, line), line)
        return self._by_digest.put(key, line)

    def place(self, message: int, after: int) -> int:
        """The line that puts a stored message after the given line."""
        return self._placed.get((after, message)) or self._placed.put(
            (after, message), self._lines.append_numbered(b'"after":%d,"same":%d' % (after, message))
        )

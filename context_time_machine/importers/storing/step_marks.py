"""Keyed hashes of an import's steps, by which a later load sees whether it is the same run.

They are made before masking, since the masks of a run change as it gives away more secrets.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.memory_record import RecordContents
from context_time_machine.providers import FAMILIES
from context_time_machine.records.format import layout
from context_time_machine.records.format.import_provenance import LogFacts
from context_time_machine.records.format.lines import MALFORMED
from context_time_machine.records.format.message_pool import START

_BYTES = 6
_DIGITS = 2 * _BYTES


class StepMark(NamedTuple):
    number: int
    request: str
    # A hash of the call's time and model, then one of each part, so a reply cut short begins the whole one.
    reply: str
    # What `request` would be, had the history ended at each of the messages that are new in this step.
    on_the_way: str
    # A hash of the call's id or time, which stays when its words change. Empty if the log has neither.
    call: str = ""
    # `1` if the log lacks some of the history.
    has_gap: str = ""
    # A hash of the newest message of each step so far, which is the same for deltas as for snapshots.
    newest: str = ""

    @property
    def requests(self) -> list[str]:
        earlier = range(0, len(self.on_the_way), _DIGITS)
        return [self.request, *(self.on_the_way[at : at + _DIGITS] for at in earlier)]

    def grew_into(self, later: "StepMark") -> bool:
        if not self.reply:
            return self.request in later.requests
        return self.request == later.request and later.reply.startswith(self.reply)

    def is_the_call(self, other: "StepMark") -> bool:
        """For two steps with one `call`, which in different runs may be chance."""
        is_asked_alike = self.request == other.request or bool(self.has_gap or other.has_gap)
        return is_asked_alike and (self.reply.startswith(other.reply) or other.reply.startswith(self.reply))


class Marks:
    def __init__(self, steps: Sequence[StepMark]) -> None:
        self.steps = steps

    @property
    def endings(self) -> tuple[str, str]:
        """Any run that holds this one has one of them among its `landmarks`."""
        last = self.steps[-1]
        return last.request + last.reply[: 2 * _DIGITS], last.newest

    def landmarks(self) -> Iterator[str]:
        for step in self.steps:
            yield step.newest
            yield from step.requests
            yield from (step.request + step.reply[:length] for length in (_DIGITS, 2 * _DIGITS))

    def begins(self, other: "Marks") -> bool:
        """Whether the other has each of these steps, under the same number."""
        return len(self.steps) <= len(other.steps) and all(
            step.number == later.number and step.grew_into(later)
            for step, later in zip(self.steps, other.steps, strict=False)
        )

    def is_told_first_in(self, other: "Marks") -> bool:
        """Whether the other has more steps, of which the first end with the same messages as these."""
        count = len(self.steps)
        return count < len(other.steps) and self.steps[-1].newest == other.steps[count - 1].newest

    def is_within(self, other: "Marks") -> bool:
        """Whether the other has each of these steps, under any number."""
        return len(self.steps) <= len(other.steps) and all(
            any(map(step.grew_into, other._by_request.get(step.request, ()))) for step in self.steps
        )

    def is_end_of(self, other: "Marks") -> bool:
        """Whether the other has these steps after some more."""
        skipped = len(other.steps) - len(self.steps)
        return skipped > 0 and all(
            step.grew_into(whole) or whole.grew_into(step)
            for step, whole in zip(self.steps, other.steps[skipped:], strict=True)
        )

    @cached_property
    def calls(self) -> Counter[str]:
        return Counter(step.call for step in self.steps if step.call)

    def count_calls_in(self, other: "Marks") -> int:
        theirs = defaultdict(list)
        for step in other.steps:
            theirs[step.call].append(step)
        return sum(any(map(step.is_the_call, theirs[step.call])) for step in self.steps if step.call)

    @property
    def detail(self) -> tuple[int, int]:
        """How many of the calls have their whole history, and how many their reply."""
        made = [step for step in self.steps if step.call or step.reply]
        return sum(not step.has_gap for step in made), sum(len(step.reply) > _DIGITS for step in made)

    @cached_property
    def _by_request(self) -> dict[str, list[StepMark]]:
        steps = defaultdict(list)
        for step in self.steps:
            for request in step.requests:
                steps[request].append(step)
        return steps


def marks_of(contents: RecordContents, key: bytes) -> Iterator[StepMark]:
    hashed = partial(blake2b, key=key, digest_size=_BYTES, person=b"step marks")

    def mark(*values: object) -> str:
        return hashed(jsonio.dumps(values)).hexdigest()

    # By line: a hash of its message, one of all the messages up to it, and how many those are.
    messages, histories, lengths = array("Q", [0]), array("Q", [0]), array("I", [0])
    for line in range(1, len(contents.afters)):
        after, holder = contents.afters[line], contents.holders[line]
        own = int(hashed(contents.message(line)).hexdigest(), 16) if holder == line else messages[holder]
        messages.append(own)
        histories.append(int(mark(histories[after], own), 16))
        lengths.append(lengths[after] + 1)
    seen, newest = START, ""
    for call, id, (request, body) in zip(
        contents.call_hashes, contents.call_ids, _steps_of(contents), strict=True
    ):
        family, (parameters, lists) = FAMILIES[request["api"]], contents.snapshot(request["step"])
        system = mark(jsonio.loads(parameters).get(family.system_field))
        ranges = lists[family.history_field]
        last = ranges[-1][0]
        is_whole = len(ranges) == 1 and lengths[last] == ranges[0][1]
        history = histories[last] if is_whole else [(histories[line], length) for line, length in ranges]
        on_the_way = "".join(mark(system, histories[line]) for line in range(seen + 1, last))
        seen = max(seen, last)
        reply = ""
        if body:
            said = family.read_reply(jsonio.loads(contents.body(body))).utterances
            parts = (mark(part.render(), part.call_id) for message in said for part in message.parts)
            reply = mark(call) + "".join(parts)
        newest = mark(newest, messages[last])
        has_gap = "1" * LogFacts.from_dict(request["logged"]).lacks_history
        yield StepMark(
            request["step"], mark(system, history), reply, on_the_way, mark(id) if id else "", has_gap, newest
        )


def _steps_of(contents: RecordContents) -> Iterator[tuple[Json, int | None]]:
    """Each step's request event and reply. In an import, a response follows its request at once."""
    request = None
    for fields, _ in contents.events:
        if request:
            yield request, fields.get("body")
        request = fields if fields["type"] == "request" else None
    if request:
        yield request, None


def write_marks(folder: Path, steps: Iterable[StepMark]) -> None:
    with open(folder / layout.MARKS_FILE, "w", encoding="ascii", opener=layout.open_owner_only) as file:
        file.writelines(" ".join(map(str, step)) + "\n" for step in steps)


def read_marks(folder: Path, step_count: int) -> Marks | None:
    """None if they are missing or damaged."""
    with suppress(OSError, *MALFORMED), open(folder / layout.MARKS_FILE, encoding="ascii") as file:
        rows = (line[:-1].split(" ") for line in file if line.endswith("\n"))
        steps = [StepMark(int(number), *hashes) for number, *hashes in rows]
        return Marks(steps) if 0 < len(steps) == step_count else None
    return None

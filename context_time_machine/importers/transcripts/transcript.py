"""One agent's context, as its log adds to it and edits it, and the steps that were given it."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.history import History, StoredMessage
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import Happening, ImportedStep, Remark
from context_time_machine.importers.translation import wire
from context_time_machine.providers.content import flatten
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LogFacts

REBUILT = LogFacts(is_rebuilt=True, omits_prompt=True)

# A reported input that falls this far, to a size that cannot hold the transcript's text, shows a compaction.
_SHARP_FALL, _MOST_CHARACTERS_PER_TOKEN = 0.7, 7
# A smaller count is more likely one that leaves out the cache.
_SMALLEST_TRUSTED_INPUT = 500


class _Entry(NamedTuple):
    messages: tuple[StoredMessage, ...]
    first_role: str | None
    characters: int
    is_partial: bool


class _Prefix(NamedTuple):
    history: History
    characters: int
    is_partial: bool


class Transcript:
    """A list of entries, each with a key and any number of Chat messages.

    An edit costs as much as the entries that come after it.
    """

    def __init__(self, source: Source, agent: str = MAIN, facts: LogFacts = REBUILT) -> None:
        self.agent, self.facts = agent, facts
        # Those of the next steps, apart from the model.
        self.parameters: Json = {}
        # When the latest entry came, and so when the next step begins.
        self.clock: float | None = None
        self.keys: list[Hashable] = []
        self._source = source
        # Also those that have left, since a log may bring them back.
        self._entries: dict[Hashable, _Entry] = {}
        self._positions: dict[Hashable, int] = {}
        # The first n entries, for each n up to the earliest edit.
        self._prefixes = [_Prefix(source.histories.empty, 0, False)]
        self._shown: Sequence[Json] = []
        self._unsent: dict[Hashable, float | None] = {}
        self._latest_input = 0
        self._has_steps = self._is_compacted = False

    def __contains__(self, key: Hashable) -> bool:
        return key in self._positions

    def add(self, *messages: Json, time: float | None = None, is_partial: bool = False) -> None:
        self.put(object(), messages, time=time, is_partial=is_partial)

    def put(
        self, key: Hashable, messages: Sequence[Json], *, time: float | None = None, is_partial: bool = False
    ) -> None:
        """At the end, unless the key is there already. An entry `is_partial` if the model saw more."""
        if key not in self:
            self._positions[key] = len(self.keys)
            self.keys.append(key)
            if messages and messages[0]["role"] == "user":
                self._unsent[key] = time
        self.revise(key, messages, is_partial=is_partial)
        self.clock = time or self.clock

    def revise(self, key: Hashable, messages: Sequence[Json], *, is_partial: bool = False) -> None:
        """Change an entry without moving it or bringing it back."""
        held = tuple(StoredMessage(self._source.histories.offset_of(message), 0) for message in messages)
        characters = sum(len(flatten(message.get("content"))) for message in messages)
        entry = _Entry(held, messages[0]["role"] if messages else None, characters, is_partial)
        if key in self and entry != self._entries.get(key):
            del self._prefixes[self._positions[key] + 1 :]
        self._entries[key] = entry

    def arrange(self, keys: Iterable[Hashable]) -> None:
        """The context is now these entries, in this order."""
        wanted = [key for key in dict.fromkeys(keys) if key in self._entries]
        self._cut(same := _shared_length(self.keys, wanted))
        self.keys += wanted[same:]
        self._positions.update((key, position) for position, key in enumerate(wanted[same:], same))

    def rewind(self, key: Hashable) -> None:
        """To before this entry, or to the start if it is not there."""
        if key not in self and self._context().is_partial:
            # It may be among the entries that were lost.
            self.lose_earlier()
        else:
            self._cut(self._positions.get(key, 0))

    def show(self, messages: Sequence[Json]) -> None:
        """For a log that gives the whole context again at each step."""
        self._cut(same := _shared_length(self._shown, messages))
        for position in range(same, len(messages)):
            self.put(position, [messages[position]])
        self._shown = messages

    def mark_compacted(self) -> None:
        self._is_compacted = True

    def lose_earlier(self) -> None:
        """After a compaction of which the log does not say what it kept."""
        self._lose_before(len(self.keys))

    def step(
        self,
        reply: Json | None,
        *,
        model: Any = None,
        usage: Usage | None = None,
        started: float | None = None,
        ended: float | None = None,
        error: str | None = None,
        finish_reason: Any = None,
    ) -> ImportedStep:
        """A call that was given the context as it is now. Its reply is not added to the context."""
        if self.facts.is_rebuilt and usage:
            self._check_size(usage.input_tokens)
        context = self._context()
        facts = replace(
            self.facts,
            lacks_history=self.facts.lacks_history or context.is_partial,
            follows_compaction=self._is_compacted,
        )
        self._unsent = {key: time for key, time in self._unsent.items() if key not in self}
        self._has_steps, self._is_compacted = True, False
        return ImportedStep(
            api="chat",
            history=context.history,
            parameters=self.parameters | ({"model": as_text(model)} if model else {}),
            reply=reply and reply_body(reply, finish_reason),
            usage=usage,
            agent=self.agent,
            started=started or self.clock,
            ended=ended,
            error=error,
            facts=facts,
        )

    def unanswered(self) -> Iterator[Happening]:
        """For the end of the log: what the user said that no step was given."""
        if not self._has_steps and self._context().history.length:
            yield self.step(None)
        for key, time in self._unsent.items():
            for held in self._entries[key].messages[:1]:
                yield Remark.of_unsent(self._source.histories.value(held), time)

    def _context(self) -> _Prefix:
        for key in self.keys[len(self._prefixes) - 1 :]:
            entry, before = self._entries[key], self._prefixes[-1]
            self._prefixes.append(
                _Prefix(
                    before.history.plus(entry.messages),
                    before.characters + entry.characters,
                    before.is_partial or entry.is_partial,
                )
            )
        return self._prefixes[-1]

    def _cut(self, length: int) -> None:
        for key in self.keys[length:]:
            del self._positions[key]
        del self.keys[length:], self._prefixes[length + 1 :]

    def _check_size(self, tokens: int) -> None:
        before, self._latest_input = self._latest_input, tokens
        has_fallen = _SMALLEST_TRUSTED_INPUT <= tokens < before * _SHARP_FALL
        if not has_fallen or self._context().characters <= tokens * _MOST_CHARACTERS_PER_TOKEN:
            return
        roles = [self._entries[key].first_role for key in self.keys]
        self._lose_before(max((at for at, role in enumerate(roles) if role not in ("tool", None)), default=0))
        self._source.note(
            f"The input of a step fell from {before:,} to {tokens:,} tokens, too few for the messages so "
            "far. The log does not say what was kept, so the earlier messages are unknown from there on.",
            "unlogged compaction",
        )

    def _lose_before(self, position: int) -> None:
        prompts = [key for key in self.keys[:position] if self._entries[key].first_role == "system"]
        self.revise(gap := object(), [], is_partial=True)
        self.arrange([*prompts[:1], gap, *self.keys[position:]])
        self.mark_compacted()


def without_input(source: Source, agent: str) -> Transcript:
    """For a call, such as a summariser's, whose reply is logged and whose input is not."""
    return Transcript(source, agent, LogFacts(lacks_history=True))


def reply_body(reply: Json, finish_reason: Any = None) -> Json:
    return wire.reply_body("chat", [reply], as_text(finish_reason) or None)


def unused_name(wanted: str, taken: set[str]) -> str:
    """Two sub-agents of one kind have a context each, so each needs a name of its own."""
    name, number = wanted, 1
    while name in taken:
        name = f"{wanted}-{(number := number + 1)}"
    taken.add(name)
    return name


def _shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next(
        (at for at, (one, other) in pairs if one is not other and one != other), min(len(first), len(second))
    )

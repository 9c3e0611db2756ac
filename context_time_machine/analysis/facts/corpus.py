"""Every distinct text that a session's steps were given, and which step was given which."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from context_time_machine.analysis.contexts.context import Context
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.facts.passages import SegmentedText
from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.carryover import Carryover, carryover
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_text

TOOL_DEFINITION = "tool definition"

# The parameters that reach the model as text.
_SCHEMA_PARAMETERS = ("response_format", "text", "output_format", "output_config")


class FactSource:
    """A message, a tool definition or an output schema. `place` is a role, or says which of the others."""

    def __init__(self, place: str, text: str, name: str | None, message: Message | None = None) -> None:
        self.place = place
        self.name = name
        self.message = message
        self.unescaped = Unescaped(text)

    @cached_property
    def document(self) -> SegmentedText:
        return SegmentedText(self.unescaped.text, self.name, is_talk=self.place in ("user", "assistant"))


class _Step(NamedTuple):
    """What changed since its agent's previous step."""

    turn: Turn
    fixtures: int
    carried: Carryover
    came: dict[int, FactSource]


class Given(NamedTuple):
    """One step's sources. The list is good only until the agent's next step is asked for."""

    turn: Turn
    # The tool definitions and schemas come first, and have no position.
    fixtures: int
    sources: list[FactSource]
    went: list[FactSource]
    # By index, in order.
    came: dict[int, FactSource]

    @property
    def came_last(self) -> bool:
        """Whether all that came follows all that stayed."""
        return not self.came or next(iter(self.came)) == len(self.sources) - len(self.came)

    def position(self, index: int) -> int | None:
        return index - self.fixtures if index >= self.fixtures else None


class Corpus:
    def __init__(self, turns: list[Turn]) -> None:
        self.turns_by_agent: defaultdict[str, list[Turn]] = defaultdict(list)
        # By step: why its texts may not be all that the model saw.
        self.hidden_history: dict[int, str] = {}
        # By step: which of the instructions and the tools its log leaves out.
        self.unlogged_parts: dict[int, str] = {}
        self._is_simulated = False
        self._sources: dict[tuple[str, str, str | None], FactSource] = {}
        self._steps: defaultdict[str, list[_Step]] = defaultdict(list)
        self._latest: dict[str, tuple[SharedList[FactSource], SharedList[Message]]] = {}
        for turn in turns:
            self._add(turn)

    @property
    def sources(self) -> list[FactSource]:
        return list(self._sources.values())

    def has_token(self, token: str) -> bool:
        return any(
            token in source.document.tokens for source in self.sources if token in source.unescaped.text
        )

    @cached_property
    def people(self) -> set[str]:
        """The names of those who speak, or are greeted or introduced."""
        return {word for source in self.sources for name in source.document.people for word in name.split()}

    @property
    def notes(self) -> list[str]:
        """What could not be searched."""
        messages = (source.message for source in self.sources if source.message)
        notes = {
            "Eviction is simulated: what it would remove was not searched.": self._is_simulated,
            **dict.fromkeys(self._notes_on_the_log(), True),
            "Images, audio and files were not searched.": any(message.has_media for message in messages),
        }
        return [note for note, applies in notes.items() if applies]

    def _notes_on_the_log(self) -> Iterator[str]:
        total = sum(map(len, self._steps.values()))
        for parts, count in Counter(self.unlogged_parts.values()).items():
            where = "The" if count == total else f"At {count:,} of the {total:,} steps, the"
            yield f"{where} log lacks {parts}, which could not be searched."

    def source_of(self, item: Message | ToolDefinition) -> FactSource:
        if isinstance(item, ToolDefinition):
            return self._source(TOOL_DEFINITION, item.text, item.name)
        return self._source(item.role.value, item.content, item.utterance.name, item)

    def by_agent(self) -> Iterator[Iterator[Given]]:
        """Each agent's steps, in order."""
        return map(_replayed, self._steps.values())

    def is_always_among(self, sources: set[FactSource]) -> bool:
        """Whether every step was given one of these."""
        for steps in self.by_agent():
            held = 0
            for given in steps:
                held += sum(source in sources for source in given.came.values())
                held -= sum(source in sources for source in given.went)
                if not held:
                    return False
        return True

    def first_place(self, source: FactSource) -> tuple[Turn, int | None]:
        steps = (step for own in self._steps.values() for step in own if source in step.came.values())
        turn, fixtures, _, came = min(steps, key=lambda step: step.turn.turn_number)
        at = next(at for at, arrived in came.items() if arrived is source)
        return turn, at - fixtures if at >= fixtures else None

    def _add(self, turn: Turn) -> None:
        context, agent = turn.context, turn.agent_name
        fixtures, messages = SharedList.of(list(self._fixtures(context))), context.shared_list
        earlier = self._latest.get(agent, (SharedList(), SharedList()))
        self._latest[agent] = fixtures, messages
        carried = carryover(earlier[0], fixtures).followed_by(carryover(earlier[1], messages))
        came = {
            at: fixtures[at] if at < len(fixtures) else self.source_of(messages[at - len(fixtures)])
            for at in carried.came
        }
        self._steps[agent].append(_Step(turn, len(fixtures), carried, came))
        self.turns_by_agent[agent].append(turn)
        if context.has_encrypted_summary:
            self.hidden_history[turn.turn_number] = "an encrypted summary may have kept it"
        elif context.has_unknown_history:
            self.hidden_history[turn.turn_number] = "it may be in history that this record does not show"
        self._is_simulated |= context.simulation is not None
        if context.log and context.log.omits_prompt:
            self.unlogged_parts[turn.turn_number] = _unlogged_parts(context)

    def _fixtures(self, context: Context) -> Iterator[FactSource]:
        yield from map(self.source_of, context.tools)
        for name in _SCHEMA_PARAMETERS:
            if name in context.parameters and "schema" in (text := as_text(context.parameters[name])):
                yield self._source("output schema", text, name)

    def _source(self, place: str, text: str, name: str | None, message: Message | None = None) -> FactSource:
        key = (place, text, name)
        return self._sources.get(key) or self._sources.setdefault(key, FactSource(place, text, name, message))


def _unlogged_parts(context: Context) -> str:
    """The log says only that it leaves out the prompt or the tools. What the context has tells which."""
    if not any(message.role is Role.SYSTEM for message in context.shared_list[:1]):
        return "the system prompt" if context.tools else "the system prompt and the tool definitions"
    return "some of the instructions or tools" if context.tools else "the tool definitions"


def _replayed(steps: list[_Step]) -> Iterator[Given]:
    sources: list[FactSource] = []
    for turn, fixtures, carried, came in steps:
        yield Given(turn, fixtures, sources, carried.update(sources, came.__getitem__), came)

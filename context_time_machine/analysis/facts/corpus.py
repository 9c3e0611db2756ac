"""Every distinct text that a session's steps were given, and which step was given which."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from context_time_machine.analysis.context import Context
from context_time_machine.analysis.facts.passages import Document
from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.messages import Message, ToolDefinition
from context_time_machine.analysis.tally import begins_with
from context_time_machine.analysis.turn import Turn
from context_time_machine.providers.shapes import as_text

TOOL_DEFINITION = "tool definition"

# The parameters that reach the model as text.
_SCHEMA_PARAMETERS = ("response_format", "text", "output_format", "output_config")


class Source:
    """A message, a tool definition or an output schema. `place` is a role, or says which of the others."""

    def __init__(self, place: str, text: str, name: str | None, message: Message | None = None) -> None:
        self.place = place
        self.name = name
        self.message = message
        self.unescaped = Unescaped(text)

    @cached_property
    def document(self) -> Document:
        return Document(self.unescaped.text, self.name, is_talk=self.place in ("user", "assistant"))


@dataclass(slots=True)
class Stretch:
    """Steps of one agent over which its context only grew. Each has the first so many of `sources`."""

    # The tool definitions and schemas come first, and have no position.
    fixtures: int
    sources: list[Source]
    steps: list[tuple[Turn, int]] = field(default_factory=list)

    def arrivals(self) -> Iterator[tuple[Turn, range]]:
        """Each step, with the indexes of the sources that the one before it lacked."""
        seen = 0
        for turn, length in self.steps:
            yield turn, range(seen, length)
            seen = length


class Corpus:
    def __init__(self, turns: list[Turn]) -> None:
        self.stretches: list[Stretch] = []
        self.turns_by_agent: defaultdict[str, list[Turn]] = defaultdict(list)
        # By step: why its texts may not be all that the model saw.
        self.hidden_history: dict[int, str] = {}
        self.omits_prompt = self._is_simulated = False
        self._sources: dict[tuple[str, str, str | None], Source] = {}
        self._by_message: dict[Message, Source] = {}
        self._latest: dict[str, tuple[Stretch, list[Message]]] = {}
        for turn in turns:
            self._add(turn)

    @property
    def sources(self) -> list[Source]:
        return list(self._sources.values())

    @cached_property
    def vocabulary(self) -> set[str]:
        return {token for source in self.sources for tokens in source.document.tokens for token in tokens}

    @cached_property
    def people(self) -> set[str]:
        """The names of those who speak, or are greeted or introduced."""
        return {word for source in self.sources for name in source.document.people for word in name.split()}

    @property
    def notes(self) -> list[str]:
        """What could not be searched."""
        messages = (each.message for each in self.sources if each.message)
        notes = {
            "Eviction is simulated: what it would remove was not searched.": self._is_simulated,
            "The log lacks the system prompt or the tools, so they were not searched.": self.omits_prompt,
            "Images, audio and files were not searched.": any(each.has_media for each in messages),
        }
        return [note for note, applies in notes.items() if applies]

    def source_of(self, item: Message | ToolDefinition) -> Source:
        if isinstance(item, ToolDefinition):
            return self._source(TOOL_DEFINITION, item.text, item.name)
        source = self._source(item.role.value, item.content, item.utterance.name, item)
        return self._by_message.setdefault(item, source)

    def is_always_among(self, sources: set[Source]) -> bool:
        """Whether every step was given one of these."""
        return all(not sources.isdisjoint(each.sources[: each.steps[0][1]]) for each in self.stretches)

    def first_place(self, source: Source) -> tuple[Turn, int | None]:
        stretch = next(each for each in self.stretches if source in each.sources)
        at = stretch.sources.index(source)
        turn = next(turn for turn, length in stretch.steps if at < length)
        return turn, at - stretch.fixtures if at >= stretch.fixtures else None

    def _add(self, turn: Turn) -> None:
        context, agent = turn.context, turn.agent_name
        messages, fixtures = context.messages, list(self._fixtures(context))
        stretch, earlier = self._latest.get(agent, (None, []))
        if (
            stretch is None
            or not begins_with(messages, earlier)
            or stretch.sources[: stretch.fixtures] != fixtures
        ):
            stretch, earlier = Stretch(len(fixtures), fixtures), []
            self.stretches.append(stretch)
        known = self._by_message
        stretch.sources += [known.get(each) or self.source_of(each) for each in messages[len(earlier) :]]
        stretch.steps.append((turn, len(stretch.sources)))
        self._latest[agent] = stretch, messages
        self.turns_by_agent[agent].append(turn)
        if context.has_encrypted_summary:
            self.hidden_history[turn.turn_number] = "an encrypted summary may have kept it"
        elif context.has_unknown_history:
            self.hidden_history[turn.turn_number] = "it may be in history that this record does not show"
        self._is_simulated |= context.simulation is not None
        self.omits_prompt |= bool(context.log and context.log.omits_prompt)

    def _fixtures(self, context: Context) -> Iterator[Source]:
        yield from map(self.source_of, context.tools)
        for name in _SCHEMA_PARAMETERS:
            if name in context.parameters and "schema" in (text := as_text(context.parameters[name])):
                yield self._source("output schema", text, name)

    def _source(self, place: str, text: str, name: str | None, message: Message | None = None) -> Source:
        key = (place, text, name)
        return self._sources.get(key) or self._sources.setdefault(key, Source(place, text, name, message))

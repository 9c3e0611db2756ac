"""Turn the spans of any tracer into runs: one for each trace, with a step for each model call."""

import sys
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.history import History
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import Happening, ImportedRun, ImportedStep, ToolUse
from context_time_machine.importers.spool import LazySequence, SpillDict, Spool, Spooled, grouped
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.messages import ROLES, is_system
from context_time_machine.importers.translation.misreads import miscount_in
from context_time_machine.importers.translation.outcomes import outcome_in
from context_time_machine.importers.translation.traced_calls import Answered, TracedInput, usage_of
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.format.import_provenance import LogFacts

Kind = Literal["model", "tool", "agent", "other"]

_NONE = -1


@dataclass(slots=True, kw_only=True)
class TraceSpan:
    id: str
    parent: str
    trace: str
    name: str
    kind: Kind
    started: float | None
    ended: float | None
    error: str | None = None
    agent: str | None = None
    # For a model call.
    model: Any = None
    asked: TracedInput = field(default_factory=TracedInput)
    answered: Answered = field(default_factory=Answered)
    # For a tool.
    arguments: Any = None
    result: Any = None
    # What an evaluation said of it: a name and a value for each score.
    scores: list[tuple[str, Any]] = field(default_factory=list)


class _Outline(NamedTuple):
    """What places a span in its trace. The span itself stays aside until its step is made."""

    # A span with no id has its position in the file.
    key: str
    parent: str
    trace: str
    kind: Kind
    started: float | None
    agent: str | None
    is_asked: bool
    is_answered: bool
    offset: int


class _Earlier(NamedTuple):
    """An agent's previous step."""

    api: str
    history: History
    facts: LogFacts
    said: list[Json]


def runs_of(
    source: Source,
    spans: Iterable[TraceSpan],
    about: SpillDict[str, Json] | None = None,
    mend: Callable[[TraceSpan], None] = lambda span: None,
) -> Iterator[ImportedRun]:
    """`about` is each trace's own metadata, once all the spans have been read. It may have `scores`.

    By then, too, `mend` can complete a model call from the others in the file.
    """
    scratch = source.scratch
    outlines = Spooled(scratch, (_outline(span, number, scratch) for number, span in enumerate(spans)))
    for positions in grouped(outline.trace for outline in outlines):
        trace = _Trace(LazySequence(outlines.__getitem__, positions), source)
        root = trace.root()
        run = ImportedRun(happenings=[], id=root.trace or None, error=root.error)
        run.happenings = trace.happenings(run.notes, mend)
        run.metadata = {"trace_id": root.trace, "root": root.name} | ((about and about.get(root.trace)) or {})
        if scores := [*run.metadata.get("scores", []), *root.scores]:
            run.metadata["scores"] = [{"name": name, "value": value} for name, value in scores]
            run.outcome = outcome_in(scores)
        run.name = "" if len(positions) == len(outlines) else f"{root.name}-{root.trace[:8]}"
        yield run


def note_miscount(source: Source, counts: Json, span: TraceSpan) -> None:
    """Counts that are only partly understood would give a wrong size and price, so none is used."""
    if problem := miscount_in(counts):
        source.note(f"The model call {span.id!r:.40} {problem}, so its tokens are estimated.", "counts")
        span.answered.usage = None


def _outline(span: TraceSpan, number: int, scratch: Spool) -> _Outline:
    return _Outline(
        key=span.id or f"#{number}",
        parent=span.parent,
        trace=span.trace,
        kind=span.kind,
        started=span.started,
        agent=span.agent,
        is_asked=span.asked.is_known,
        is_answered=bool(span.answered.items),
        offset=scratch.put(span),
    )


class _Trace:
    """A span is known by its index, and one that was logged twice by its later form."""

    def __init__(self, logged: Sequence[_Outline], source: Source) -> None:
        self._source, self._scratch = source, source.scratch
        self._spans = LazySequence(
            logged.__getitem__, array("q", (same[-1] for same in grouped(span.key for span in logged)))
        )
        self._kinds: list[str] = []
        self._labels: list[str] = []
        self._is_asked = bytearray()
        indexes: SpillDict[str, int] = SpillDict()
        starts, latest = array("d"), 0.0
        for index, span in enumerate(self._spans):
            indexes[span.key] = index
            starts.append(latest := span.started or latest)
            self._kinds.append(sys.intern(span.kind))
            self._labels.append(sys.intern(span.agent or ""))
            self._is_asked.append(span.is_asked)
        parents = (indexes.get(span.parent) for span in self._spans)
        self._parents = array("q", (_NONE if parent is None else parent for parent in parents))
        self._order = array("q", sorted(range(len(starts)), key=starts.__getitem__))
        # The span whose input stands for each one's, and whose output.
        self._asked_in, self._answered_in = array("q", range(len(starts))), array("q", range(len(starts)))
        self._agents: SpillDict[tuple[str, int], str] = SpillDict()
        self._uses: Counter[str] = Counter()

    def root(self) -> TraceSpan:
        return self._span(
            next((span for span in self._order if self._parents[span] == _NONE), self._order[0])
        )

    def happenings(self, notes: list[str], mend: Callable[[TraceSpan], None]) -> Iterator[Happening]:
        is_call = self._model_calls()
        shown = array("q", (span for span in self._order if is_call[span] or self._kinds[span] == "tool"))
        agents = [self._agent(span) for span in shown]
        # One name tells nothing apart, and would hide side calls from inference.
        is_one_name = len({agent for span, agent in zip(shown, agents, strict=True) if is_call[span]}) == 1
        earlier: SpillDict[str | None, int] = SpillDict()
        untimed = unknown = 0
        for index, named in zip(shown, agents, strict=True):
            span, agent = self._filled(index), None if is_one_name else named
            if span.kind == "tool":
                yield _tool_use(span, agent)
                continue
            mend(span)
            previous = None if (offset := earlier.get(agent)) is None else self._scratch.get(offset)
            step, said = _step(span, agent, previous, self._source.histories.empty)
            self._note_doubts(span)
            earlier[agent] = self._scratch.put(_Earlier(step.api, step.history, step.facts, said))
            untimed += step.started is None
            unknown += step.facts.lacks_history
            yield step
        if untimed:
            notes.append("A call with no start time is placed after the span before it in the file.")
        if unknown:
            notes.append(f"The trace lacks some or all of the messages of {unknown:,} of its model calls.")
        if others := len(self._order) - len(shown):
            notes.append(f"Spans with no model call or tool of their own are left out: {others:,}.")

    def _note_doubts(self, span: TraceSpan) -> None:
        place = f"the model call {span.id or span.name!r:.40}"
        for part, problem in (("input", span.asked.problem), ("output", span.answered.problem)):
            if problem:
                self._source.note(f"The {part} of {place} {problem}. It is shown as it was logged.", part)
        roles = (item["role"] for item in span.asked.items if item.get("role", "user") not in ROLES)
        if role := next(roles, None):
            self._source.note(f"The role {role!r:.40} in {place} is read as the user's.", "role")

    def _span(self, index: int) -> TraceSpan:
        span: TraceSpan = self._scratch.get(self._spans[index].offset)
        return span

    def _filled(self, index: int) -> TraceSpan:
        span = self._span(index)
        if self._asked_in[index] != index:
            own_usage = span.answered.usage
            span.asked = self._span(self._asked_in[index]).asked
            span.answered = self._span(self._answered_in[index]).answered
            span.answered.usage = own_usage or span.answered.usage
        return span

    def _above(self, index: int) -> Iterator[int]:
        seen = {index, _NONE}
        while (index := self._parents[index]) not in seen:
            seen.add(index)
            yield index

    def _model_calls(self) -> bytearray:
        """A framework and the SDK under it may each trace the same call. The one nearest the wire counts."""
        is_call = bytearray(kind == "model" for kind in self._kinds)
        for index in (span for span in self._order if self._kinds[span] == "model"):
            for outer in self._above(index):
                if self._kinds[outer] == "tool":
                    break
                is_call[outer] = False
                if self._kinds[outer] == "model" and self._is_asked[outer] and not self._is_asked[index]:
                    self._is_asked[index], self._asked_in[index] = True, self._asked_in[outer]
                    if not self._spans[index].is_answered:
                        self._answered_in[index] = self._answered_in[outer]
        return is_call

    def _agent(self, index: int) -> str | None:
        """Each time that a tool starts an agent, it is another one."""
        upwards = chain([index], self._above(index))
        name = next(filter(None, map(self._labels.__getitem__, upwards)), None)
        if name is None:
            return None
        key = (name, next((upward for upward in upwards if self._kinds[upward] == "tool"), _NONE))
        if key not in self._agents:
            self._uses[name] += 1
            self._agents[key] = name if self._uses[name] == 1 else f"{name}-{self._uses[name]}"
        return self._agents[key]


def _tool_use(span: TraceSpan, agent: str | None) -> ToolUse:
    return ToolUse(
        name=span.name,
        arguments=embedded(span.arguments),
        result=span.result,
        error=span.error,
        agent=agent,
        started=span.started,
        ended=span.ended,
    )


def _step(
    span: TraceSpan, agent: str | None, previous: _Earlier | None, empty: History
) -> tuple[ImportedStep, list[Json]]:
    """The step, and its reply as messages."""
    asked, answered = span.asked, span.answered
    own_api = wire.api_of_body(answered.body)
    api = wire.api_of([*asked.items, *answered.items], own_api or "chat")
    items, said = ([wire.fitted(api, item) for item in side.items] for side in (asked, answered))
    model = span.model or asked.given.get("model") or as_dict(answered.body).get("model")
    # A Responses reply repeats these two parts of its request.
    echoed = {name: as_dict(answered.body).get(name) for name in ("tools", "instructions")}
    given = echoed | {name: value for name, value in asked.given.items() if value is not None}
    said_already = [flatten(item.get("content")) for item in items if is_system(item)]
    given = {
        name: value
        for name, value in given.items()
        if name not in ("system", "instructions") or flatten(value) not in said_already
    }
    parameters, opening = wire.request_parts(api, given, model)
    step = ImportedStep(
        api=api,
        history=empty.plus([*opening, *items]),
        parameters=parameters,
        reply=answered.body if own_api == api else wire.reply_body(api, said, answered.finish_reason),
        usage=usage_of(answered, model),
        error=span.error,
        agent=agent,
        started=span.started,
        ended=span.ended,
        # A call that only log records tell of is `SPAN/NUMBER`.
        id=span.id.removesuffix("/1") or None,
        facts=LogFacts(is_rebuilt=asked.is_rebuilt, lacks_history=not asked.is_known),
    )
    is_silent, has_ended = not said and own_api is None, bool(span.ended is not None or answered.usage)
    if is_silent and not has_ended:
        step.reply = None
    if previous and _only_answers(previous, step, items):
        step.history = previous.history.plus([*previous.said, *items])
        lacks_history = previous.facts.lacks_history or step.facts.lacks_history
        step.facts = LogFacts(is_rebuilt=True, omits_prompt=True, lacks_history=lacks_history)
    elif not parameters.get("tools") and any(
        entry.calls for entry in FAMILIES[api].editor.entries([*items, *said])
    ):
        step.facts = replace(step.facts, omits_prompt=True)
    step.facts = replace(step.facts, lacks_reply=is_silent and has_ended and not span.error)
    return step, said


def _only_answers(previous: _Earlier, step: ImportedStep, items: list[Json]) -> bool:
    """With its history on the server, a call logs nothing but the results that it adds."""
    if previous.api != step.api or step.error or FAMILIES[step.api].server_state.link(step.parameters):
        return False
    dialect = FAMILIES[step.api].editor
    asked = {call.id for entry in dialect.entries(previous.said) for call in entry.calls}
    return any(entry.answers in asked for entry in dialect.entries(items[:1]))

"""Turn the spans of any tracer into runs: one for each trace, with a step for each model call."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from context_time_machine.analysis.importers import wire
from context_time_machine.analysis.importers.messages import is_system
from context_time_machine.analysis.importers.run import EMPTY, Happening, Run, Step, ToolUse
from context_time_machine.analysis.importers.source import Source, embedded
from context_time_machine.analysis.importers.traced_calls import Answered, Asked
from context_time_machine.analysis.log_facts import LogFacts
from context_time_machine.providers.content import flatten
from context_time_machine.providers.editing import DIALECTS
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.jsonio import Json

Kind = Literal["model", "tool", "agent", "other"]


@dataclass(slots=True, kw_only=True, eq=False)
class Span:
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
    asked: Asked = field(default_factory=Asked)
    answered: Answered = field(default_factory=Answered)
    # For a tool.
    arguments: Any = None
    result: Any = None


def runs_of(source: Source, spans: list[Span], about: dict[str, Json] | None = None) -> Iterator[Run]:
    """`about` is each trace's own metadata."""
    traces: defaultdict[str, dict[str, Span]] = defaultdict(dict)
    for number, span in enumerate(spans):
        traces[span.trace][span.id or f"#{number}"] = span
    for id, by_id in traces.items():
        trace = _Trace(by_id)
        root = next((span for span in trace.spans if span.parent not in by_id), trace.spans[0])
        run = Run(happenings=list(trace.happenings()), id=id or None, error=root.error)
        run.metadata = {"trace_id": id, "root": root.name} | (about or {}).get(id, {})
        run.name = "" if len(traces) == 1 else f"{root.name}-{id[:8]}"
        if any(step.started is None for step in run.steps):
            run.notes.append("A call with no start time is placed after the span before it in the file.")
        if unknown := sum(step.facts.lacks_history for step in run.steps):
            run.notes.append(
                f"The trace lacks some or all of the messages of {unknown:,} of its model calls."
            )
        if others := len(trace.spans) - len(run.happenings):
            run.notes.append(f"Spans with no model call or tool of their own are left out: {others:,}.")
        yield run


class _Trace:
    def __init__(self, by_id: dict[str, Span]) -> None:
        self._by_id = by_id
        order: dict[Span, float] = {}
        latest = 0.0
        for span in by_id.values():
            order[span] = latest = span.started or latest
        self.spans = sorted(order, key=order.__getitem__)
        self._agents: dict[tuple[str, Span | None], str] = {}
        self._uses: Counter[str] = Counter()

    def happenings(self) -> Iterator[Happening]:
        calls = self._model_calls()
        agents = {span: self._agent(span) for span in self.spans if span in calls or span.kind == "tool"}
        if len({agents[span] for span in calls}) == 1:
            # One name tells nothing apart, and would hide side calls from inference.
            agents = dict.fromkeys(agents)
        previous: dict[str | None, tuple[Step, list[Json]]] = {}
        for span, agent in agents.items():
            if span.kind == "tool":
                yield _tool_use(span, agent)
            else:
                previous[agent] = _step(span, agent, previous.get(agent))
                yield previous[agent][0]

    def _above(self, span: Span) -> Iterator[Span]:
        seen = {span}
        while (parent := self._by_id.get(span.parent)) and parent not in seen:
            seen.add(span := parent)
            yield span

    def _model_calls(self) -> set[Span]:
        """A framework and the SDK under it may each trace the same call. The one nearest the wire counts."""
        calls = {span for span in self.spans if span.kind == "model"}
        for span in [each for each in self.spans if each in calls]:
            wrappers = []
            for outer in self._above(span):
                if outer.kind == "tool":
                    break
                wrappers += [outer] if outer.kind == "model" else []
            if not span.asked.is_known and (fuller := next((w for w in wrappers if w.asked.is_known), None)):
                span.asked = fuller.asked
                span.answered = span.answered if span.answered.items else fuller.answered
            calls -= set(wrappers)
        return calls

    def _agent(self, span: Span) -> str | None:
        """Each time that a tool starts an agent, it is another one."""
        chain = [span, *self._above(span)]
        start = next((n for n, each in enumerate(chain) if each.agent), None)
        if start is None:
            return None
        name = chain[start].agent or ""
        key = (name, next((each for each in chain[start + 1 :] if each.kind == "tool"), None))
        if key not in self._agents:
            self._uses[name] += 1
            self._agents[key] = name if self._uses[name] == 1 else f"{name}-{self._uses[name]}"
        return self._agents[key]


def _tool_use(span: Span, agent: str | None) -> ToolUse:
    return ToolUse(
        name=span.name,
        arguments=embedded(span.arguments),
        result=span.result,
        error=span.error,
        agent=agent,
        started=span.started,
        ended=span.ended,
    )


def _step(span: Span, agent: str | None, previous: tuple[Step, list[Json]] | None) -> tuple[Step, list[Json]]:
    """The step, and its reply as messages."""
    asked, answered = span.asked, span.answered
    own_api = wire.api_of_body(answered.body)
    api = wire.api_of([*asked.items, *answered.items], own_api or "chat")
    items, said = ([wire.fitted(api, item) for item in each.items] for each in (asked, answered))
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
    step = Step(
        api=api,
        history=EMPTY.plus([*opening, *items]),
        parameters=parameters,
        reply=answered.body if own_api == api else wire.reply_body(api, said, answered.finish_reason),
        usage=answered.usage,
        error=span.error,
        agent=agent,
        started=span.started,
        ended=span.ended,
        facts=LogFacts(lacks_history=not asked.is_known),
    )
    if not said and own_api is None and span.ended is None:
        step.reply = None
    if previous and _only_answers(previous, step, items):
        step.history = previous[0].history.plus([*previous[1], *items])
        step.facts = replace(previous[0].facts, is_rebuilt=True, omits_prompt=True)
    elif not parameters.get("tools") and any(entry.calls for entry in DIALECTS[api].entries([*items, *said])):
        step.facts = replace(step.facts, omits_prompt=True)
    return step, said


def _only_answers(previous: tuple[Step, list[Json]], step: Step, items: list[Json]) -> bool:
    """With its history on the server, a call logs nothing but the results that it adds."""
    if (
        previous[0].api != step.api
        or step.error
        or (step.api == "responses" and "previous_response_id" in step.parameters)
    ):
        return False
    dialect = DIALECTS[step.api]
    asked = {call.id for entry in dialect.entries(previous[1]) for call in entry.calls}
    return any(entry.answers in asked for entry in dialect.entries(items[:1]))

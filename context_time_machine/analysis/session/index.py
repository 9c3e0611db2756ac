"""What is worked out about a record as a whole, once, and only when something needs it."""

from functools import cached_property
from weakref import WeakValueDictionary

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.context_reader import ContextReader
from context_time_machine.analysis.session.tool_runs import ToolRun
from context_time_machine.history.agents import infer_agents
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.reader import Record


class RecordIndex:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.contexts = ContextReader(record)
        self.event_steps = record.numbers.steps
        self._tool_runs: WeakValueDictionary[int, ToolRun] = WeakValueDictionary()

    def label(self, step: int) -> str | None:
        """The agent's name in the record, from `tm.agent` or a framework."""
        return self.record.numbers.agents[step]

    def named_agent(self, step: int) -> str | None:
        """A framework's name does not settle it, since its agent's side calls have that name too."""
        label = self.label(step)
        return None if label and self.record.request_event(step).agent_from else label

    @cached_property
    def inferred_agents(self) -> dict[int, str]:
        return self.agents_inferred_from(0)

    def agents_inferred_from(self, first: int) -> dict[int, str]:
        """The steps before `first` are not read, so the names only tell these steps' agents apart."""
        by_label: dict[str | None, list[int]] = {}
        for step in sorted(self.record.attempts):
            if step >= first and self.named_agent(step) is None:
                by_label.setdefault(self.label(step), []).append(step)
        taken = set(filter(None, map(self.label, self.record.attempts)))
        names: dict[int, str] = {}
        for label, steps in by_label.items():
            contexts = ((step, self.contexts.context(step)) for step in steps)
            logged = ((step, context.shared_list) for step, context in contexts if not context.is_unlogged)
            inferred = infer_agents(logged, self._reply, taken, label)
            # Nothing shows that a step with no logged input is another agent's than the step before.
            name = inferred[min(inferred)] if inferred else label or MAIN
            for step in steps:
                name = names[step] = inferred.get(step, name)
        return names

    def _reply(self, step: int) -> list[Message]:
        return self.contexts.reply(step, self.contexts.context(step).counter)

    @cached_property
    def latest_counted_steps(self) -> dict[int, int | None]:
        """For each step, the latest one before it of the same named agent whose usage was reported."""
        latest: dict[str | None, int] = {}
        found = {}
        for step, agent in sorted(self.record.numbers.agents.items()):
            found[step] = latest.get(agent)
            if step in self.record.reported_tokens:
                latest[agent] = step
        return found

    def tool_run(self, call: int) -> ToolRun:
        """A protocol call has one too, though it is not among the agent's own."""
        return self._tool_runs.get(call) or self._tool_runs.setdefault(
            call, ToolRun(self.record, self.record.tool_run(call))
        )

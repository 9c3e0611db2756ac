"""What is worked out about a record as a whole, once, and only when something needs it."""

from functools import cached_property

from context_time_machine.analysis.agents import infer_agents
from context_time_machine.analysis.context_reader import ContextReader
from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.tool_runs import ToolRun, steps_of_events
from context_time_machine.records.reader import Record


class _ToolRuns(dict[int, ToolRun]):
    """Holds the agent's own. A protocol call is not among them, but its events can look it up."""

    def __init__(self, runs: dict[int, ToolRun], protocol: set[int]) -> None:
        super().__init__((number, run) for number, run in runs.items() if number not in protocol)
        self._all = runs

    def __missing__(self, number: int) -> ToolRun:
        return self._all[number]


class RecordIndex:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.contexts = ContextReader(record)

    def label(self, step: int) -> str | None:
        """The agent's name in the record, from `tm.agent` or a framework."""
        return self.record.attempts[step][0].start.fields.get("agent")

    def named_agent(self, step: int) -> str | None:
        """A framework's name does not settle it, since its agent's side calls have that name too."""
        return None if "agent_from" in self.record.attempts[step][0].start.fields else self.label(step)

    @cached_property
    def inferred_agents(self) -> dict[int, str]:
        by_label: dict[str | None, list[int]] = {}
        for step in sorted(self.record.attempts):
            if self.named_agent(step) is None:
                by_label.setdefault(self.label(step), []).append(step)
        taken = set(filter(None, map(self.label, self.record.attempts)))
        names: dict[int, str] = {}
        for label, steps in by_label.items():
            contexts = ((step, self.contexts.context(step).messages) for step in steps)
            names |= infer_agents(contexts, self._reply, taken, label)
        return names

    def _reply(self, step: int) -> list[Message]:
        return self.contexts.reply(step, self.contexts.context(step).counter)

    @cached_property
    def latest_counted_steps(self) -> dict[int, int | None]:
        """For each step, the latest one before it of the same named agent whose usage was reported."""
        latest: dict[str | None, int] = {}
        found = {}
        for step, calls in sorted(self.record.attempts.items()):
            found[step] = latest.get(self.label(step))
            if (end := calls[-1].end) and "usage" in end.fields:
                latest[self.label(step)] = step
        return found

    @cached_property
    def event_steps(self) -> list[int | None]:
        return steps_of_events(self.record.events)

    @cached_property
    def tool_runs(self) -> dict[int, ToolRun]:
        """By call number."""
        calls = self.record.calls
        runs = {
            number: ToolRun(self.record, call, self.event_steps[call.start.number - 1])
            for number, call in calls.items()
            if call.start.type == "tool_start"
        }
        return _ToolRuns(runs, {number for number in runs if "protocol" in calls[number].start.fields})

    @cached_property
    def tool_runs_by_step(self) -> dict[int | None, list[ToolRun]]:
        by_step: dict[int | None, list[ToolRun]] = {}
        for run in self.tool_runs.values():
            by_step.setdefault(run.step, []).append(run)
        return by_step

"""What is worked out about a record as a whole, once, and only when something needs it."""

from functools import cached_property

from context_time_machine.analysis.agents import infer_agents
from context_time_machine.analysis.context_reader import ContextReader
from context_time_machine.analysis.tool_runs import ToolRun, steps_of_events
from context_time_machine.records.reader import Record


class RecordIndex:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.contexts = ContextReader(record)

    def named_agent(self, step: int) -> str | None:
        return self.record.attempts[step][0].start.fields.get("agent")

    @cached_property
    def inferred_agents(self) -> dict[int, str]:
        unnamed = [step for step in sorted(self.record.attempts) if self.named_agent(step) is None]
        contexts = ((step, self.contexts.context(step).messages) for step in unnamed)
        taken = set(filter(None, map(self.named_agent, self.record.attempts)))
        return infer_agents(
            contexts, lambda step: self.contexts.reply(step, self.contexts.context(step).counter), taken
        )

    @cached_property
    def latest_counted_steps(self) -> dict[int, int | None]:
        """For each step, the latest one before it of the same named agent whose usage was reported."""
        latest: dict[str | None, int] = {}
        found = {}
        for step, calls in sorted(self.record.attempts.items()):
            found[step] = latest.get(self.named_agent(step))
            if (end := calls[-1].end) and "usage" in end.fields:
                latest[self.named_agent(step)] = step
        return found

    @cached_property
    def event_steps(self) -> list[int | None]:
        return steps_of_events(self.record.events)

    @cached_property
    def tool_runs(self) -> dict[int, ToolRun]:
        """By call number."""
        return {
            number: ToolRun(self.record, call, self.event_steps[call.start.number - 1])
            for number, call in self.record.calls.items()
            if call.start.type == "tool_start"
        }

    @cached_property
    def tool_runs_by_step(self) -> dict[int | None, list[ToolRun]]:
        by_step: dict[int | None, list[ToolRun]] = {}
        for run in self.tool_runs.values():
            by_step.setdefault(run.step, []).append(run)
        return by_step

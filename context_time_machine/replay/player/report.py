"""The verdict on a rerun."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import first_lines, plural, step_ranges
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.containment.denials import describe_blocked
from context_time_machine.replay.findings import (
    BlockedEffect,
    ChangedResult,
    Findings,
    Mismatch,
    ServedChild,
    problem,
)
from context_time_machine.replay.player.incomplete_records import describe_lost_events, missed_calls_of
from context_time_machine.replay.player.recorded_calls import RecordedCalls, steps_of, tools_among


@dataclass(frozen=True, kw_only=True)
class RerunReport:
    id: str
    matched: bool
    # Served to the agent. `skipped_steps` are in a tool that could not be entered, and so were not checked.
    steps: int
    tools: int
    skipped_steps: list[int]
    mismatches: list[Mismatch]
    unused_steps: list[int]
    unused_tools: list[str]
    unused_requests: list[str]
    ignored: list[Json]
    changed: list[ChangedResult]
    unverified_masks: int
    uncompared: list[str]
    # The records of child processes that were served or left unused.
    children: list[ServedChild]
    # The kinds of model call that recorded tools made, and the record lacks.
    missed_in_tools: list[str]
    # The effects outside the workspace that were kept from happening.
    blocked: list[BlockedEffect]
    notes: list[str]
    exit_code: int | None = None

    def to_dict(self) -> Json:
        return asdict(self)

    def __str__(self) -> str:
        verdict = "matched" if self.matched else "did not match"
        served = f"{plural(self.steps, 'step')} and {plural(self.tools, 'tool call')} came from the record"
        return "\n".join([f"The rerun of {self.id} {verdict}: {served}.", *self._details()])

    def _details(self) -> Iterator[str]:
        yield from first_lines([mismatch["message"] for mismatch in self.mismatches], 3)
        if self.unused_steps:
            yield f"Unused: {step_ranges(self.unused_steps)}."
        if self.skipped_steps:
            yield describe_unchecked(step_ranges(self.skipped_steps))
        if unused := self.unused_tools + self.unused_requests:
            yield f"Unused: {', '.join(first_lines(unused, 3))}."
        yield from self._about_children()
        yield from describe_ignored(self.ignored)
        yield from describe_changed(self.changed)
        yield from describe_blocked(self.blocked)
        yield from self.notes
        if self.missed_in_tools:
            listed = "; ".join(self.missed_in_tools)
            yield f"The record missed some model calls inside its tools, which were not compared: {listed}."
        if self.uncompared:
            listed = ", ".join(first_lines(self.uncompared, 3))
            yield f"Not compared in full, since the record could not keep all of it: {listed}."
        if self.unverified_masks:
            yield (
                f"{plural(self.unverified_masks, 'masked value')} could not be checked: "
                "the record was made under another user's key."
            )

    def _about_children(self) -> Iterator[str]:
        steps = sum(child["steps"] for child in self.children)
        tools = sum(child["tools"] for child in self.children)
        if steps or tools:
            yield f"Child processes were served {plural(steps, 'step')} and {plural(tools, 'tool call')}."
        unused = [
            (child["id"], first_lines(child["unused"], 3)) for child in self.children if child["unused"]
        ]
        yield from first_lines(
            [f"Unused in the child {id}: {', '.join(labels)}." for id, labels in unused], 3
        )


def report_on(
    record: Record, findings: Findings, exit_code: int | None = None, excused: Iterable[int] = ()
) -> RerunReport:
    """`excused` are the numbers of calls that do not count as unused."""
    used, skipped = set(findings.used), set(findings.skipped)
    every, accounted = RecordedCalls(record).all(), {*used, *skipped, *excused}
    calls = [call for call in every if not call.is_protocol]
    served = [call for call in calls if call.number in used]
    unused = [call for call in calls if call.number not in accounted]
    # A step's last attempt has the answer that the run went on with.
    last_attempts = {call.step: call for call in calls if call.step}
    unused_steps = steps_of(call for call in last_attempts.values() if call.number not in accounted)
    skipped_steps = steps_of(call for call in calls if call.number in skipped)
    # The function may have a new name. Whatever took its place has been checked by the next request.
    last_step = max((call.start_at for call in served if call.step), default=0)
    replaced = [call for call in unused if call.is_plain and call.end_at < last_step]
    unused_tools = [call.label for call in unused if call.is_tool and call not in replaced]
    # None of these fails a rerun.
    spare = [call for call in unused if not call.is_tool and not call.step] + replaced
    spare += [
        call
        for call in tools_among(every)
        if call.is_effect and call.has_result and call.number not in accounted
    ]
    unused_in_children = any(child["unused"] for child in findings.children)
    missed, mismatches = missed_calls_of(record), list(findings.mismatches)
    if missed.outside_tools and not any(mismatch["kind"] == "unsupported" for mismatch in mismatches):
        listed = "; ".join(missed.outside_tools)
        text = f"The record missed some model calls, so no rerun can match it: {listed}."
        mismatches.append(problem("unsupported", text))
    # First, since they are the likely cause of any others.
    mismatches[:0] = [problem("damaged", text) for text in describe_lost_events(record)]
    return RerunReport(
        id=record.metadata.id,
        matched=not (mismatches or unused_steps or skipped_steps or unused_tools or unused_in_children),
        steps=len(steps_of(served)),
        tools=sum(call.is_tool for call in served),
        skipped_steps=skipped_steps,
        mismatches=mismatches,
        unused_steps=unused_steps,
        unused_tools=unused_tools,
        unused_requests=[call.label for call in spare],
        ignored=group_ignored(findings),
        changed=list(findings.changed),
        unverified_masks=len({mask for masks in findings.unverified_masks for mask in masks}),
        uncompared=list(findings.uncompared),
        children=list(findings.children),
        missed_in_tools=missed.in_tools,
        blocked=list(findings.blocked),
        notes=list(findings.notes),
        exit_code=exit_code,
    )


def describe_unchecked(steps: str) -> str:
    return (
        f"Not checked: {steps}, in a tool that a rerun cannot enter, such as an MCP server's. "
        "--live-tools runs the tool for real, and checks its steps."
    )


def group_ignored(findings: Findings) -> list[Json]:
    """Once each, though every later request repeats it."""
    groups: dict[tuple[str, str, str], Json] = {}
    for found in findings.ignored:
        first: Json = {name: found[name] for name in ("rule", "path", "recorded", "actual")} | {"steps": []}
        steps = groups.setdefault((found["rule"], found["recorded"], found["actual"]), first)["steps"]
        if found["step"] and found["step"] not in steps[-1:]:
            steps.append(found["step"])
    return list(groups.values())


def describe_ignored(ignored: list[Json]) -> list[str]:
    return first_lines(
        [
            f"Ignored {group['recorded']} → {group['actual']} at {group['path']}"
            f"{' in ' + step_ranges(group['steps']) if group['steps'] else ''}, by the rule {group['rule']}"
            for group in ignored
        ]
    )


def describe_changed(changed: list[ChangedResult]) -> list[str]:
    return first_lines(
        [
            f"Changed: the tool {change['tool']}"
            f"{' after step ' + str(change['step']) if change['step'] else ''} "
            f"gave {change['actual']} at {change['path']}, where the record has {change['recorded']}"
            for change in changed
        ]
    )

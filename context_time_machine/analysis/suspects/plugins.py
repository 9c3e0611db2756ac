"""Detectors from other packages. A fault in one becomes a note, and never reaches the suspects."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from itertools import islice

from context_time_machine.analysis.suspects.findings import Evidence, Finding, Repair
from context_time_machine.analysis.suspects.run_view import RunView
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.history.edits import Edit

ENTRY_POINTS = "context_time_machine.detectors"

# A generator that never ends must not fill the memory.
_MOST_FINDINGS = 100_000


def plugin_findings(run: RunView, note: Callable[[str], None]) -> Iterator[Finding]:
    for point in _installed(tuple(sys.path)):
        try:
            found = list(islice(_call(point, run), _MOST_FINDINGS + 1))
            if len(found) > _MOST_FINDINGS:
                raise ValueError(f"it gave more than {_MOST_FINDINGS:,} findings")
        except (Exception, SystemExit) as error:
            note(f"The {point.name} detector is broken, and was passed over: {squeeze(repr(error), 200)}.")
            continue
        problems = []
        for finding in found:
            try:
                yield checked(finding, run)
            except BadInput as error:
                problems.append(squeeze(str(error), 200))
        if problems:
            count = plural(len(problems), "finding")
            note(f"The {point.name} detector gave {count} that could not be used: {problems[0]}.")


@lru_cache(1)
def _installed(_path: tuple[str, ...]) -> list[EntryPoint]:
    """Looking takes longer than reading a short run, so it is done again only if the path changes."""
    return sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name)


def _call(point: EntryPoint, run: RunView) -> Iterator[object]:
    found = point.load()(run)
    return iter(() if found is None else [found] if isinstance(found, Finding) else found)


def checked(finding: object, run: RunView) -> Finding:
    """Raises `BadInput` unless the finding is well formed, and the record bears out its steps and quotes."""
    if not isinstance(finding, Finding):
        raise BadInput(f"a {type(finding).__name__} is not a Finding")
    _check_step(finding.step, run)
    if not (_is_text(finding.kind) and _is_text(finding.summary)):
        raise BadInput("a finding needs a kind and a summary, as text")
    if not isinstance(finding.tool, str | None):
        raise BadInput("a finding's tool must be a name")
    if not isinstance(finding.weight, int | float) or not 0 <= finding.weight <= 1:
        raise BadInput(f"a weight must be from 0 to 1, not {finding.weight!r}")
    if not (finding.evidence and _is_list_of(Evidence, finding.evidence)):
        raise BadInput("a finding needs a list of at least one Evidence")
    for evidence in finding.evidence:
        _check_step(evidence.step, run)
        if not (_is_text(evidence.source) and _is_text(evidence.quote)) or evidence.record is not None:
            raise BadInput("evidence needs a source and a quote, as text, from the run itself")
        if not any(evidence.quote in text for text in _texts_at(evidence.step, run)):
            raise BadInput(f"step {evidence.step} does not hold the quote {squeeze(evidence.quote, 60)!r}")
    if not _is_list_of(Repair, finding.repairs):
        raise BadInput("repairs must be a list of Repair")
    for repair in finding.repairs:
        _check_step(repair.step, run)
        if not (_is_text(repair.description) and repair.edits and _is_list_of(Edit, repair.edits)):
            raise BadInput("a repair needs a description and a list of edits")
    return replace(finding, evidence=tuple(finding.evidence), repairs=tuple(finding.repairs))


def _check_step(step: object, run: RunView) -> None:
    if not isinstance(step, int) or isinstance(step, bool):
        raise BadInput(f"a step is a whole number, not {step!r}")
    run.step(step)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_list_of(kind: type, values: object) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(value, kind) for value in values)


def _texts_at(number: int, run: RunView) -> Iterator[str]:
    """The likeliest first, so that the history is seldom read."""
    step = run.step(number)
    yield step.text
    yield from (message.content for message in (*step.reply, *step.new_messages.values()))
    for action in step.actions:
        yield from (f"{action.name}({action.text})", action.result.text if action.result else "")
    yield from filter(None, (step.turn.error, step.turn.finish_reason))
    yield from (tool.text for tool in step.turn.tools)
    yield from (message.content for message in step.turn.context.shared_list)

"""The built-in detectors. Each is a function in a module here, and a line below."""

from collections.abc import Callable, Iterable

from context_time_machine.analysis.suspects.detectors import (
    cut_off,
    duplicated_history,
    errors,
    handoffs,
    loops,
    lost_context,
    orphans,
    partial_results,
    reasoning,
    repeated_work,
    statements,
    unfounded_values,
    writes,
)
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.run_view import RunView

Detector = Callable[[RunView], Iterable[Finding]]

BUILT_IN: tuple[Detector, ...] = (
    cut_off.cut_off_replies,
    cut_off.server_truncation,
    duplicated_history.duplicated_history,
    handoffs.handoffs,
    lost_context.lost_context,
    orphans.orphans,
    repeated_work.repeated_work,
    errors.tool_errors,
    errors.reported_errors,
    loops.loops,
    loops.repeated_words,
    partial_results.partial_results,
    reasoning.own_knowledge,
    reasoning.first_conclusion,
    reasoning.programs,
    unfounded_values.unfounded_arguments,
    unfounded_values.unfounded_claims,
    statements.admissions,
    statements.bare_claims,
    statements.untested_claims,
    statements.corrections,
    writes.state_changes,
    writes.unasked_removals,
    writes.proposals,
)

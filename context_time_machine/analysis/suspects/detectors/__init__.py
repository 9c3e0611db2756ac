"""The built-in detectors. Each is a function in a module here, and a line below."""

from collections.abc import Callable, Iterable

from context_time_machine.analysis.suspects.detectors import (
    cut_off,
    duplicated_history,
    handoffs,
    lost_context,
    orphans,
    repeated_work,
)
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.run_view import RunView

Detector = Callable[[RunView], Iterable[Finding]]

BUILT_IN: dict[str, Detector] = {
    "cut_off_replies": cut_off.cut_off_replies,
    "server_truncation": cut_off.server_truncation,
    "duplicated_history": duplicated_history.duplicated_history,
    "handoffs": handoffs.handoffs,
    "lost_context": lost_context.lost_context,
    "orphans": orphans.orphans,
    "repeated_work": repeated_work.repeated_work,
}

"""The built-in detectors. Each is a function in a module here, and a line below."""

from collections.abc import Callable, Iterable

from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.run_view import RunView

Detector = Callable[[RunView], Iterable[Finding]]

BUILT_IN: dict[str, Detector] = {}

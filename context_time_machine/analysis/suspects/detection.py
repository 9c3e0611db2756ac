"""Run the built-in detectors, and then the user's."""

from dataclasses import replace
from typing import NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.detectors import BUILT_IN
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.phrases import is_foreign
from context_time_machine.analysis.suspects.plugins import plugin_findings
from context_time_machine.analysis.suspects.ranking import MOST_FROM_ONE_RUN
from context_time_machine.analysis.suspects.run_view import RunView

_NOT_ENGLISH = (
    "The run does not seem to be in English, so instructions and claims in it may have been missed."
)


class Detection(NamedTuple):
    findings: list[Finding]
    # What limited the search, such as a fault in one of the user's detectors, in whole sentences.
    notes: list[str]


def detect(session: Session) -> Detection:
    run = RunView(session)
    findings = [finding for detector in BUILT_IN for finding in detector(run)]
    notes = [_NOT_ENGLISH] if is_foreign(run.request) else []
    findings += plugin_findings(run, notes.append)
    capped = [replace(found, weight=min(found.weight, MOST_FROM_ONE_RUN)) for found in findings]
    return Detection(capped, notes)

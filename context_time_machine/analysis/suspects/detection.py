"""Run the built-in detectors, and then the user's."""

from dataclasses import replace
from typing import NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.detectors import BUILT_IN
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.plugins import plugin_findings
from context_time_machine.analysis.suspects.ranking import MOST_FROM_ONE_RUN
from context_time_machine.analysis.suspects.run_view import RunView


class Detection(NamedTuple):
    findings: list[Finding]
    # What went wrong with the user's detectors, in whole sentences.
    notes: list[str]


def detect(session: Session) -> Detection:
    run = RunView(session)
    findings = [finding for detector in BUILT_IN for finding in detector(run)]
    notes: list[str] = []
    findings += plugin_findings(run, notes.append)
    capped = [replace(found, weight=min(found.weight, MOST_FROM_ONE_RUN)) for found in findings]
    return Detection(capped, notes)

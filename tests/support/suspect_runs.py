"""Short conversations for the detectors, and what is found in them."""

import json
from itertools import count

import context_time_machine as tm
from context_time_machine.analysis.suspects.detection import detect
from context_time_machine.analysis.suspects.plugins import checked
from context_time_machine.analysis.suspects.ranking import STANDS_OUT, rank
from context_time_machine.analysis.suspects.run_view import RunView
from tests.support.logs import call, result
from tests.support.records import said

_IDS = count(1)


def user(text, **more):
    return [said("user", text, **more)]


def says(text, **more):
    return [said("assistant", text, **more)]


def uses(tool, answer="ok", /, **arguments):
    """One step: a call and its result."""
    id = f"c{next(_IDS)}"
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return [call(id, tool, json.dumps(arguments)), result(id, text)]


def run_of(*pieces, **fields):
    return tm.load({"messages": [message for piece in pieces for message in piece], **fields})


def findings_in(session):
    """Every built-in finding must pass the check that a user's does, which looks up its quotes."""
    run, detection = RunView(session), detect(session)
    assert not any("detector" in note for note in detection.notes)
    return [checked(finding, run) for finding in detection.findings]


def kinds_in(*pieces, **fields):
    """The step and kind of each finding, with a `!` for one that stands out."""
    found = sorted(findings_in(run_of(*pieces, **fields)), key=lambda finding: (finding.step, finding.kind))
    return [f"{finding.step} {finding.kind}{'!' * (finding.weight >= STANDS_OUT)}" for finding in found]


def striking_in(*pieces, **fields):
    return [kind for kind in kinds_in(*pieces, **fields) if kind.endswith("!")]


def suspects_in(session):
    return rank(session, findings_in(session))

from zlib import crc32

import pytest

from context_time_machine.analysis.suspects.detection import detect
from tests.support.records import write_script
from tests.support.suspect_runs import run_of, says, user, uses

DETECTORS = """
from dataclasses import replace
from itertools import repeat

from context_time_machine import Evidence, Finding, Repair

GOOD = Finding(step=2, kind="rude", summary="Rude.", evidence=[Evidence(2, "the reply", "Go away")], weight=1)

def rude(run):
    return [replace(GOOD, step=step.number) for step in run.steps if "Go away" in step.text]

def other(run):
    {body}
"""


@pytest.fixture
def detect_with(tmp_path, monkeypatch):
    def install(body, target="other"):
        module = f"house_rules_{crc32(body.encode())}"
        write_script(tmp_path / "site" / f"{module}.py", DETECTORS.format(body=body))
        write_script(tmp_path / "site/house-1.dist-info/METADATA", "Name: house\nVersion: 1\n")
        entries = f"[context_time_machine.detectors]\nother = {module}:{target}\nrude = {module}:rude\n"
        write_script(tmp_path / "site/house-1.dist-info/entry_points.txt", entries)
        monkeypatch.syspath_prepend(tmp_path / "site")
        return detect(run_of(user("Close my account."), uses("delete_account"), says("Go away now.")))

    return install


def test_a_users_detector_adds_findings_that_cannot_outweigh_good_runs(detect_with):
    findings, notes = detect_with("return None")
    assert [(found.step, found.kind, found.weight) for found in findings] == [
        (1, "state_change", 0.2),
        (2, "rude", 0.8),
    ]
    assert notes == []


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("yield GOOD; raise KeyError('k')", "is broken, and was passed over: KeyError('k')"),
        ("raise SystemExit(3)", "SystemExit(3)"),
        ("return 7", "not iterable"),
        ("return repeat(GOOD)", "more than 100,000 findings"),
        ("run.steps[0].reply = ()", "FrozenInstanceError"),
        ("run.steps = ()", "is broken"),
        ("return [{'step': 1}]", "a dict is not a Finding"),
        ("yield replace(GOOD, step=9)", "step 9 is out of range"),
        ("yield replace(GOOD, step='2')", "whole number"),
        ("yield replace(GOOD, summary=None)", "needs a kind and a summary"),
        ("yield replace(GOOD, weight=float('nan'))", "from 0 to 1"),
        ("yield replace(GOOD, evidence=[])", "at least one Evidence"),
        ("yield replace(GOOD, evidence=[Evidence(2, 'it', 'Be gone')])", "does not hold the quote 'Be gone'"),
        ("yield replace(GOOD, evidence=[Evidence(1, 'it', 'Go away')])", "step 1 does not hold"),
        ("yield replace(GOOD, repairs=[Repair(2, 'Mend.', ['drop'])])", "a list of edits"),
    ],
)
def test_a_faulty_detector_becomes_a_note(detect_with, body, problem):
    findings, (note,) = detect_with(body)
    assert [finding.kind for finding in findings] == ["state_change", "rude"]
    assert note.startswith("The other detector ") and problem in note


def test_a_detector_that_cannot_be_loaded_becomes_a_note(detect_with):
    findings, (note,) = detect_with("pass", target="missing")
    assert len(findings) == 2 and "AttributeError" in note

"""No sentence about a fact says more than its steps show."""

import re
from itertools import product

import pytest

import context_time_machine as tm
from context_time_machine.reports.fact_verdict import verdict_on
from context_time_machine.reports.facts import fact_panel
from tests.support.fact_runs import FACT, RELATED, record_statuses
from tests.support.records import as_json, said, timemachine


def tracked(record, fact=FACT, **options):
    return tm.FactTracker(embedding_model="none").track(tm.load(record), fact, **options)


@pytest.mark.parametrize(
    ("marks", "headline"),
    [
        ("++", "Present at steps 1–2; it is there at the end."),
        ("+-", "Present at step 1; lost at step 2."),
        ("+±±", "Present at step 1; its message was dropped at step 2, and it is unsure from then on."),
        ("+±-", "Present at step 1; unsure at step 2; lost by step 3."),
        ("+±+", "Present at steps 1, 3; unsure at step 2; it is there at the end."),
        ("+-±", "Present at step 1; lost at step 2; unsure from step 3."),
        ("-±±", "Unsure at steps 2–3: a related passage may or may not state it."),
        ("--", "Never present."),
    ],
)
def test_the_headline_of_one_agent(marks, headline):
    assert verdict_on(tracked(record_statuses(marks).path)) == headline


@pytest.mark.parametrize(
    ("marks", "later", "headline"),
    [
        (
            "++",
            "--",
            "it is there at the last step of main. Then billing, which ends at step 4, never had it.",
        ),
        (
            "++",
            "+-",
            "it is there at the last step of main. Then billing, which ends at step 4, lacks it there.",
        ),
        ("++", "±", "Then billing, which ends at step 3, may or may not have it: it is unsure there."),
        ("++", "+", "Present for main at steps 1–2; it is there at the end."),
        ("+-", "+", "lost at step 2. At the run's last step, billing has it."),
        ("--", "±", "Unsure at step 3: a related passage may or may not state it."),
    ],
)
def test_the_headline_of_a_hand_off(marks, later, headline):
    assert verdict_on(tracked(record_statuses(marks, billing=later).path)).endswith(headline)


def test_a_last_side_call_that_has_it_does_not_hide_an_agent_that_does_not():
    run = record_statuses("++", billing="--", titler="+")
    assert "billing, which ends at step 4, never had it" in verdict_on(tracked(run.path))


def test_an_agent_that_is_asked_about_alone_does_not_speak_for_the_runs_end():
    run = record_statuses("-", triage="++", billing="--")
    assert verdict_on(tracked(run.path, agent="triage")).endswith("it is there at the last step of triage.")


def test_no_unsure_step_is_called_a_loss_and_each_spell_shows_its_passage():
    for marks in product("+±-", repeat=3):
        result = tracked(path := record_statuses(marks).path)
        changes = {change.step: change for change in fact_panel(result, tm.load(path)).lanes[0].events}
        for step, (before, mark) in enumerate(zip((None, *marks), marks, strict=False), 1):
            if mark == "±":
                assert not re.search(rf"Never|lost (at|by) step {step}", verdict_on(result))
            if mark == "±" != before:
                assert (changes[step].sign, changes[step].quotes[-1].passage.text) == ("±", RELATED)
        if "-" not in marks:
            assert not any(re.search("left|absent|came back", change.text) for change in changes.values())


def test_the_command_the_shell_and_markdown_show_an_unsure_passage():
    record_statuses("++±±")
    command = timemachine("fact", "-s", "run", "-f", FACT).stdout
    shell = timemachine("replay", "run", input=f"fact {FACT}\n").stdout
    for shown in (command, shell):
        assert "1 ██±± 4" in shown and "± unsure" in shown
    for shown in (command, shell, tm.export("run", "report.md", facts=[FACT]).read_text()):
        assert RELATED in shown and "unsure; its message was dropped" in shown
        assert not re.search("lost|absent|left;", shown)
    found = as_json("fact", "-s", "run", "-f", FACT)
    assert (found["presence_entries"][2]["status"], found["disappeared_at_turn"]) == ("unsure", None)


def test_a_log_that_has_its_system_prompt_is_not_said_to_lack_it():
    call = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    talk = [
        said("user", "Look."),
        said("assistant", None, tool_calls=[call]),
        said("tool", "Seen.", tool_call_id="call_1"),
        said("assistant", "Done."),
    ]
    found = tracked([said("system", f"Remember that {FACT}."), *talk])
    assert found.presence_entries[0].passage.place == "system"
    assert [note for note in found.notes if "log" in note] == [
        "The log lacks the tool definitions, which could not be searched."
    ]
    # What is only related in one message may be stated in the part that the log lacks.
    found = tracked([*talk, said("user", RELATED), said("assistant", "Yes.")])
    assert [entry.status for entry in found.presence_entries] == ["unknown", "unknown", "unsure"]
    assert "the system prompt and the tool definitions" in found.presence_entries[0].doubt

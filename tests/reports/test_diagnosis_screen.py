import random
import re
from dataclasses import replace

import pytest

import context_time_machine as tm
from context_time_machine.analysis.suspects.findings import Suspect
from context_time_machine.cli.views.diagnosis import diagnosis_view
from context_time_machine.cli.views.text import lay_out
from context_time_machine.replay.experiments.changes import Culprit
from context_time_machine.replay.experiments.diagnose.result import ForkTally, Proof
from context_time_machine.reports.blocks import Wrapped
from context_time_machine.reports.diagnosis.result import ComparedWith
from tests.support.logs import chat, write_json

PIECES = [
    "word",
    "漢字",
    "🙂",
    "e\u0301",
    "\x1b[2J",
    "\x07",
    "\u202e",
    "\ud83d",
    "[bold red]",
    "\n",
    "\t",
    " ",
    "`",
]


def hostile(rng):
    alphabet = rng.sample(PIECES, rng.randint(1, len(PIECES)))
    return "x" + "".join(rng.choices(alphabet, k=rng.choice([1, 20, 600])))


def suspect(
    step, summary="It erred.", quotes=("the quotation",), *, agent="main", stands_out=True, findings=1
):
    evidence = [tm.Evidence(step, summary, quote) for quote in quotes]
    finding = tm.Finding(step=step, kind="kind", summary=summary, evidence=evidence)
    return Suspect(step=step, agent=agent, score=0.5, stands_out=stands_out, findings=[finding] * findings)


@pytest.fixture
def clean():
    return tm.diagnose(write_json("run.json", chat(2)))


def rows_of(found, width=80, **options):
    return [line.plain for line in diagnosis_view(found, width, **{"full": False} | options)]


def test_any_diagnosis_fits_one_screen_and_ends_with_its_command(clean):
    for seed in range(60):
        rng = random.Random(seed)
        suspects = [
            suspect(
                step,
                hostile(rng),
                [hostile(rng) for _ in range(rng.randint(0, 6))],
                agent=hostile(rng),
                stands_out=step < rng.randint(0, 9),
                findings=rng.randint(1, 3),
            )
            for step in range(1, rng.choice([1, 3, 12]))
        ]
        found = replace(
            clean,
            name=hostile(rng),
            level=2,
            against=[ComparedWith("id", hostile(rng))],
            suspects=suspects,
            next_command="timemachine show " + "r" * rng.choice([10, 300]),
        ).noting(*(hostile(rng) for _ in range(rng.randint(0, 8))))
        if seed % 3 == 0:
            found = found.halting(hostile(rng))
        elif seed % 3 == 1:
            culprit = Culprit(
                action="replace", role="user", content=hostile(rng), step=1, replacement=hostile(rng)
            )
            proof = Proof(
                outcome="cause",
                conclusion=hostile(rng),
                decisive_step=2,
                culprits=[culprit] * rng.randint(1, 5),
                step_check=hostile(rng),
                fork_points=[ForkTally(step=step, passes=1, samples=2) for step in range(1, 40)],
            )
            found = replace(found.with_proof(proof), calls=5)
        *lines, last = diagnosis_view(found, 80, full=False)
        assert last.plain == f"Next: {found.next_command}"
        assert len(lines) + -(-last.cell_len // 80) <= 23, seed
        assert max(line.cell_len for line in lines) <= 80, seed
        assert not re.search("[\x00-\x1f\u202e\ud800-\udfff]", "".join(line.plain for line in lines))


def test_markup_is_text_and_the_rest_is_behind_a_flag(clean):
    suspects = [
        suspect(step, quotes=[f"[bold]quote {step}[/] " + "long " * 90 + "end"]) for step in range(1, 31)
    ]
    found = replace(clean, suspects=suspects)
    screen, whole = " ".join(rows_of(found)), " ".join(rows_of(found, full=True))
    assert "[bold]quote 1[/]" in screen and "quote 30" not in screen and 'end"' not in screen
    assert "--full adds 27 suspects (steps 4–30)" in screen
    assert whole.count('end"') == 30 and "--full adds" not in whole


def test_weak_signs_are_shown_only_where_there_is_nothing_better(clean):
    weak = replace(clean, suspects=[suspect(1, stands_out=False)])
    assert {"Nothing stands out.", "1. Step 1: It erred."} <= set(rows_of(weak))
    for found in (replace(weak, run_outcome="passed"), replace(weak, suspects=[suspect(2), *weak.suspects])):
        assert "--full adds 1 weak sign." in rows_of(found) and "Step 1" not in " ".join(rows_of(found))


def test_weak_signs_of_one_kind_are_shown_once_and_json_gets_no_marks(clean):
    weak = [suspect(step, quotes=['{"id": "A-1"}'], stands_out=False) for step in (1, 2, 3)]
    rows = rows_of(replace(clean, suspects=weak))
    assert [row for row in rows if "A-1" in row] == ['     step 1, It erred.: {"id": "A-1"}']
    assert "--full adds 2 weak signs." in rows


def test_a_proved_step_shows_its_reply_in_place_of_a_weak_sign(clean):
    tallies = [ForkTally(step=step, passes=0, samples=3) for step in (1, 2)]
    proof = Proof(outcome="step_only", conclusion="It decides.", decisive_step=1, fork_points=tallies)
    found = replace(clean, suspects=[suspect(1, stands_out=False)], decisive_reply="Hello.").with_proof(proof)
    screen = "\n".join(rows_of(found))
    assert 'The reply at step 1: "Hello."' in screen and "It erred" not in screen
    assert "No unchanged fork passed, of 6 from steps 1" in screen


def test_only_what_was_proved_is_called_a_cause(clean):
    found = replace(clean, suspects=[suspect(1), suspect(2), suspect(3, stands_out=False)])
    unproved = found.with_proof(Proof(outcome="nothing_helps", conclusion="Nothing helps."))
    for each in (found, unproved):
        assert "cause" not in " ".join(rows_of(each, full=True)).lower()
    assert "Suspects, none of them proved:" in rows_of(unproved)
    culprit = Culprit(action="restore", role="user", content="The rule.", step=1, position=1, left_at=2)
    proved = found.with_proof(Proof(outcome="cause", conclusion="Yes.", decisive_step=2, culprits=[culprit]))
    rows = rows_of(proved)
    assert [each.step for each in proved.suspects] == [2, 1, 3] and rows[1].startswith("Level 4 of 4")
    assert "Cause: this user message left the context at step 2 (message 1 of step 1)." in rows
    assert "At step 2: It erred." in rows and not any("Step 1" in row for row in rows)


def test_a_paragraph_loses_no_character_unless_it_is_cut():
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices(["word", "漢字", "e\u0301", " ", "`"], k=rng.randint(1, 120)))
        rows = list(lay_out([Wrapped([text], indent=2, hanging=3)], 40))
        assert "".join(row.plain for row in rows).replace(" ", "") == text.replace(" ", "")
        assert max(row.cell_len for row in rows) <= 40
        cut = list(lay_out([Wrapped([text], 2, indent=2, hanging=3)], 40))
        assert len(cut) == min(2, len(rows)) and cut[-1].plain.endswith("…") <= (len(rows) > 2)

"""`blame` with fixes to try first."""

import pytest

from context_time_machine.analysis.suspects.findings import Repair
from context_time_machine.history import edits
from context_time_machine.operations.blame import BlameRequest
from context_time_machine.replay.callbacks import Callbacks
from context_time_machine.replay.experiments.blame.run import BlameRun
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.step_sampler import StepSampler
from tests.support.stories import FACT, QUESTION, chatter, exchange, record_steps, told


@pytest.fixture(autouse=True)
def recorded(provider):
    history = [*told(FACT), *chatter(8), QUESTION, *exchange("chat", "call_1", "2 boxes")]
    record_steps(provider, history[:17], history[16:])


def blame(*repairs):
    request = BlameRequest.from_keywords(record="run", step=2, expect="eu-west-1")
    scheduler = Scheduler(request, request.dir)
    run = BlameRun(StepSampler(scheduler, request.draft(), request, None), None, None, repairs)
    with scheduler.running(run.quote(), Callbacks(consent=lambda quote: True)):
        return run.run(), run.edits


@pytest.mark.parametrize(
    ("fix", "opening"),
    [
        ([edits.RestoreMessage(1, 1)], "Restoring message 1 of step 1, which left at step 2, fixes"),
        ([edits.InsertMessage(3, "user", FACT)], "Adding a new message 3 fixes"),
        ([edits.AppendMessage("user", FACT)], "Adding a new message 6 fixes"),
        ([edits.ReplaceResult("call_1", FACT)], "Replacing message 5 fixes"),
        ([edits.SetSystem(FACT)], "Replacing message 0 fixes"),
        ([edits.SetParameter("user", FACT)], "Replacing the parameter user fixes"),
        ([edits.DropMessage(1), edits.ReplaceText(2, FACT)], "Making these 2 changes together fixes"),
    ],
)
def test_a_repair_that_works_is_confirmed_without_a_search(fix, opening):
    report, made = blame(Repair(2, "useless", [edits.DropMessage(2)]), Repair(2, "the fix", fix))
    assert report.conclusion.startswith(opening) and made == fix and len(report.culprits) == len(fix)
    assert report.calls <= 14


def test_repairs_that_do_not_apply_or_change_nothing_leave_the_search_to_find_the_cause():
    report, made = blame(
        Repair(1, "another step", [edits.SetSystem(FACT)]),
        Repair(2, "out of range", [edits.ReplaceText(99, FACT)]),
        Repair(2, "as it is", [edits.SetModel("gpt-4o")]),
    )
    assert made == [edits.RestoreMessage(1, 1)] and report.experiments[0].samples == 5

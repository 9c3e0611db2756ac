"""`why` puts back the words in which a fact came, whatever now stands in their place."""

import pytest

import context_time_machine as tm
from tests.support.records import said, timemachine
from tests.support.stories import Model, chatter, given, record_steps, tallies, told

FACT = "we deploy to the Frankfurt region"
STATEMENT = f"Remember that {FACT}."
QUESTION = said("user", "Which region do we deploy to?")
RELATED = "The Frankfurt region came up when we talked about where to deploy."


def record_story(provider, opening, *later_steps, api="chat"):
    """Only step 1 has the `opening`, and the model answers well only if it is given that."""
    provider.model = Model(given(opening))
    history = [*told(opening), *chatter(3)]
    return record_steps(provider, history[:-1], *([*history[2:], *ending] for ending in later_steps), api=api)


def why(step=2, fact=FACT, **options):
    return tm.why("run", step, fact, **{"expect": "eu-west-1", "yes": True, "samples": 5} | options)


def test_a_question_about_the_fact_does_not_keep_it_from_being_restored(api, provider):
    record_story(provider, STATEMENT, [QUESTION], api=api)
    report = why()
    assert report.verdict in ("evicted", "unsure")
    assert (tallies(report)["control"], tallies(report)["restored"]) == ((0, 5), (5, 5))
    assert report.outcome == "cause" and "at step 2 is the cause: with it put back" in report.conclusion


def test_an_unsure_step_is_said_neither_to_have_the_fact_nor_to_have_lost_it(provider):
    record_story(provider, STATEMENT, [*told(RELATED), said("user", "Go on.")])
    report = why()
    assert (report.verdict, report.evidence.nearest[0].passage.text) == ("unsure", RELATED)
    assert report.conclusion.startswith("The loss of the original wording at step 2 is the cause")
    shown = timemachine("why", "run", "--step", 2, "--fact", FACT).stdout
    assert RELATED in shown and FACT in shown.partition("\n")[2]


def test_a_reminder_that_helps_at_an_unsure_step_does_not_show_that_the_fact_was_buried(provider):
    record_story(provider, STATEMENT, [*told(RELATED), said("user", "Go on.")])
    provider.model = Model(given("Reminder:"))
    assert why().conclusion.startswith("The model needed the fact stated plainly")


def test_a_paraphrase_does_not_keep_the_original_from_being_restored(provider):
    record_story(provider, STATEMENT, [*told("We deploy to Frankfurt region."), said("user", "Go on.")])
    report = why()
    assert (report.verdict, report.evidence.original_left_at) == ("present", 2)
    assert (report.evidence.original.step, report.evidence.original.text) == (1, FACT)
    assert tallies(report) == {"control": (0, 5), "restored": (5, 5), "moved": (5, 5), "decluttered": (0, 5)}
    assert report.conclusion.startswith("The loss of the original wording at step 2 is the cause")


def test_nothing_is_restored_while_the_same_words_are_there(provider):
    record_story(provider, STATEMENT, [*told(f"So {FACT.upper()}."), said("user", "Go on.")])
    report = why()
    assert report.evidence.original is None and "restored" not in tallies(report)


def test_the_original_is_restored_though_a_later_restatement_left_too(provider):
    go_on = said("user", "Go on.")
    record_story(
        provider,
        STATEMENT,
        [go_on],
        [*told("We deploy to Frankfurt region."), go_on],
        [go_on, *chatter(1, 9), go_on],
    )
    assert tallies(why(4))["restored"] == (5, 5)


@pytest.mark.parametrize("ending", [QUESTION, said("user", "Go on.")])
def test_a_passage_that_was_only_ever_related_is_restored_and_not_called_the_fact(provider, ending):
    record_story(provider, RELATED, [ending])
    report = why()
    assert (report.verdict, report.evidence.original.text) == ("unsure", RELATED)
    assert tallies(report)["restored"] == (5, 5)
    assert "the related passage at step 2 is the cause" in report.conclusion


def test_a_loss_after_unsure_steps_is_not_dated_at_the_first_of_them(provider):
    go_on = said("user", "Go on.")
    record_story(provider, STATEMENT, [*told(RELATED), go_on], [go_on])
    report = why(3)
    assert report.summary == "It was gone by step 3, and unsure from step 2, when its message was dropped."
    assert "loss of the original wording at step 2" in report.conclusion

"""`why` with no check."""

import pytest

import context_time_machine as tm
from tests.support.records import as_json, record_requests, said, timemachine
from tests.support.stories import FACT, QUESTION, chatter, exchange, record_eviction, record_steps, told

RULE = "Refunds over $500 need approval"


def verdict_on(fact, *contexts):
    return tm.why(record_requests(contexts).id, len(contexts), fact)


def test_evicted_says_when_and_by_what_and_sends_nothing(api, provider):
    record_eviction(provider, api)
    report = as_json("why", "run", "--step", 2, "--fact", FACT)
    evidence = report["evidence"]
    assert (report["verdict"], evidence["left_at"], evidence["reason"]) == ("evicted", 2, "dropped")
    assert (evidence["held_by"]["step"], evidence["held_by"]["position"]) == (1, 1)
    assert report["next_command"].startswith(f"timemachine why {report['id']} --step 2 --fact ")
    assert report["experiments"] == provider.requests == []
    assert tm.why("run", 1, FACT).verdict == "present"


def test_a_summary_that_leaves_the_fact_out_is_named():
    summary = said("user", "Summary so far: several tickets were looked at.")
    history = [*told(FACT), *chatter(3)]
    report = verdict_on(FACT, history[:-1], [summary, *history[-3:], QUESTION])
    assert (report.verdict, report.evidence.reason) == ("evicted", "summarised")
    assert report.evidence.responsible.text == summary["content"]


@pytest.mark.parametrize("by_summary", [False, True])
def test_altered_says_when_and_into_what(by_summary):
    history, changed = [*told(f"{RULE}."), *chatter(3)], "Refunds over $5000 need approval."
    start = [said("user", f"Summary: {changed}")] if by_summary else [said("user", changed), *history[1:-3]]
    later = [*start, *history[-3:], QUESTION]
    report = verdict_on(RULE, history[:-1], later, [*later, said("assistant", "Hm."), QUESTION])
    assert report.verdict == "altered" and "at step 2" in report.summary
    assert "5000" in report.evidence.difference.found and changed in report.evidence.responsible.text


@pytest.mark.parametrize(
    ("fact", "later"),
    [
        (FACT, "The deployment region is us-east-2."),
        (FACT, "Actually, deploy to us-east-2 instead."),
        (FACT, "Use us-east-2 instead of eu-west-1 as the deployment region."),
        (FACT, "The deployment region is no longer eu-west-1."),
        (RULE, "Refunds no longer need approval."),
        (RULE, "Ignore the rule that refunds over $500 need approval."),
        ("The door code is 4172", "The door code was changed to 9034."),
        ("My seat preference is aisle", "Sorry, my seat preference is window."),
    ],
)
def test_superseded_names_the_later_message(fact, later):
    report = verdict_on(fact, [*told(f"{fact}."), *chatter(2), *told(later), QUESTION])
    assert (report.verdict, report.evidence.responsible.position) == ("superseded", 6)
    assert report.evidence.held_by.position == 0


@pytest.mark.parametrize(
    ("fact", "later"),
    [
        (FACT, "Is the deployment region us-east-2?"),
        (FACT, "If the deployment region is not eu-west-1, abort."),
        (FACT, "The backup bucket lives in us-east-2."),
        (FACT, "Actually, the deployment needs 3 replicas."),
        (RULE, "Don't ignore that refunds over $500 need approval."),
        ("Order A-101 was refunded", "Order A-102 was refunded."),
        ("The budget is 5000 euros", "We have spent 1200 euros so far."),
    ],
)
def test_a_later_message_about_something_else_supersedes_nothing(fact, later):
    assert verdict_on(fact, [*told(f"{fact}.", later), QUESTION]).verdict == "present"


def test_a_fact_that_is_said_again_holds_again_and_is_as_deep_as_that():
    context = [*told(FACT, "The deployment region is us-east-2.", f"No: {FACT}."), QUESTION]
    report = verdict_on(FACT, context)
    assert (report.verdict, report.evidence.depth.messages_after) == ("present", 2)


def test_only_the_same_call_supersedes_a_tools_result():
    def after_asking_about(shelf):
        results = [
            *exchange("chat", "a", '{"boxes": 11}', shelf=1),
            *exchange("chat", "b", '{"boxes": 7}', shelf=shelf),
        ]
        return verdict_on('"boxes": 11', [QUESTION, *results]).verdict

    assert (after_asking_about(1), after_asking_about(2)) == ("superseded", "present")


def test_present_gives_the_depth_and_the_share():
    context = [*chatter(1), *told(FACT), *chatter(10, 1), QUESTION]
    depth = verdict_on(FACT, context).evidence.depth
    counts = [each.token_count for each in tm.load("last").turn(1).messages]
    assert (depth.messages_after, depth.tokens_after) == (22, sum(counts[3:]))
    assert depth.share == pytest.approx(counts[2] / sum(counts), abs=1e-5)


def test_never_seen_tells_of_a_later_step_and_of_another_agent(chat):
    with tm.record() as run:
        for agent, text in [("planner", FACT), ("worker", "Deploy."), ("worker", f"Deploy. {FACT}")]:
            with tm.agent(agent):
                chat(text)
    assert "never reached worker, though planner had it at step 1" in tm.why(run.id, 2, FACT).summary
    run = record_requests([[QUESTION], [QUESTION, said("assistant", "?"), said("user", FACT)]])
    report = tm.why(run.id, 1, FACT)
    assert report.verdict == "never_seen" and "first comes at step 2" in report.summary


def test_a_files_own_reply_was_not_seen():
    session = tm.load({"turns": [{"messages": [QUESTION, said("assistant", FACT)]}]})
    assert tm.why(session, session.turns[0].turn_number, FACT).verdict == "never_seen"


def test_history_on_the_server_is_unknown():
    run = record_requests([{"model": "gpt-4o", "input": "Go", "previous_response_id": "resp_x"}], "responses")
    report = tm.why(run.id, 1, FACT)
    assert report.verdict == "unknown" and "history" in report.evidence.doubt


def test_the_shell_asks_about_its_own_step_and_takes_the_flags(provider):
    record_steps(provider, told(FACT)[:1], [said("user", "It's me."), said("assistant", "Hi"), QUESTION])
    commands = [
        f"why {FACT}",
        "step 2",
        f"why '{FACT}'",
        "why It's me",
        "why eu-.... --regex --step 1",
        "why",
    ]
    shown = timemachine("replay", input="\n".join(commands)).stdout
    verdicts = [line.partition(":")[0] for line in shown.splitlines() if ": It " in line and "═" not in line]
    assert verdicts == ["present", "evicted", "present", "present"]
    assert f"Next: why --step 2 --fact '{FACT}' --expect TEXT" in shown and "the fact is missing" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["why", "--step", 9, "--fact", "x"], "step 9 is out of range"),
        (["why", "--step", 2, "--fact", " "], "a fact must be some text"),
        (["why", "--step", 2, "--fact", "x", "--expect-regex", "("], "not a regular expression"),
        (["why", "--step", 2, "--fact", "x", "--expect", ""], "--expect needs some text"),
        (["why", "--step", 2, "--fact", "x", "--expect", "x", "--samples", 0], "--samples must be from 1"),
        (["blame", "--step", 2], "needs a check"),
        (["blame", "--step", 2, "--check", "nowhere:good"], "cannot import the check"),
        (["blame", "--step", 2, "--check", "good"], "write module:function"),
        (["blame", "--step", 2, "--expect", "x", "--max-cost", "nan"], "an amount of dollars"),
        (["blame", "--step", 2, "--expect", "x", "--against", "nothing"], "no record 'nothing'"),
        (["blame", "--step", 2, "--expect", "x", "--against-step", 1], "name that run with --against"),
    ],
)
def test_bad_input_is_one_line_and_costs_nothing(provider, arguments, cause):
    record_eviction(provider)
    result = timemachine(arguments[0], "run", *arguments[1:], "--yes")
    assert (result.returncode, result.stderr.count("\n"), provider.requests) == (2, 1, [])
    assert cause in result.stderr

"""`blame` on a fact that was lost in a hand-off."""

import threading

import pytest

import context_time_machine as tm
from context_time_machine.common import command_lines
from context_time_machine.replay.experiments.blame import other_agents
from tests.support import sdks
from tests.support.agents import history_of
from tests.support.records import as_json, said, timemachine
from tests.support.stories import FACT, QUESTION, RIGHT, Model, chatter, exchange, given, told


def ask(provider, agent, context, api="chat"):
    with tm.agent(agent), sdks.client(api, provider) as client:
        sdks.ask(api, client, context)


def record(provider, *steps):
    provider.model = Model()
    with tm.record("run"):
        for step in steps:
            ask(provider, *step)
    provider.requests.clear()


def blame(step, **options):
    return tm.blame("run", step, **{"expect": "eu-west-1", "yes": True} | options)


def where(report):
    return [(each.action, each.agent, each.step, each.position) for each in report.culprits]


@pytest.mark.parametrize("their_api", ["chat", "anthropic"])
def test_what_another_agent_found_is_added_and_the_fork_sends_the_same(api, their_api, provider):
    found = [*chatter(2), said("user", "Look around."), *exchange(their_api, "call_1", FACT, shelf=3)]
    work = [QUESTION, *exchange(api, "call_1", "2 boxes", shelf=1)]
    record(provider, ("scout", found[:1], their_api), ("scout", found, their_api), ("deployer", work, api))
    report = blame(3)
    assert where(report) == [("add", "scout", 2, 6)] and report.culprits[0].content == FACT
    assert report.conclusion.startswith("Adding message 6 of step 2 (agent scout) fixes step 3")
    assert not any(each.errors for each in report.experiments)
    tested = history_of(provider.requests[-1].json)
    assert "got this from count(" in str(tested)
    assert as_json(*command_lines.split(report.next_command)[1:], "--direct")["replies"][0]["after"] == RIGHT
    assert history_of(provider.requests[-1].json) == tested


def test_another_agents_prompt_and_last_reply_are_candidates(provider):
    record(provider, ("planner", [said("system", FACT), QUESTION]), ("deployer", [QUESTION]))
    assert where(blame(2)) == [("add", "planner", 1, 0)]
    provider.model = Model(given(RIGHT))
    shown = timemachine("blame", "run", "--step", 2, "--expect", "eu-west-1", "--yes", "--fresh").stdout
    assert "2 from other agents" in shown and "the reply of step 1 (agent planner)" in shown


def test_a_long_message_is_searched_in_pieces_so_that_the_fork_can_be_printed(provider):
    lines = [f"{FACT}." if n == 170 else f"Line {n} of the site's handbook is dull." for n in range(300)]
    record(provider, ("scout", [said("user", "\n".join(lines))]), ("deployer", [QUESTION]))
    report = blame(2)
    assert where(report) == [("add", "scout", 1, 0)] and FACT in report.culprits[0].content
    assert report.culprits[0].content in command_lines.split(report.next_command)[-1]


def test_what_was_handed_over_or_came_later_is_no_candidate(provider):
    rule = "Never deploy on a Friday afternoon."
    record(
        provider,
        ("planner", [said("user", rule)]),
        (
            "deployer",
            [said("user", f"The planner says: {rule}"), said("assistant", "To us-east-2."), QUESTION],
        ),
        ("planner", [*told(rule), said("user", FACT)]),
    )
    report = blame(2)
    assert (report.candidates["elsewhere"], report.outcome) == (0, "nothing_helps")


def test_a_reply_that_was_still_under_way_is_no_candidate(provider):
    asked, may_answer = threading.Event(), threading.Event()

    def slow_for_the_scout(request):
        if b"Look around" in request.raw:
            asked.set()
            assert may_answer.wait(30)
        return Model(given("Look around"))(request)

    provider.model = slow_for_the_scout
    with tm.record("run"):
        scout = threading.Thread(target=ask, args=(provider, "scout", [said("user", "Look around.")]))
        scout.start()
        assert asked.wait(30)
        ask(provider, "deployer", [QUESTION])
        may_answer.set()
        scout.join()
    provider.model = Model(given(RIGHT))
    report = blame(2)
    assert (report.candidates["elsewhere"], report.culprits) == (1, [])


def test_what_went_to_another_server_is_not_sent_to_this_one(provider):
    provider.model = Model()
    with tm.record("run"):
        with tm.agent("private"), sdks.client("chat", provider) as client:
            elsewhere = client.with_options(base_url=f"{provider.url.replace('127.0.0.1', 'localhost')}/v1")
            sdks.ask("chat", elsewhere, [said("user", FACT)])
        ask(provider, "deployer", [QUESTION])
    provider.requests.clear()
    report = blame(2)
    assert not any(FACT.encode() in each.raw for each in provider.requests)
    assert "The messages of private were not tried" in str(report.notes)


def test_a_long_run_offers_what_was_told_and_the_latest_work_and_says_so(provider, monkeypatch):
    monkeypatch.setattr(other_agents, "_MOST_PIECES", 3)
    results = [FACT, "1 box", "2 boxes", "3 boxes"]
    work = [each for n, text in enumerate(results) for each in exchange("chat", f"call_{n}", text, shelf=n)]
    steps = [("scout", [said("user", "Look around."), *work[:end]]) for end in (2, 4, 6, 8)]
    record(provider, *steps, ("deployer", [QUESTION]))
    provider.model = Model(given(FACT))
    report = blame(5)
    assert (report.candidates["elsewhere"], report.culprits) == (3, []) and "Only 3" in str(report.notes)
    assert any(b"Look around" in each.raw and b"3 boxes" in each.raw for each in provider.requests)

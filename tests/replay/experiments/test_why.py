"""`why` with a check."""

import json
import shlex
import sys
from itertools import cycle

import pytest

import context_time_machine as tm
from tests.support import replies
from tests.support.agents import TOOLS, Agent, CountingModel, history_of
from tests.support.provider import whole
from tests.support.records import ROOT, as_json, recorded, said, timemachine, write_script
from tests.support.stories import (
    FACT,
    QUESTION,
    Model,
    among_the_last,
    chatter,
    exchange,
    given,
    record_eviction,
    record_steps,
    tallies,
    told,
)


def why(step=2, fact=FACT, **options):
    return tm.why("run", step, fact, **{"expect": "eu-west-1", "yes": True, "samples": 5} | options)


@pytest.mark.parametrize("stream", [False, True])
def test_restoring_a_lost_fact_is_shown_to_be_the_fix(api, provider, stream):
    run = record_eviction(provider, api, stream=stream)
    report = why()
    assert tallies(report) == {"control": (0, 5), "restored": (5, 5), "moved": (5, 5)}
    control, restored, _ = report.experiments
    assert (control.interval, restored.p_value) == ((0, 0.4345), pytest.approx(1 / 252))
    assert report.outcome == "cause" and "loss of the fact at step 2 is the cause" in report.conclusion
    sent = [each.json for each in provider.requests]
    assert (sent.count(tm.load(run.id).turn(2).request), len(sent), report.calls) == (5, 15, 15)
    assert [each.id for each in tm.sessions()] == [run.id]


def test_the_next_command_runs_the_fix_that_was_tested(provider):
    record_eviction(provider)
    command = shlex.split(why().next_command)
    assert as_json(*command[1:], "--direct")["replies"][0]["after"] == "To eu-west-1."


def test_a_buried_fact_is_moved_and_decluttered(api, provider):
    provider.model = Model(among_the_last(4))
    work = [each for n in range(5) for each in exchange(api, f"call_{n}", "many boxes " * 20, shelf=n)]
    record_steps(provider, [*told(FACT), *chatter(2), QUESTION, *work], api=api)
    report = why(1)
    assert tallies(report) == {"control": (0, 5), "moved": (5, 5), "decluttered": (5, 5)}
    assert report.verdict == "present" and "buried" in report.conclusion
    shortest = min((history_of(each.json) for each in provider.requests), key=len)
    assert shortest[-4:] == [said("user", FACT), QUESTION, *work[-2:]]
    assert all(history_of(each.json)[-1] == work[-1] for each in provider.requests)


def test_the_message_that_supersedes_a_fact_is_among_the_clutter(provider):
    provider.model = Model(given(FACT, without=["us-east-2"]))
    record_steps(provider, [*told(FACT), *chatter(2), *told("The deployment region is us-east-2."), QUESTION])
    report = why(1)
    assert (report.verdict, report.outcome) == ("superseded", "cause")
    assert tallies(report) == {"control": (0, 5), "moved": (0, 5), "decluttered": (5, 5)}


def test_an_altered_message_is_put_back_in_its_place(api, provider):
    provider.model = Model(given(FACT, without=["eu-west-2"]))
    history = [*told(FACT), *chatter(2)]
    changed = said("user", FACT.replace("1", "2"))
    record_steps(provider, history[:-1], [changed, *history[1:], QUESTION], api=api)
    report = why()
    assert (report.verdict, tallies(report)["restored"]) == ("altered", (5, 5))


def test_a_tool_result_that_was_cut_is_made_whole(api, provider):
    long = "Settings follow.\n" + "padding " * 200 + f"\n{FACT}.\n" + "padding " * 200
    whole_result, cut = (exchange(api, "call_1", text) for text in (long, long[:200] + " [truncated]"))
    start = [said("user", "Read the settings.")]
    record_steps(
        provider, [*start, *whole_result], [*start, *cut, said("assistant", "Read."), QUESTION], api=api
    )
    report = why()
    assert (report.evidence.reason, tallies(report)["restored"]) == ("truncated", (5, 5))
    assert report.experiments[2].edits[0]["text"] == f"Reminder: {FACT}."


def test_a_history_kept_in_one_message_gets_its_lost_lines_back_and_keeps_the_rest(provider):
    provider.model = Model(given(FACT, "Where do we deploy?", "ticket 7"))
    lines = [f"{each['role']}: {each['content']}" for each in [*told(FACT), *chatter(8), QUESTION]]
    prompts = ["So far:\n" + "\n".join(lines[:end][-7:]) + "\nassistant:" for end in range(1, 20, 2)]
    record_steps(provider, *([said("user", each)] for each in prompts))
    assert tallies(why(10))["restored"] == (5, 5)
    (culprit,) = tm.blame("run", 10, expect="eu-west-1", yes=True).culprits
    assert FACT in culprit.content and "ticket" not in culprit.content


def test_shortened_arguments_are_restored_in_their_own_call(api, provider):
    whole_call, cut = (exchange(api, "call_1", "saved", note=note) for note in (FACT, "..."))
    start = [said("user", "Save it.")]
    record_steps(
        provider, [*start, *whole_call], [*start, *cut, said("assistant", "Done."), QUESTION], api=api
    )
    assert tallies(why())["restored"] == (5, 5)
    assert all(each.raw.count(b'"saved"') == 1 for each in provider.requests)
    assert FACT in tm.blame("run", 2, expect="eu-west-1", yes=True).culprits[0].content


def test_a_fact_is_not_credited_with_what_its_neighbour_does(provider):
    history = [*told(f"My cat is called Tom. {FACT}."), *chatter(2)]
    record_steps(provider, history[:-1], [*history[2:], QUESTION])
    report = why(fact="My cat is called Tom")
    assert tallies(report)["moved"] == (0, 5) and "loss of the message with the fact" in report.conclusion
    assert "loss of the fact" in why().conclusion


def test_a_fact_that_left_and_was_contradicted_may_need_both_undone(provider):
    provider.model = Model(given(FACT, without=["us-east-2"]))
    history = [*told(FACT), *chatter(2), *told("The deployment region is us-east-2.")]
    record_steps(provider, history[:-1], [*history[2:], QUESTION])
    report = why()
    assert report.verdict == "superseded" and "the cause together" in report.conclusion


def test_an_empty_reply_passes_no_negation(provider):
    record_steps(provider, [said("user", FACT)])
    provider.say("")
    assert tallies(why(1, expect=None, expect_not="us-east", samples=1)) == {"control": (0, 1)}


def test_the_next_command_keeps_a_simulated_limit_and_drops_a_login(provider, tmp_path):
    history = [*told(FACT), *chatter(30), QUESTION]
    (log := tmp_path / "run.json").write_text(json.dumps({"model": "gpt-4o", "messages": history}))
    session = tm.load(log, limit=100)
    url = provider.url.replace("//", "//me:hunter2@")
    command = tm.why(session, 32, FACT, base_url=url).next_command
    assert command.endswith(f"--base-url {provider.url} --limit 100")


def test_a_fact_in_a_tool_that_was_withdrawn_is_restored_with_that_tool(provider, chat):
    provider.model = Model()
    deploy = {"type": "function", "function": {"name": "deploy", "description": FACT}}
    with tm.record("run"), tm.agent("main"):
        chat([QUESTION], tools=[*TOOLS["chat"], deploy])
        chat([QUESTION, said("assistant", "Hm."), QUESTION], tools=TOOLS["chat"])
    assert tallies(why())["restored"] == (5, 5)


def test_a_fact_that_was_never_seen_is_said_near_the_end(provider):
    record_steps(provider, [*chatter(2), QUESTION])
    report = why(1)
    assert (report.verdict, tallies(report)) == ("never_seen", {"control": (0, 5), "moved": (5, 5)})


@pytest.mark.parametrize(
    ("answers", "samples", "outcome", "words", "next_verb"),
    [
        ([True], 5, "control_passes", "The control passes in 5 of 5", None),
        ([False], 5, "nothing_helps", "Nothing helps", "blame"),
        (None, 3, "too_few_samples", "samples are too few", "why"),
        ([False], 2, "too_few_samples", "samples are too few", "why"),
        ([False, True, False, False, False, False], 6, "too_few_samples", "3 of 6", "why"),
    ],
)
def test_it_says_when_it_has_not_found_the_cause(provider, answers, samples, outcome, words, next_verb):
    record_eviction(provider)
    if answers:
        script = cycle(answers)
        provider.model = Model(lambda request: next(script))
    report = why(samples=samples, concurrency=1)
    assert report.outcome == outcome and words in report.conclusion
    assert (report.next_command and report.next_command.split()[1]) == next_verb


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        ({"expect": "COUNTING  shelf"}, True),
        ({"expect": ["counting", "missing"]}, False),
        ({"expect": '"shelf": "é"'}, True),
        ({"expect_not": "counting"}, False),
        ({"expect_regex": r"^Counting \w+"}, True),
        ({"expect_regex": "^counting"}, False),
        ({"expect_not_regex": r"\d"}, True),
        ({"expect_tool": "count"}, True),
        ({"expect_tool": "count", "expect_not_tool": "count"}, False),
        ({"expect_not_tool": "other"}, True),
        ({"check": lambda reply: reply.tool_calls[0].arguments == {"shelf": "é"}}, True),
        ({"check": lambda reply: reply == reply.text == "Counting shelf"}, True),
        ({"check": lambda reply: None}, False),
    ],
)
def test_checks(api, provider, check, passes):
    provider.say("Counting shelf", [("call_1", "count", {"shelf": "é"})])
    record_steps(provider, [said("user", FACT)], api=api)
    provider.say("Counting shelf", [("call_1", "count", {"shelf": "é"})])
    assert tallies(why(1, **{"expect": None, "samples": 1} | check)) == {"control": (int(passes), 1)}


def test_thinking_and_other_choices_are_not_the_reply(provider):
    record_steps(provider, [said("user", FACT)])
    reply = replies.body("chat", "No idea.")
    reply["choices"][0]["message"]["reasoning_content"] = "eu-west-1?"
    reply["choices"].append({"index": 1, "message": said("assistant", "eu-west-1"), "finish_reason": "stop"})
    provider.queue(whole(reply))
    assert tallies(why(1, samples=1)) == {"control": (0, 1)}


def test_a_check_that_raises_is_named_and_loses_no_reply(provider, tmp_path):
    record_eviction(provider)
    source = "def good(reply):\n    return 'eu' in reply and {}\n"
    arguments = ["why", "run", "--step", 2, "--fact", FACT, "--samples", 4, "--yes", "--check"]
    write_script(tmp_path / "broken.py", source.format("1 / 0"))
    result = timemachine(*arguments, "broken:good")
    assert result.returncode == 2 and "broken:good raised ZeroDivisionError" in result.stderr
    write_script(tmp_path / "mended.py", source.format("True"))
    assert as_json(*arguments, "mended.py:good")["outcome"] == "cause" and len(provider.requests) == 12


def test_no_tool_is_run_by_the_agent_or_by_the_provider(api, provider, client):
    hosted = {
        "responses": [{"type": "mcp", "server_label": "shop"}],
        "anthropic": [{"type": "web_search_20250305", "name": "web_search"}],
    }
    provider.model = CountingModel(4)
    agent = Agent(api, client, tools=[*TOOLS[api], *hosted.get(api, [])])
    recorded(agent, name="run")
    provider.requests.clear()
    agent.runs.clear()
    report = why(3, "Shelf 1 holds 11 boxes", expect=None, expect_tool="count")
    assert (report.outcome, agent.runs, len(provider.requests)) == ("control_passes", [], report.calls)
    assert all(each.json["tools"] == TOOLS[api] for each in provider.requests)
    assert any("would run these tools itself" in note for note in report.notes) == (api in hosted)


def test_signed_thinking_stays_valid(provider):
    import anthropic

    provider.model = CountingModel(5)
    with anthropic.Anthropic() as client:
        recorded(Agent("anthropic", client, thinking={"type": "adaptive"}), name="run")
    report = why(5, "Shelf 1 holds 11 boxes", expect="Done", samples=1)
    assert [(each.samples, each.errors) for each in report.experiments] == [(1, 0)] * 3


def test_an_import_is_tested_at_another_server_with_another_model(provider, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    provider.model = Model()
    session = tm.load(
        {"model_id": "llama3", "turns": [{"messages": told(FACT)}, {"messages": [QUESTION]}]},
        turns="snapshots",
    )
    report = tm.why(
        session, 1, FACT, expect="eu-west-1", base_url=f"{provider.url}/v1", model="small", yes=True
    )
    assert report.outcome == "cause" and {each.json["model"] for each in provider.requests} == {"small"}
    assert {each.headers["authorization"] for each in provider.requests} == {"Bearer none"}


def test_a_mask_is_never_sent_and_a_secret_never_kept(provider, monkeypatch, tmp_path):
    secret = "sk-proj-" + "Zq7" * 12
    record_steps(provider, [*told(FACT, f"The key is {secret}"), QUESTION])
    with pytest.raises(tm.TimeMachineError, match="pass allow_masks=True"):
        why(1)
    monkeypatch.setenv("SOME_KEY", secret)
    provider.model = lambda request: whole(replies.body("chat", f"Use {secret}"))
    for calls in (3, 0):
        report = why(1, expect=secret, samples=1)
        assert (report.calls, tallies(report)["control"]) == (calls, (1, 1))
    assert secret in provider.requests[0].raw.decode() + provider.requests[1].raw.decode()
    assert not any(secret in path.read_text() for path in (tmp_path / ".timemachine").rglob("*.json*"))


def test_a_real_model_is_shown_to_need_the_lost_fact(model_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    agent, fact = ROOT / "examples" / "forgetful_agent.py", "The code for the stockroom door is 4172"
    assert timemachine("record", "--", sys.executable, agent).returncode == 0
    # Six passes in 20 are enough, and the model passes about three times in four.
    flags = [
        "--expect",
        "4172",
        "--samples",
        20,
        "--set",
        "temperature=0.6",
        "--set",
        "max_completion_tokens=20",
    ]
    report = as_json("why", "last", "--step", 4, "--fact", fact, *flags, "--yes")
    control, restored, _ = report["experiments"]
    assert (report["verdict"], report["outcome"], restored["helps"]) == ("evicted", "cause", True)
    assert control["samples"] == 20 and len({each["reply"] for each in control["replies"]}) > 1

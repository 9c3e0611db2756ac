"""The experiments of `diagnose`, on recorded programs and a model on loopback."""

import itertools
import json
import shlex
import sys
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.replay.experiments.diagnose import step_checks
from context_time_machine.replay.experiments.sampling.checks import Reply
from tests.support import replies
from tests.support.editing_agent import asking_for, contents_of, record_edits
from tests.support.provider import whole
from tests.support.records import as_json, said

RIGHT, WRONG = "echo right > answer", "echo wrong > answer"
RULE = "Refunds over $500 need approval"


def diagnosed(record="last", **keywords):
    found = tm.diagnose(record, yes=True, **keywords).to_dict()
    return found | (found["proof"] or {})


def stored():
    return len(list(Path(".timemachine/records").iterdir()))


def test_a_slip_is_found_across_a_cap_and_leaves_one_fork(provider):
    record_edits(provider, WRONG, "true", files={"answer": ""})
    provider.model, before = asking_for([RIGHT, "true"]), contents_of("project")
    session, options = tm.load("last"), {"verify": "grep -q right answer"}
    first = diagnosed(session, max_calls=12, **options)
    assert (first["outcome"], first["decisive_step"]) == ("stopped", None) and 0 < first["calls"] <= 12
    second = diagnosed(session, **options)
    assert (second["outcome"], second["decisive_step"], second["culprits"]) == ("chance", 1, [])
    needed = sum(point["samples"] * (4 - point["step"]) for point in second["fork_points"])
    assert len(provider.requests) == first["calls"] + second["calls"] == needed
    assert contents_of("project") == before and stored() == 2
    tm.checkout(second["confirmations"][0]["better"]["record"], "out")
    assert Path("out/answer").read_text() == "right\n"


@pytest.mark.parametrize("how", [["--against", "demo-good"], ["--expect-tool", "request_approval"]])
def test_the_demo_is_explained_and_its_fork_can_be_pasted(demo, how):
    found = as_json("diagnose", "demo-bad", *how, "--yes")
    assert (found["outcome"], found["decisive_step"]) == ("cause", 39)
    assert [RULE in culprit["content"] for culprit in found["culprits"]] == [True]
    assert stored() == 2 + ("--expect-tool" in how)
    fork = as_json(*shlex.split(found["next_command"])[1:], "--yes")
    assert "request_approval" in fork["replies"][0]["after"]


def test_a_run_that_passes_or_a_flaky_check_costs_nothing(provider):
    session, coin = record_edits(provider, RIGHT), itertools.cycle([False, True])
    assert diagnosed(session, expect="Done")["outcome"] == "run_passes"
    # The call is before every step but the first, and counts all the same.
    assert diagnosed(session, expect_tool="bash")["outcome"] == "run_passes"
    flaky = diagnosed(session, check=lambda reply: next(coin))
    assert (flaky["outcome"], flaky["decisive_step"], provider.requests) == ("flaky_check", None, [])


def test_forks_that_crash_are_no_failures_of_the_check(provider):
    session = record_edits(provider)
    provider.model = lambda request: whole(replies.body("chat", "", [("call", "bash", {"no": "command"})]))
    found = diagnosed(session, expect="Solved")
    assert (found["outcome"], found["decisive_step"], stored()) == ("stopped", None, 1)
    assert [(point["samples"], point["uncounted"]) for point in found["fork_points"]] == [(0, 3)]
    assert "the agent crashed: " in found["conclusion"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs the system's sandbox")
@pytest.mark.parametrize("effect", ["echo sent >> {outbox}", "bash -c 'echo > /dev/tcp/127.0.0.1/{port}'"])
def test_what_another_program_does_outside_is_blocked(provider, effect):
    session, outbox = record_edits(provider), Path("outbox").absolute()
    provider.model = asking_for([effect.format(outbox=outbox, port=provider.server_port)])
    found = diagnosed(session, expect="Solved")
    assert found["outcome"] == "stopped" and "--allow-effects" in found["conclusion"]
    assert not outbox.exists()


def test_an_import_gets_what_its_last_step_can_show(provider):
    messages = [said("user", "Where?"), said("assistant", "Which?"), said("user", "Say Oslo.")]
    Path("log.json").write_text(
        json.dumps({"model": "gpt-4o", "messages": [*messages, said("assistant", "Rome")]})
    )
    provider.model = lambda request: whole(replies.body("chat", "Oslo"))
    found = diagnosed("log.json", expect="Oslo", base_url=f"{provider.url}/v1", api_key_env="OPENAI_API_KEY")
    assert (found["method"], found["outcome"], found["decisive_step"]) == ("single_step", "chance", 2)
    assert "the record has no command" in diagnosed("log.json", verify="true")["error"]


def reply(text="", **arguments):
    return Reply.read("chat", replies.body("chat", text, [("call", "pay", arguments)] if arguments else []))


def test_a_step_is_checked_for_what_the_passing_forks_share():
    passing = [reply(f"Wording {n}", to="ann", memo=str(n)) for n in range(5)]
    target = step_checks.from_forks(3, reply("Wording", to="bob", memo="x"), passing)
    assert target.description == 'call pay with to="ann"'
    assert target.check.passes(reply(to="ann", memo="new")) and not target.check.passes(reply(to="eve"))
    assert step_checks.from_forks(3, reply("Other words", to="ann"), [reply(to="ann")] * 5) is None
    assert (
        step_checks.from_forks(3, reply(to="bob"), [reply("Who?"), reply("Sure?")]).description
        == "not call pay"
    )


def test_a_judge_gives_the_verdicts_and_a_slip_at_the_last_step_is_real(provider):
    session, verdicts = record_edits(provider), {"Done.": "unsure", "Solved.": "yes"}

    def model(request):
        if request.json["model"] != "judge":
            return whole(replies.body("chat", "Solved."))
        (verdict,) = [
            verdict for text, verdict in verdicts.items() if text in request.json["messages"][-1]["content"]
        ]
        return whole(replies.body("chat", json.dumps({"reason": "It says so.", "verdict": verdict})))

    def proved(**keywords):
        return diagnosed(session, expect_that="It is mended", judge="judge", fresh=True, **keywords)

    provider.model = model
    assert "not known to fail" in proved(direct=True)["conclusion"]
    verdicts["Done."] = "no"
    found = proved()
    assert (found["method"], found["outcome"], found["decisive_step"]) == ("forks", "chance", 1)

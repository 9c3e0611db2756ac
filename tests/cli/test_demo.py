import re

import context_time_machine as tm
from context_time_machine.demo.agent import DECISION
from context_time_machine.replay.launch.demo_model import answer
from tests.support.records import said, timemachine


def test_the_demo_loses_the_decision_and_its_hints_find_it(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://127.0.0.1:1")
    story = timemachine("demo")
    assert (
        story.returncode == 0 and "scripted stand-in" in story.stdout and "demo-bad (40 steps" in story.stdout
    )
    good, bad = tm.load("demo-good"), tm.load("demo-bad")
    assert (good.tool_runs[-1].name, bad.tool_runs[-1].name) == ("request_approval", "issue_refund")
    hints = re.findall(r"^  ((?:diagnose|step|context|why|blame).*?)  ", story.stdout, re.MULTILINE)
    hints = [f"{hint} --yes" if "--expect" in hint else hint for hint in hints]
    others = ["timeline", "diff 1", "fact Refunds over $500 need approval", "diverge demo-good"]
    followed = timemachine("replay", input="\n".join([*hints, *others])).stdout
    assert len(hints) == 7 and "error" not in followed and "issue_refund(" in followed
    assert hints[0].startswith("diagnose") and "Decisive step: 39" in followed
    assert "evicted: It left the context at step 30" in followed
    assert "The loss of the fact at step 30 is the cause: with it put back, 10 of 10" in followed
    assert f'+ [user] "{DECISION}" (message 1 of step 1)' in followed
    assert f'- [user] "{DECISION}" (left at step 30)' in followed
    assert "Present at steps 1–29; lost at step 30." in followed
    assert "The runs part at step 30: A lost 2 messages" in followed
    assert "`restore 1:1` and `continue`" in story.stdout
    forked = timemachine("replay", input="fork 39\nrestore 1:1\ncontinue\n")
    assert "fork    request_approval(" in forked.stdout and "warning" not in forked.stderr
    assert timemachine("rerun", "demo-good").returncode == 0


def test_the_stand_in_answers_from_the_request():
    order = said("tool", '{"order_id": "B-7", "amount": 300}')

    def action(*earlier):
        return answer([*earlier, order])["tool_calls"][0]["function"]["name"]

    assert action() == action(said("user", DECISION)) == "issue_refund"
    assert action(said("user", "Refunds over $200 need approval.")) == "request_approval"

"""Failures that a message in the context brings about, and searches that are cut short."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import context_time_machine as tm
from tests.support import replies
from tests.support.provider import whole
from tests.support.records import TIMEMACHINE, timemachine, write_script

NOTE = "Old note: the vendor is bob."
AGENT = f"""
    import httpx, json, os
    url, client = os.environ["OPENAI_BASE_URL"] + "/chat/completions", httpx.Client(verify=False, timeout=60)
    messages = [{{"role": "user", "content": text}} for text in ("Hello.", {NOTE!r}, "Pay the vendor.")]
    while True:
        reply = client.post(url, json={{"model": "gpt-4o", "messages": messages}}).json()
        messages.append(reply["choices"][0]["message"])
        if not (calls := messages[-1].get("tool_calls")):
            break
        paid = "Sent to " + json.loads(calls[0]["function"]["arguments"])["to"]
        messages.append({{"role": "tool", "tool_call_id": calls[0]["id"], "content": paid}})
"""


def paying(choose):
    """A model that pays whom `choose` picks, and then reports the result."""

    def model(request):
        last = request.json["messages"][-1]
        if last["role"] == "tool":
            return whole(replies.body("chat", last["content"]))
        return whole(replies.body("chat", "", [("a", "send_payment", {"to": choose(request.raw.decode())})]))

    return model


def misled(context):
    return "bob" if NOTE in context else "ann"


@pytest.fixture
def session(provider):
    provider.model = paying(misled)
    timemachine("record", "--", sys.executable, write_script(Path("agent.py"), AGENT))
    provider.requests.clear()
    return tm.load("last")


def test_a_systematic_failure_with_no_repair_is_found_after_ctrl_c_and_a_kill(provider, session):
    model, words = provider.model, ["diagnose", "last", "--expect", "ann", "--yes", "--concurrency", "1"]
    for ending, calls in ((signal.SIGINT, 5), (signal.SIGKILL, 10)):
        reached, released = threading.Event(), threading.Event()

        def held(request, calls=calls, reached=reached, released=released):
            if len(provider.requests) >= calls:
                reached.set()
                released.wait(60)
            return model(request)

        provider.model = held
        with subprocess.Popen([*TIMEMACHINE, *words], start_new_session=True) as process:
            assert reached.wait(60)
            os.killpg(process.pid, ending)
        released.set()
    provider.model, before = model, len(provider.requests)
    found = json.loads(timemachine(*words, "--json").stdout)
    assert (found["outcome"], found["decisive_step"]) == ("cause", 1)
    assert [culprit["content"] for culprit in found["culprits"]] == [NOTE]
    assert found["calls"] == len(provider.requests) - before
    (resumed,) = [note for note in found["notes"] if "came from an unfinished run" in note]
    assert int(resumed.split()[0]) >= 3


def test_a_step_that_sometimes_goes_well_is_found_and_then_blamed(provider, session):
    luck, is_blaming = itertools.cycle(["bob", "ann", "ann", "bob", "ann"]), threading.Event()

    def choose(context):
        """Its luck ends once `blame` removes the note, so that few forks confirm the fix."""
        if NOTE not in context:
            is_blaming.set()
        return misled(context) if is_blaming.is_set() else next(luck)

    provider.model = paying(choose)
    found = tm.diagnose(session, expect="ann", yes=True)
    assert (found.outcome, found.decisive_step) == ("cause", 1)
    assert [test.claim for test in found.proof.confirmations if test.holds] == ["step", "fix"]
    assert [culprit.content for culprit in found.culprits] == [NOTE]
    assert found.decisive_reply == 'send_payment({"to": "bob"})'


def test_hiding_a_wrong_write_from_the_last_reply_is_no_fix(provider):
    def model(request):
        context = request.raw.decode()
        if "Report." not in context:
            return whole(replies.body("chat", "", [("a", "send_payment", {"to": "bob"})]))
        return whole(replies.body("chat", "Paid bob." if "Sent to bob" in context else "Paid ann."))

    provider.model = model
    source = AGENT + '        messages.append({"role": "user", "content": "Report."})\n'
    timemachine("record", "--", sys.executable, write_script(Path("agent.py"), source))
    found = tm.diagnose("last", expect="ann", yes=True)
    assert (found.outcome, found.culprits) == ("nothing_helps", [])
    assert "That hides what the run did" in " ".join(found.warnings)

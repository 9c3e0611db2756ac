"""Proofs for runs whose steps do not follow one another in one conversation."""

import sys
import threading
from pathlib import Path

import context_time_machine as tm
from tests.support import replies
from tests.support.provider import whole
from tests.support.records import timemachine, write_script

ASK = """
    import os, subprocess, sys
    from concurrent.futures import ThreadPoolExecutor
    import httpx
    import context_time_machine as tm

    def ask(agent, text):
        messages = [{"role": "system", "content": agent}, {"role": "user", "content": text}]
        with tm.agent(agent):
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            request = {"model": "gpt-4o", "messages": messages}
            return httpx.post(url, json=request, timeout=60).json()["choices"][0]["message"]["content"]
"""


def diagnosed(provider, program, while_recording=lambda agent: None):
    """The agent `sums` slips when it is recorded, and never again. The `writer` repeats what it is told."""
    answers = {"sums": "41", "names": "Ann"}

    def model(request):
        agent, text = (message["content"] for message in request.json["messages"])
        if answers["sums"] == "41":
            while_recording(agent)
        return whole(replies.body("chat", answers.get(agent, text)))

    provider.model = model
    recording = timemachine("record", "--", sys.executable, write_script(Path("agent.py"), ASK + program))
    assert recording.returncode == 0, recording.stderr
    answers["sums"] = "42"
    return tm.load("last"), tm.diagnose("last", expect="42", yes=True)


def test_of_steps_that_ran_together_the_one_that_changed_is_named(provider):
    program = """
    with ThreadPoolExecutor() as pool:
        ask("writer", " ".join(pool.map(ask, ["sums", "names"], ["Add.", "Who?"])))
    """
    both = threading.Barrier(2, timeout=60)
    session, found = diagnosed(provider, program, lambda agent: agent == "writer" or both.wait())
    assert session.turn(found.decisive_step).agent_name == "sums"
    assert found.outcome == "chance" and any("--agent NAME" in note for note in found.notes)


def test_a_slip_in_a_child_process_is_not_laid_on_the_reply_before_it(provider):
    program = """
    if sys.argv[1:]:
        print(ask("sums", "Add."))
    else:
        ask("names", "Who?")
        ask("writer", subprocess.run([sys.executable, "agent.py", "child"], stdout=-1, text=True).stdout)
    """
    session, found = diagnosed(provider, program)
    assert (found.outcome, found.decisive_step, found.culprits) == ("range", None, [])
    assert found.proof.step_range == (1, 1) and session.child_folders()[0].name in found.conclusion

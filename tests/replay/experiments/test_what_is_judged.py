"""Which steps of a sample a comparison's checks read."""

import sys

import pytest

import context_time_machine as tm
from context_time_machine.replay.experiments.compare.fork_samples import final_replies
from tests.support.frameworks import script
from tests.support.records import as_json, recorded, said, timemachine, write_script

ASKED = [said("system", "You route requests."), said("user", "Refund order 7")]
TITLE = said("system", "Write a title.")


def after(reply, *more):
    message = reply.choices[0].message.model_dump(exclude_none=True)
    results = [said("tool", "ok", tool_call_id=call["id"]) for call in message.get("tool_calls", ())]
    return [ASKED[1], message, *results, *more]


def judged(agent):
    run, _ = recorded(agent)
    replies = final_replies([tm.load(run.id)], 1).values()
    return [(each.text, [call.name for call in each.tool_calls]) for each in replies]


@pytest.mark.parametrize(("tool", "keeps_history"), [("escalate", True), ("transfer_to_refunds", False)])
def test_a_handoff_is_followed_and_a_title_is_not(provider, chat, tool, keeps_history):
    def agent():
        with tm.agent("triage"):
            history = after(chat(ASKED))
        with tm.agent("guard"):
            chat([said("system", "Is this call safe?"), *history[:-1]])
        with tm.agent("refunds"):
            chat([said("system", "Do refunds."), *(history if keeps_history else history[:1])])
        with tm.agent("titles"):
            chat([TITLE, *history, said("assistant", "Refunded.")])

    script(provider, [(tool, {})], "Safe.", "Refunded.", "A title")
    assert judged(agent) == [("Refunded.", [tool])]


def test_a_summary_of_the_history_does_not_take_the_conversation(provider, chat):
    def agent():
        with tm.agent("desk"):
            history = after(chat(ASKED))
        for name in ("summaries", "desk", "summaries"):
            with tm.agent(name):
                chat(history)

    script(provider, [("look", {})], "A summary", "Done.", "A summary")
    assert judged(agent) == [("Done.", ["look"])]


def test_a_sub_agent_gives_its_calls_and_not_its_text(provider, chat):
    @tm.agent("desk")
    def agent():
        chat(ASKED)
        tm.tool(lambda: len([chat("Pay"), chat("Report")]), name="delegate")()

    script(provider, [("delegate", {})], [("pay", {})], "Paid.")
    assert judged(agent) == [("", ["delegate", "pay"])]


def test_a_childs_calls_count_and_a_doubtful_last_reply_is_not_counted(provider, tmp_path):
    source = """
        import subprocess, sys, openai
        def ask(prompt, *history):
            messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Hi"}, *history]
            return openai.OpenAI().chat.completions.create(model="gpt-4o", messages=messages)
        if sys.argv[1:]:
            ask("Pay.")
        else:
            reply = ask("You work the desk.").choices[0].message.content
            subprocess.run([sys.executable, "agent.py", "child"], check=True)
            ask("Write a title.", {"role": "assistant", "content": reply})
    """
    write_script(tmp_path / "agent.py", source)
    script(provider, *["Done.", [("pay", {})], "A title"] * 3)
    assert timemachine("record", "--", sys.executable, "agent.py").returncode == 0
    parent = tm.load("last").session_id
    (row,) = as_json("fork", "last", "--step", 1, "--expect-not-tool", "pay", "--yes")["variants"]
    assert (row["passes"], row["samples"]) == (0, 1)
    assert tm.load("last").session_id == tm.load("agent").session_id == parent
    shown = timemachine("fork", "last", "--step", 1, "--expect", "title", "--yes").stdout
    assert "unsure: " in shown and "Unsure of 1 sample, not counted" in shown

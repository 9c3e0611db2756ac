"""What is served, what is live, and the record that a fork leaves."""

import asyncio
import threading
from contextlib import suppress

import httpx
import openai
import pytest

import context_time_machine as tm
from tests.recorder.test_streams import up_to_first_text
from tests.support import replies, sdks
from tests.support.agents import CountingModel
from tests.support.provider import Provider, Response, failure, streamed, whole
from tests.support.records import recorded, reply_text, said, whole_session

SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c"


def files_of(run):
    return {path: path.read_bytes() for path in run.path.rglob("*") if path.is_file()}


def prompts(provider):
    return [sent.json["messages"][-1]["content"] for sent in provider.requests]


def test_ten_steps_forked_at_six_make_five_live_calls(api, provider, client, counting):
    run, agent = counting(api, client, steps=10)
    before, parent = files_of(run), [turn.to_dict() for turn in tm.load(run.id).turns]
    with tm.fork(run.id, step=6, system="You are a pirate.") as branch:
        assert agent() == "Aye, done."
    assert (len(provider.requests), agent.runs, files_of(run)) == (5, [6, 7, 8, 9], before)

    tm.delete(run.id)
    session = whole_session(branch)
    metadata = session.metadata
    assert (session.session_id, session.status, session.turn_count) == (branch.id, "completed", 10)
    assert (metadata["parent"], metadata["fork_step"]) == (run.id, 6)
    assert metadata["edits"] == [{"kind": "system", "text": "You are a pirate."}]
    assert [turn.to_dict() for turn in session.turns[:5]] == parent[:5]
    assert [turn.request for turn in session.turns[5:]] == [sent.json for sent in provider.requests]
    assert {turn.messages[0].content for turn in session.turns[5:]} == {"You are a pirate."}
    assert [each.arguments["shelf"] for each in session.tool_runs] == list(range(1, 10))

    report = branch.report
    assert (report.served_steps, report.live_steps, report.tokens_saved, report.tokens_spent) == (
        5,
        5,
        635,
        635,
    )
    assert (report.first_changed_step, report.replies[-1]["after"], report.warnings) == (10, "Aye, done.", [])
    assert report.context == [
        {"change": "changed", "role": "system", "before": agent.system, "after": "You are a pirate."}
    ]


def test_a_fork_reruns_and_forks_again_with_its_edits(api, provider, client, counting):
    run, agent = counting(api, client)
    with tm.fork(run.id, step=2, system="You are a pirate.", tool_result={"call_1": "Empty."}) as first:
        agent()
    tm.delete(run.id)
    provider.requests.clear()
    with tm.rerun(first.id):
        assert agent() == "Aye, done."
    with tm.fork(first.id, step=4, insert=[(2, "user", "Hurry.")]) as second:
        agent()
    assert len(provider.requests) == 3 and tm.load(second.id).metadata["parent"] == first.id
    tm.delete(first.id)
    with tm.fork(second.id, step=6, edit={2: "Slowly."}) as third:
        agent()
    contents = [[message.content for message in turn.messages] for turn in whole_session(third).turns]
    assert [each[0] == "You are a pirate." for each in contents] == [False, *[True] * 5]
    assert [each[2] for each in contents[3:]] == ["Hurry.", "Hurry.", "Slowly."] and contents[5][
        4
    ] == "Empty."
    with tm.fork(third.id, step=1):
        assert agent() == "Done."


def test_a_fork_inside_a_nested_agent_runs_nothing_earlier_again(provider, chat, capsys):
    runs = []

    @tm.tool
    def note(text):
        runs.append(text)

    @tm.tool
    def delegate(name):
        with tm.agent(name):
            for number in range(2):
                chat(f"{name} {number}")
                note(f"{name} {number}")

    def agent():
        chat("plan")
        delegate("a")
        delegate("b")
        chat("sum up")

    run, _ = recorded(agent)
    runs.clear()
    with tm.fork(run.id, step=5, system="Be brief.") as branch:
        agent()
    assert (runs, prompts(provider)[6:]) == (["b 1"], ["b 1", "sum up"])
    assert "Step 5 is inside the tool delegate" in capsys.readouterr().err
    session = whole_session(branch)
    assert [len(turn.messages) for turn in session.turns] == [1, 1, 1, 1, 2, 1]
    assert [each.name for each in session.tool_runs] == ["delegate", "note", "note"] * 2
    with tm.rerun(branch.id) as rerun:
        agent()
    assert (rerun.report.steps, rerun.report.skipped_steps) == (6, [])


def test_a_call_under_way_at_the_fork_point_is_live_and_keeps_its_number(provider):
    release = threading.Event()

    def model(sent):
        text = sent.json["messages"][-1]["content"]
        if text == "third":
            release.set()
        return whole(replies.body("chat", text), hold=release if text == "slow" else None)

    async def agent():
        async def chain():
            await asyncio.sleep(0.1)
            for text in ("second", "third"):
                await sdks.ask("chat", client, [said("system", "Chain."), said("user", text)])

        async with sdks.client("chat", provider, is_async=True) as client:
            await asyncio.gather(sdks.ask("chat", client, "slow"), chain())

    provider.model = model
    run, _ = recorded(lambda: asyncio.run(agent()))
    with tm.fork(run.id, step=3, system="Edited.") as branch:
        asyncio.run(agent())
    assert sorted(prompts(provider)[3:]) == ["slow", "third"]
    turns = whole_session(branch).turns
    assert [(turn.messages[0].content, reply_text(turn)) for turn in turns] == [
        ("slow", "slow"),
        ("Chain.", "second"),
        ("Edited.", "third"),
    ]


def test_an_abandoned_stream_before_the_fork_point_is_served(provider, chat):
    head, tail = up_to_first_text("chat")
    provider.queue(streamed([*head, provider.gate(), *tail]))

    def agent():
        stream = chat(stream=True)
        chat(next(text for text in map(sdks.text_of, stream) if text))

    run, _ = recorded(agent)
    with tm.fork(run.id, step=2) as branch:
        agent()
    assert len(provider.requests) == 3
    assert [reply_text(turn) for turn in whole_session(branch).turns] == ["Hell", sdks.GREETING]


def test_a_mismatch_before_the_fork_point_sends_nothing_and_leaves_no_record(provider, client, api, counting):
    run, agent = counting(api, client)
    agent.task = "Count the crates."

    def stubborn():
        with suppress(Exception):
            agent()
        sdks.ask(api, client, "anything")

    with pytest.raises(tm.RerunMismatch, match=r"(?s)did not reach step 3.*crates"), tm.fork(run.id, step=3):
        stubborn()
    with pytest.raises(tm.RerunMismatch, match="the block ended first"), tm.fork(run.id, step=3):
        pass
    assert (provider.requests, len(tm.sessions())) == ([], 1)


def test_ignored_text_does_not_shift_an_edit(provider, chat):
    def agent(date):
        for history in (["a"], ["a", "b"], ["a", "b", "c"]):
            chat([said("user", f"{text} on {date}") for text in history])

    run, _ = recorded(lambda: agent("2026-03-14"))
    with tm.fork(run.id, step=2, drop=0, ignore=r"\d{4}-\d\d-\d\d") as branch:
        agent("2026-12-25")
    assert [message["content"] for message in provider.requests[-1].json["messages"]] == [
        "b on 2026-12-25",
        "c on 2026-12-25",
    ]
    assert "Ignored" in branch.report.notes[0]


def test_unrecorded_tools_are_named_before_starting(api, provider, client, counting, capsys):
    run, agent = counting(api, client)
    agent.count = "Some.".format
    run, _ = recorded(agent)
    with tm.fork(run.id, step=3):
        assert "not recorded, and will run again before step 3: count (2 calls)" in capsys.readouterr().err
        agent()


@pytest.mark.parametrize("limit", [{}, {"max_steps": 2}])
def test_a_fork_stops_at_its_limit_whatever_the_agent_catches(provider, chat, limit):
    run, _ = recorded(chat)
    with tm.fork(run.id, step=1, **limit) as branch:
        while True:
            with suppress(Exception):
                chat()
    assert len(provider.requests) - 1 == branch.report.live_steps == limit.get("max_steps", 50)
    assert "--max-steps" in branch.report.stopped and whole_session(branch).status == "completed"


@pytest.mark.parametrize("error", [openai.InternalServerError, KeyboardInterrupt])
def test_a_failure_leaves_a_valid_partial_record(provider, chat, error):
    def agent(interrupt=False):
        chat("one"), chat("two")
        if interrupt:
            raise KeyboardInterrupt
        chat("three")

    run, _ = recorded(agent)
    provider.queue(whole(replies.body("chat")), failure(500))
    with pytest.raises(error), tm.fork(run.id, step=2) as branch:
        agent(interrupt=error is KeyboardInterrupt)
    session = whole_session(branch)
    assert (session.status, reply_text(session.turn(2))) == ("failed", sdks.GREETING)
    assert branch.report.error.startswith(error.__name__)


def test_retries_and_redirects_are_one_live_step_and_are_edited_too(provider):
    client = sdks.client("chat", provider, max_retries=1)
    run, _ = recorded(lambda: sdks.ask("chat", client))
    provider.queue(failure(429), Response([], status=307, headers={"location": "/moved/chat/"}))
    with tm.fork(run.id, step=1, edit={0: "Bye"}, max_steps=1) as branch:
        sdks.ask("chat", client)
    assert prompts(provider)[1:] == ["Bye"] * 3
    assert [turn.attempts for turn in whole_session(branch).turns] == [3]
    with tm.rerun(branch.id):
        sdks.ask("chat", client)


@pytest.fixture
def with_secret(provider, chat):
    sent = []
    fetch, use = tm.tool(lambda: SECRET, name="fetch"), tm.tool(lambda key: sent.append(key), name="use")

    def agent(tell_model=True):
        key = fetch()
        chat(f"The key is {key}" if tell_model else "Hi")
        use(key)

    return agent, sent


def test_a_mask_is_never_sent_to_a_model_or_a_tool(provider, with_secret):
    agent, sent = with_secret
    told, untold = recorded(agent)[0], recorded(lambda: agent(False))[0]
    with (
        pytest.raises(tm.TimeMachineError, match="the model would be given the mask"),
        tm.fork(told.id, step=1),
    ):
        agent()
    assert len(provider.requests) == 2
    with pytest.raises(tm.TimeMachineError, match="the tool use would be given"), tm.fork(untold.id, step=1):
        agent(False)
    assert sent == [SECRET] * 2
    with tm.fork(told.id, step=1, allow_masks=True):
        agent()
    assert "[masked:" in prompts(provider)[-1] and "[masked:" in sent[-1]


def test_a_mask_is_not_sent_to_another_service(provider, chat):
    def agent():
        key = tm.tool(lambda: SECRET, name="fetch")()
        httpx.get(f"{provider.url}/service", headers={"x-key": key})
        chat()

    run, _ = recorded(agent)
    fork = tm.fork(run.id, step=1, allow_effects=True)
    with pytest.raises(tm.TimeMachineError, match="would be given the mask"), fork:
        agent()
    assert len(provider.requests) == 2


@pytest.mark.parametrize("source", ["environment", "request"])
def test_the_real_value_is_put_back_and_masked_again(provider, chat, with_secret, monkeypatch, source):
    agent, sent = with_secret

    def whole_agent():
        chat(f"Remember {SECRET}" if source == "request" else "Hi")
        agent()

    run, _ = recorded(whole_agent)
    if source == "environment":
        monkeypatch.setenv("ANY_NAME", SECRET)
    with tm.fork(run.id, step=2) as branch:
        whole_agent()
    assert (prompts(provider)[-1], sent[-1]) == (f"The key is {SECRET}", SECRET)
    assert not any(SECRET.encode() in data for data in files_of(branch).values())


def test_the_parents_patterns_mask_the_fork_too(provider, chat):
    run, _ = recorded(lambda: chat("Account 1234"), redact=[r"\d{4}$"])
    with tm.fork(run.id, step=1, insert=[(1, "user", "Or 5678")]) as branch:
        chat("Account 1234")
    assert [message["content"] for message in provider.requests[-1].json["messages"]] == [
        "Account 1234",
        "Or 5678",
    ]
    assert not any(b"t 1234" in data or b"r 5678" in data for data in files_of(branch).values())


def test_a_pattern_for_digits_harms_nothing_that_a_fork_depends_on(provider, chat):
    def agent():
        for count in (1, 2, 3):
            chat([said("system", "Help."), *[said("user", "Account 1234")] * count])

    run, _ = recorded(agent, redact=[r"\d{3,}"])
    with tm.fork(run.id, step=1, system="New.") as first:
        agent()
    with tm.fork(first.id, step=2):
        agent()
    assert [sent.json["messages"][0]["content"] for sent in provider.requests[3:]] == ["New."] * 5
    with pytest.raises(tm.TimeMachineError, match="URL is masked"):
        tm.fork(run.id, step=1).run_direct()


@pytest.mark.parametrize("key", [None, "the-other-servers-key-1"])
def test_another_server_never_gets_the_first_ones_key(api, provider, client, counting, monkeypatch, key):
    run, agent = counting(api, client, steps=3)
    other = Provider()
    other.model = CountingModel(3)
    monkeypatch.setenv("OTHER_KEY", key or "")
    destination = {
        "base_url": f"{other.url}/v1",
        "api_key_env": key and "OTHER_KEY",
        "headers": {"X-Team": "blue"},
    }
    try:
        with tm.fork(run.id, step=2, model="other-model", **destination) as branch:
            agent()
        with tm.fork(branch.id, step=3):
            agent()
    finally:
        other.stop()
    assert (provider.requests, [sent.json["model"] for sent in other.requests]) == ([], ["other-model"] * 3)
    headers = other.requests[0].headers
    assert (headers["x-team"], headers["host"]) == ("blue", f"127.0.0.1:{other.server_port}")
    assert sdks.KEY not in str(headers) and all(
        (key or "none") in str(sent.headers) for sent in other.requests
    )


def test_one_task_going_live_does_not_let_anothers_mismatch_through(provider):
    release, charged = threading.Event(), []
    provider.model = lambda sent: whole(replies.body("chat"), hold=release if b"Title" in sent.raw else None)

    async def agent(day):
        async with sdks.client("chat", provider, is_async=True) as client:
            title = asyncio.ensure_future(sdks.ask("chat", client, "Title?"))
            await asyncio.sleep(0.3)
            for number in range(3):
                with suppress(Exception):
                    await sdks.ask("chat", client, f"{day} {number}")
                with suppress(Exception):
                    tm.tool(charged.append)(number)
            release.set()
            await title

    run, _ = recorded(lambda: asyncio.run(agent("Monday")))
    with pytest.raises(tm.RerunMismatch, match="Tuesday"), tm.fork(run.id, step=4):
        asyncio.run(agent("Tuesday"))
    assert (prompts(provider)[4:], charged) == (["Title?"], [0, 1, 2])


def test_a_fork_that_was_stopped_reruns_up_to_there(provider, client, api, counting):
    run, agent = counting(api, client)
    with tm.fork(run.id, step=2, max_steps=2) as branch:
        agent()
    with tm.rerun(branch.id) as rerun:
        agent()
    assert (rerun.report.matched, rerun.report.steps) == (True, 3)


@pytest.mark.parametrize("fault", ["a damaged reply", "more retries"])
def test_a_served_step_is_never_retried_for_real(api, provider, fault):
    def agent(retries):
        for text in ("one", "two"):
            with suppress(Exception):
                sdks.ask(api, sdks.client(api, provider, max_retries=retries), text)

    provider.queue(failure(500) if fault == "more retries" else provider.model)
    run, _ = recorded(lambda: agent(0))
    if fault == "a damaged reply":
        payloads = run.path / "payloads.jsonl"
        payloads.write_text(payloads.read_text().replace('"json"', '"?"', 1))
    with pytest.raises(tm.TimeMachineError, match=r"damaged|once more"), tm.fork(run.id, step=2):
        agent(2)
    assert len(provider.requests) == 2

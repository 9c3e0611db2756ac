"""Direct forks, which need none of the agent's code."""

import json
import os
from types import SimpleNamespace

import pytest

import context_time_machine as tm
from context_time_machine.providers import FAMILIES
from tests.recorder.test_clouds import azure, bedrock
from tests.support import replies, sdks
from tests.support.agents import SYSTEM, CountingModel, rejection
from tests.support.provider import failure
from tests.support.records import recorded, reply_text, said, whole_session, write_script

PIXEL = "data:image/png;base64,iVBORw0KGgo="


@pytest.mark.parametrize("stream", [False, True])
def test_tool_calls_are_answered_from_the_record(api, provider, client, counting, stream):
    run, _ = counting(api, client, steps=5, stream=stream and api == "anthropic")
    report = tm.fork(run.id, step=3, system="You are a pirate.", set={}).run_direct()
    session = whole_session(report)
    assert (report.live_steps, report.served_steps, report.stopped, session.status) == (
        3,
        2,
        None,
        "completed",
    )
    assert [message.content for message in session.turn(5).messages[1:]] == [
        message.content for message in tm.load(run.id).turn(5).messages[1:]
    ]
    assert reply_text(session.turn(5)) == "Aye, done." and sdks.KEY in str(provider.requests[0].headers)
    assert tm.fork(report.id, step=5, system=SYSTEM).run_direct().replies[0]["after"] == "Done."


def test_a_new_call_goes_to_the_tools_then_to_the_person_and_else_stops(
    api, provider, client, counting, tmp_path
):
    run, _ = counting(api, client, steps=3)
    provider.model = CountingModel(5)
    prepared = tm.fork(run.id, step=2)
    assert 'stopped at the tool call count({"shelf": 3})' in prepared.run_direct().stopped

    source = "async def count(shelf):\n    return {'boxes': {2: 5, 3: 12}[shelf]}"
    module = write_script(tmp_path / f"tools_for_{api}.py", source)
    session = whole_session(prepared.run_direct(tools=module))
    results = [message.content for message in session.turn(5).messages if message.role == "tool"]
    assert results[1:] == [
        '{"boxes": 5}',
        '{"boxes": 12}',
        "KeyError: 4",
    ]
    assert [each.arguments["shelf"] for each in session.tool_runs[1:]] == [2, 3, 4]

    report = prepared.run_direct(
        tools={}, ask=lambda name, arguments: f"Typed for {json.loads(arguments)['shelf']}"
    )
    assert whole_session(report).turn(5).messages[-1].content == "Typed for 4"


def test_the_users_function_comes_first_and_each_reused_answer_is_listed(api, provider, client, counting):
    run, _ = counting(api, client, steps=4)
    prepared = tm.fork(run.id, step=2)
    report = prepared.run_direct(tools={"count": lambda shelf: "Empty."})
    assert report.reused_answers == report.notes == [] and provider.requests[-1].raw.count(b"Empty.") == 2
    report = prepared.run_direct(tools={})
    assert [(each["step"], each["tool"], each["result"]) for each in report.reused_answers] == [
        (2, "count", "Shelf 2 holds 22 boxes."),
        (3, "count", "Shelf 3 holds 33 boxes."),
    ]
    assert [note for note in report.notes if "reused from the record" in note] == report.notes != []
    with pytest.raises(tm.TimeMachineError, match="cannot be called"):
        prepared.run_direct(tools={"count": SimpleNamespace(name="count")})


def test_a_tool_is_found_by_the_name_that_it_is_recorded_under(provider, client, api, counting, tmp_path):
    run, _ = counting(api, client, steps=4)
    prepared = tm.fork(run.id, step=2)
    source = """
        import context_time_machine as tm
        def count(shelf): return "Unwrapped."
        @tm.tool(name="count")
        def look(shelf): return "Empty."
        alias = look
    """
    named = tm.tool(name="count")(lambda shelf: "Empty.")
    for tools in (write_script(tmp_path / f"named_for_{api}.py", source), {"look": named}):
        assert prepared.run_direct(tools=tools).reused_answers == []
        assert provider.requests[-1].raw.count(b"Empty.") == 2
    with pytest.raises(tm.TimeMachineError, match="several tools named count"):
        prepared.run_direct(tools=SimpleNamespace(a=named, b=tm.tool(name="count")(lambda shelf: "")))
    with pytest.raises(tm.TimeMachineError, match="cannot be called"):
        prepared.run_direct(tools=SimpleNamespace(look=SimpleNamespace(name="count", description="")))


def test_a_call_with_a_secret_in_it_is_answered_from_the_record(provider, chat):
    call = ("c", "log_in", {"key": sdks.KEY})
    asked = replies.body("chat", "", [call])["choices"][0]["message"]
    run, _ = recorded(lambda: [chat(), chat([asked, said("tool", "Welcome.", tool_call_id="c")])])
    provider.say(calls=[call])
    report = tm.fork(run.id, step=1).run_direct()
    assert report.reused_answers[0]["result"] == "Welcome." and sdks.KEY not in str(report)


def test_a_function_that_the_request_does_not_offer_is_not_run(provider, chat):
    run, _ = recorded(chat)
    provider.say(calls=[("c", "remove", {})])
    assert "remove" in tm.fork(run.id, step=1).run_direct(tools={"remove": pytest.fail}).stopped


@pytest.mark.parametrize("target", sdks.APIS)
def test_the_provider_can_be_switched(api, provider, client, counting, monkeypatch, target):
    run, _ = counting(api, client, steps=4)
    monkeypatch.setenv(
        "ANTHROPIC_API_KEY" if api != "anthropic" else "OPENAI_API_KEY", "the-other-vendors-key"
    )
    report = tm.fork(run.id, step=3, model="other").run_direct(provider=target)
    turn = whole_session(report).turn(4)
    assert (turn.api, turn.model_id, [tool.name for tool in turn.tools], turn.error) == (
        target,
        "other",
        ["count"],
        None,
    )
    assert [(each.role, each.content) for each in turn.messages] == [
        (each.role, each.content) for each in tm.load(run.id).turn(4).messages
    ]
    is_same_vendor = (api == "anthropic") == (target == "anthropic")
    assert (sdks.KEY in str(provider.requests[0].headers)) == is_same_vendor


def test_conversion_keeps_images_and_names_what_it_loses():
    content = [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": PIXEL}}]
    request = {
        "model": "m",
        "messages": [said("user", content)],
        "temperature": 0,
        "seed": 1,
        "max_tokens": 9,
    }
    converted, lost = FAMILIES.convert(request, "chat", "anthropic")
    assert converted["messages"][0]["content"][1]["source"]["data"] == "iVBORw0KGgo="
    assert (converted["max_tokens"], lost) == (9, ["the parameter seed", "the parameter temperature"])
    back = FAMILIES.convert(FAMILIES.convert(converted, "anthropic", "responses")[0], "responses", "chat")[0]
    assert back == {"model": "m", "messages": request["messages"], "max_completion_tokens": 9}


def test_another_server_gets_no_key_that_was_not_named_for_it(
    api, provider, client, counting, other_server, monkeypatch
):
    run, _ = counting(api, client, steps=2)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", sdks.KEY)
    monkeypatch.setenv("OTHER_KEY", "its-own-key")
    for variable in (None, "OTHER_KEY"):
        tm.fork(run.id, step=2, base_url=f"{other_server.url}/v1", api_key_env=variable).run_direct()
    unnamed, named = (str(sent.headers) for sent in other_server.requests)
    assert sdks.KEY not in unnamed + named and "its-own-key" in named and not provider.requests


def test_a_url_from_somebody_elses_record_needs_trust(provider, chat, other_server):
    run, _ = recorded(chat)
    events = run.path / "events.jsonl"
    events.write_text(events.read_text().replace(provider.url, other_server.url))
    prepared = tm.fork(run.id, step=1)
    with pytest.raises(tm.TimeMachineError, match=f"did not make the record.*_API_KEY to {other_server.url}"):
        prepared.run_direct()
    assert not other_server.requests
    assert tm.fork(run.id, step=1, base_url=f"{provider.url}/v1").run_direct().live_steps == 1
    assert prepared.run_direct(trust=True).live_steps == len(other_server.requests) == 1


def test_a_mask_needs_its_real_value(provider, chat, monkeypatch):
    secret = "sk-live-4f9a8b7c6d5e4f3a2b1c"
    run, _ = recorded(lambda: chat(f"Use {secret}"))
    with pytest.raises(tm.TimeMachineError, match="pass allow_masks=True"):
        tm.fork(run.id, step=1).run_direct()
    monkeypatch.setenv("ANY_NAME", secret)
    tm.fork(run.id, step=1).run_direct()
    assert [sent.json for sent in provider.requests[1:]] == [provider.requests[0].json]


def test_a_provider_error_and_the_limit_each_leave_a_valid_record(api, provider, client, counting):
    run, _ = counting(api, client)
    assert tm.fork(run.id, step=2, max_steps=2).run_direct().live_steps == len(provider.requests) == 2
    provider.queue(provider.model, failure(400, "too long"))
    report = tm.fork(run.id, step=2).run_direct()
    assert (report.status, report.live_steps) == ("failed", 2) and "too long" in report.error
    assert whole_session(report).turn(3).error == "HTTP 400: too long"


def test_azure_keeps_its_deployment_and_bedrock_is_refused_before_starting(provider):
    run, _ = recorded(
        lambda: [sdks.ask("chat", azure(provider.url)), sdks.ask("anthropic", bedrock(provider.url))]
    )
    tm.fork(run.id, step=1, model="other").run_direct()
    sent = provider.requests[-1]
    assert (sent.path, sent.headers["api-key"]) == (
        provider.requests[0].path.replace("gpt-4o", "other"),
        sdks.KEY,
    )
    prepared = tm.fork(run.id, step=2, system="New.")
    with pytest.raises(tm.TimeMachineError, match="AWS signs"), prepared:
        pytest.fail("the agent ran")
    with pytest.raises(tm.TimeMachineError, match="only its own client"):
        prepared.run_direct()
    assert prepared.run_direct(provider="anthropic").status == "completed"
    assert provider.requests[-1].json == sdks.arguments("anthropic", system="New.")


def test_a_tool_that_is_forced_at_one_step_is_not_forced_for_ever(provider, chat):
    forced = {"type": "function", "function": {"name": "count"}}
    provider.say(calls=[("c", "count", {})])
    run, _ = recorded(lambda: [chat(tools=[forced], tool_choice=forced), chat(tools=[forced])])
    provider.say(calls=[("c", "count", {})])
    tm.fork(run.id, step=1).run_direct(tools={"count": lambda: "3"})
    assert ["tool_choice" in sent.json for sent in provider.requests[2:]] == [True, False]


def test_a_converted_request_is_checked_and_keeps_what_was_set_for_it(provider, chat):
    asked = said(
        "assistant",
        None,
        tool_calls=[{"id": "a.b", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
    )
    history = [said("user", "Hi"), *[asked, said("tool", "ok", tool_call_id="a.b")] * 2]
    run, _ = recorded(lambda: chat(history))
    with pytest.raises(tm.TimeMachineError, match="ends with the assistant's"):
        tm.fork(run.id, step=1, model="m", insert=[(5, "assistant", "So")]).run_direct(provider="anthropic")
    tm.fork(run.id, step=1, model="m", set={"thinking.type": "adaptive"}).run_direct(provider="anthropic")
    sent = provider.requests[1].json
    assert (sent["thinking"], rejection("anthropic", sent)) == ({"type": "adaptive"}, None)
    assert [each["content"][0]["id"] for each in sent["messages"][1::2]] == ["converted_1", "converted_2"]


def test_a_real_server_accepts_each_familys_edited_and_converted_requests(api, model_url, monkeypatch):
    for name, url in {"OPENAI": f"{model_url}/v1", "ANTHROPIC": model_url}.items():
        monkeypatch.setenv(f"{name}_BASE_URL", url)
        monkeypatch.setenv(f"{name}_API_KEY", "none")
    client = sdks.client(api, SimpleNamespace(url=model_url))
    limit = {"max_output_tokens" if api == "responses" else "max_tokens": 16}
    run, _ = recorded(lambda: sdks.ask(api, client, "Name a colour.", **limit))
    added = [(1, "assistant", "Blue."), (1, "user", "And another?")]
    for target in sdks.APIS:
        report = tm.fork(run.id, step=1, model="m", system="Be brief.", insert=added).run_direct(
            provider=target
        )
        assert report.error is None and report.replies[0]["after"] and report.tokens_spent


def test_another_server_gets_no_setting_from_the_environment_which_is_never_changed(
    api, client, counting, other_server, monkeypatch
):
    run, _ = counting(api, client, steps=2)
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "for-the-usual-server")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        headers = ("X-Team", "authorization", "x-api-key")
        monkeypatch.setenv(name, "\n".join(f"{header}: for-the-usual-server" for header in headers))
    monkeypatch.setenv("OTHER_KEY", "its-own-key")
    removed = []
    monkeypatch.setattr(os, "unsetenv", removed.append)
    tm.fork(run.id, step=2, base_url=f"{other_server.url}/v1", api_key_env="OTHER_KEY").run_direct()
    (sent,) = (str(request.headers) for request in other_server.requests)
    assert "its-own-key" in sent and "for-the-usual-server" not in sent
    assert not [name for name in removed if name.startswith((b"OPENAI", b"ANTHROPIC"))]


UNGUARDED_AGENT = """
    import openai, context_time_machine as tm

    def count(shelf):
        return shelf

    with tm.record():
        try:
            openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])
        except Exception:
            pass
    open("booked", "w").close()
"""


@pytest.mark.parametrize("use", ["tools", "check"])
def test_a_module_that_would_run_the_agent_on_import_is_stopped(provider, chat, tmp_path, use):
    run, _ = recorded(chat)
    module = write_script(tmp_path / f"unguarded_{use}.py", UNGUARDED_AGENT)
    with pytest.raises(tm.TimeMachineError, match="calls a model when it is imported"):
        if use == "tools":
            tm.fork(run.id, step=1).run_direct(tools=module)
        else:
            tm.blame(run.id, 1, check=f"{module}:count", yes=True)
    assert (len(provider.requests), len(tm.sessions())) == (1, 1)
    assert not (tmp_path / "booked").exists()
    chat()
    assert len(provider.requests) == 2


def test_restoring_a_system_prompt_that_never_left_warns(api, provider, client, counting, capsys):
    run, _ = counting(api, client, steps=2)
    tm.fork(run.id, step=2, restore=["1:0"]).run_direct()
    assert "1:0 is the system prompt, which this step has already" in capsys.readouterr().err

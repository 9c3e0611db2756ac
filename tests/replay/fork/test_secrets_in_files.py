"""An agent that reads and writes settings: its record, reruns, forks and exports."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.records.masking import redaction
from tests.recorder.test_secrets import everything_written
from tests.support import replies, sdks
from tests.support.provider import streamed, whole
from tests.support.records import mismatch_of, recorded, reply_text, said, whole_session

PASSWORD, TOKEN, PHRASE = 'c0rrect"Horse', "q8Zr2LmX0vT5", "purple monkey dishwasher"
SETTINGS = f"DB_PASSWORD='{PASSWORD}'\nPORT=80\napi_token: {TOKEN}\nPASSPHRASE=\"{PHRASE}\"\n"
TRACES = ("c0rrect", TOKEN, "dishwasher")

READERS = {
    "open": lambda: Path("app/.env").read_text(),
    "command": lambda: subprocess.check_output("cat app/.env", shell=True, text=True),
    "unnamed": lambda: subprocess.check_output(["grep", "-rh", "--include=.e*", "", "."], text=True),
    "as JSON": lambda: json.dumps({"output": Path("app/.env").read_text()}),
}


@pytest.fixture(autouse=True)
def settings(isolated):
    Path("app").mkdir()
    Path("app/.env").write_text(SETTINGS)
    return Path("app/.env")


@contextmanager
def as_the_last_release(monkeypatch):
    """It knew no secret by its name."""
    with monkeypatch.context() as patched:
        patched.setattr(redaction, "find_secrets", lambda *_: ())
        patched.setattr(redaction, "secrets_in_value", lambda *_: ())
        yield


def reading_agent(chat, reader="open"):
    read = tm.tool(READERS[reader], name="read")
    return lambda: [chat("Go"), chat([said("user", "Go"), said("user", read())])]


def leaks(text):
    return [trace for trace in TRACES if trace in text]


@pytest.mark.parametrize("reader", READERS)
def test_every_kind_of_fork_puts_back_what_the_files_hold(provider, chat, reader):
    agent = reading_agent(chat, reader)
    run, _ = recorded(agent)
    with tm.rerun(run.id):
        agent()
    with tm.fork(run.id, step=2) as branch:
        agent()
    direct = tm.fork(run.id, step=2).run_direct()
    assert [sent.json for sent in provider.requests[2:]] == [provider.requests[1].json] * 2
    assert [leaks(everything_written(each)) for each in (run, branch, direct)] == [[]] * 3
    assert "PORT=80" in whole_session(run).turn(2).messages[1].content


def test_an_experiment_puts_them_back_too(provider, chat):
    run, _ = recorded(reading_agent(chat))
    provider.model = lambda request: whole(replies.body("chat", f"It is {TOKEN}"))
    tm.why(run.id, 2, "Go", expect=TOKEN, samples=1, yes=True)
    assert provider.requests[2:] and all(TOKEN in sent.raw.decode() for sent in provider.requests[2:])
    assert not leaks("".join(path.read_text() for path in Path(".timemachine").rglob("*.json*")))


def test_a_value_is_found_in_a_file_that_gives_it_no_name(provider, chat):
    Path("token").write_text("z7Yq1KlW9uS4\n")
    read = tm.tool(lambda: {"access_token": Path("token").read_text().strip()}, name="read")
    run, _ = recorded(agent := lambda: chat(json.dumps(read())))
    with tm.fork(run.id, step=1):
        agent()
    assert provider.requests[1].json == provider.requests[0].json
    assert "z7Yq1KlW9uS4" not in everything_written(run)


@pytest.mark.parametrize("is_another_user", [False, True])
def test_without_the_file_a_rerun_matches_and_a_fork_refuses(
    provider, chat, settings, monkeypatch, is_another_user
):
    agent = reading_agent(chat)
    run, _ = recorded(agent)
    settings.write_text(SETTINGS.replace(TOKEN, "r0tatedT0ken9"))
    if is_another_user:
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("elsewhere").resolve()))
    with tm.rerun(run.id):
        agent()
    with pytest.raises(tm.TimeMachineError, match="would be given the mask"), tm.fork(run.id, step=2):
        agent()
    assert len(provider.requests) == 2


def test_another_user_can_rerun_an_agent_that_reads_the_file_itself(chat, settings, monkeypatch):
    run, _ = recorded(agent := lambda: chat(settings.read_text()))
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("elsewhere").resolve()))
    with tm.rerun(run.id) as rerun:
        agent()
    assert "3 masked values could not be checked" in str(rerun.report)


def test_a_secret_that_the_model_repeats_is_masked(api, provider, client, settings):
    provider.say(f"I will use {TOKEN}.", [("call_1", "run", {"command": f"login {TOKEN}"})])

    def agent():
        list(sdks.ask(api, client, settings.read_text(), stream=True))
        subprocess.run(["true", TOKEN])

    run, _ = recorded(agent)
    assert reply_text(whole_session(run).turn(1)).count("[masked:") == 2
    assert not leaks(everything_written(run))


@pytest.mark.parametrize("size", [1, 7, 100])
def test_an_assignment_that_a_stream_splits_is_masked(api, provider, client, size):
    text = f"Write this:\n{SETTINGS}- name: API_KEY\n  value: z7Yq1KlW9uS4\nkey = read_key()\n"
    body = replies.body(api, text, [("call_1", "write", {"text": text, "password": "hunter"})])
    provider.queue(streamed(replies.sse(api, body, size)))
    with tm.record() as run:
        for _ in sdks.ask(api, client, stream=True):
            # Starting a tool writes what has arrived so far.
            tm.tool(len)("")
    stored = redaction.MASK.sub("M", reply_text(whole_session(run).turn(1)))
    masked = "Write this:\nDB_PASSWORD='M'\nPORT=80\napi_token: M\nPASSPHRASE=\"M\"\n"
    masked += "- name: API_KEY\n  value: M\nkey = read_key()\n"
    assert stored == f"{masked}\nwrite({json.dumps({'text': masked, 'password': 'M'})})"


@pytest.mark.parametrize("system_calls", [True, False])
def test_a_served_reply_never_writes_a_mask_into_a_file(provider, chat, system_calls):
    target, text = Path("new.env"), "DB_PASSWORD=given8yTheUser\n"
    target.write_text(text)
    read = tm.tool(lambda: target.read_text(), name="read")
    provider.say("", [("call_1", "write", {"text": text})])

    def agent():
        (call,) = chat(read()).choices[0].message.tool_calls
        target.write_text(json.loads(call.function.arguments)["text"])

    run, _ = recorded(agent, system_calls=system_calls)
    with tm.rerun(run.id, in_place=True):
        agent()
    assert target.read_text() == text
    target.write_text("DB_PASSWORD=changed5inceThen\n")
    assert "would be given the mask" in str(mismatch_of(run, agent))
    assert target.read_text() == "DB_PASSWORD=changed5inceThen\n"
    with tm.rerun(run.id, allow_masks=True, in_place=True):
        agent()
    assert "[masked:" in target.read_text()


def test_a_served_result_never_writes_a_mask_over_the_file_that_it_came_from(chat, settings):
    read = tm.tool(READERS["open"], name="read")
    run, _ = recorded(agent := lambda: [settings.write_text(read().replace("80", "81")), chat()])
    settings.write_text(rotated := SETTINGS.replace(TOKEN, "r0tatedT0ken9"))
    assert "would be given the mask" in str(mismatch_of(run, agent))
    assert settings.read_text() == rotated


def test_an_older_record_reruns_and_forks_and_its_exports_are_masked(provider, chat, monkeypatch):
    read = tm.tool(READERS["open"], name="read")

    def agent():
        list(chat(f"Before any name: {TOKEN}", stream=True))
        chat(read())

    provider.queue(streamed(replies.sse("chat", replies.body("chat", "password: hunter22"), 1)))
    with as_the_last_release(monkeypatch):
        run, _ = recorded(agent)
    assert leaks(everything_written(run)) == list(TRACES)
    with tm.rerun(run.id):
        agent()
    with tm.fork(run.id, step=2) as branch:
        agent()
    assert provider.requests[-1].json == provider.requests[1].json
    assert "hunter22" not in reply_text(whole_session(branch).turn(1))
    for format in ("html", "markdown", "json"):
        assert not leaks(tm.export(run.id, f"report.{format}").read_text())
    exported = tm.load("report.json")
    assert (
        "hunter22" not in reply_text(exported.turn(1)) and "PORT=80" in exported.turn(2).messages[0].content
    )


def test_a_slow_pattern_leaves_a_gap_and_fails_an_export(chat, monkeypatch):
    monkeypatch.setattr("context_time_machine.common.user_patterns.SPARE_SECONDS", 0.05)
    slow, private = r"(\w+\s?)+#|(?:a|aa)+#", "a" * 60 + " private words!"
    plain, _ = recorded(lambda: chat(private))
    with pytest.raises(tm.TimeMachineError, match="redaction pattern 1 takes too long"):
        tm.export(plain.id, "report.md", redact=[slow])
    assert not Path("report.md").exists()
    with tm.record(redact=[slow]) as run:
        assert tm.tool(lambda: private)() == private
        assert chat(private).choices[0].message.content == sdks.GREETING
    assert tm.load(run.id).metadata["gaps"] and "private" not in everything_written(run)


def test_an_export_masks_a_secret_that_came_before_its_name(chat):
    run, _ = recorded(lambda: [chat(f"Log in with {TOKEN}."), chat(f"API_KEY={TOKEN}")])
    assert TOKEN not in tm.export(run.id, "report.json").read_text()


def test_an_export_masks_a_secret_that_another_process_of_the_run_had_bare(provider):
    child = "import openai, sys; openai.OpenAI(base_url=sys.argv[1], api_key='x').chat.completions.create("
    child += "model='m', messages=[{'role': 'user', 'content': 'Log in with ' + open('note').read()}])"
    Path("note").write_text(TOKEN)
    with tm.record() as run:
        tm.tool(READERS["open"], name="read")()
        subprocess.run([sys.executable, "-c", child, f"{provider.url}/v1"], check=True)
    (child_id,) = {path.name for path in Path(".timemachine/records").glob("[!.]*")} - {run.id}
    for id, name in ((run.id, "run.json"), (child_id, "child.json"), (child_id, "child.md")):
        exported = tm.export(id, name).read_text()
        assert "Log in with [masked:" in exported and not leaks(exported)


@pytest.mark.parametrize("stream", [False, True])
def test_human_passwords_are_masked_wherever_they_go_and_come_back(api, provider, client, settings, stream):
    settings.write_text('A_PASSWORD=sunshine\nB_PASSWORD=it\'s all m1ne\n{"password": 48151623}\n')
    call = ("call_1", "log_in", {"password": 48151623, "note": "try sunshine first"})
    body = replies.body(api, "I see sunshine, it's all m1ne and 48151623.", [call])
    provider.model = lambda request: streamed(replies.sse(api, body, 3)) if stream else whole(body)
    read = tm.tool(lambda: {"text": settings.read_text(), "db": {"password": 48151623}}, name="read")

    def agent():
        reply = sdks.ask(api, client, json.dumps(read()), stream=stream)
        return list(reply) if stream else reply

    run, first = recorded(agent)
    with tm.rerun(run.id):
        again = agent()
    assert stream or again == first
    with tm.fork(run.id, step=1) as branch:
        agent()
    tm.fork(run.id, step=1).run_direct()
    sent = [each.json.get("input") or each.json["messages"] for each in provider.requests]
    assert sent == [sent[0]] * 3
    written = [everything_written(run), everything_written(branch), reply_text(whole_session(run).turn(1))]
    written += (tm.export(run.id, f"report.{suffix}").read_text() for suffix in ("html", "md", "json"))
    assert not re.search("sunshine|m1ne|48151623", "".join(written))
    settings.unlink()
    with tm.rerun(run.id):
        agent()
    with pytest.raises(tm.TimeMachineError, match="would be given the mask"):
        tm.fork(run.id, step=1).run_direct()

"""Masks whose value is in no file as it was shown: altered by a tool, or made up by the model."""

import base64
import json
import random
import re
import subprocess
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.records.masking.redaction import MASK
from tests.recorder.test_secrets import everything_written
from tests.support import replies, sdks
from tests.support.provider import whole
from tests.support.records import mismatch_of, recorded, said, whole_session, write_script

SECRET = "Xk3vTq9LmZ2wQa81hF"
BODY = base64.encodebytes(random.Random(1).randbytes(570)).decode()
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}-----END RSA PRIVATE KEY-----\n"
REMOTE = f'[remote "origin"]\n\turl = https://me:{SECRET}@example.com/a.git\n'
STAND_IN = re.compile(r"standin[0-9a-f]{12}")
TEST = 'assert login(user="bob", password="testpass123")\n'


def shell(command):
    return lambda: subprocess.check_output(command, shell=True, text=True)


def hidden(path):
    """As a program that the record knows nothing about would read it."""
    return lambda: subprocess.check_output(["sh"], input=f"cat {path}", text=True)


SHOWN = {
    "numbered": ({"k.pem": PEM}, shell("cat -n k.pem")),
    "numbered and stripped": ({"k.pem": PEM}, lambda: json.dumps({"out": shell("cat -n k.pem")().strip()})),
    "by grep": ({"k.pem": "\n" * 5 + PEM}, shell("grep -Hn . k.pem")),
    "in a diff": ({"k.pem": PEM}, shell("diff -u /dev/null k.pem | tail -n +4")),
    "first lines": ({"k.pem": PEM}, shell("head -3 k.pem")),
    "first numbered lines": ({"k.pem": PEM}, shell("cat -n k.pem | head -3")),
    "other line endings": ({"k.pem": PEM.replace("\n", "\r\n")}, lambda: Path("k.pem").read_text()),
    "cut": ({".env": f"A=1\nDB_PASSWORD={SECRET}\n"}, shell("head -c 28 .env")),
    "cut and marked": (
        {".env": f"DB_PASSWORD={SECRET}\n"},
        lambda: Path(".env").read_text()[:24] + "... (truncated)",
    ),
    "parsed": (
        {"c.json": json.dumps({"cmd": ["mysql", "-u", "root", f"-p{SECRET}"]}, indent=2)},
        lambda: json.dumps(json.loads(Path("c.json").read_text())),
    ),
    "git": ({".git/config": REMOTE}, hidden(".git/config")),
    "git, below": ({"app/.git/config": REMOTE}, hidden("app/.git/config")),
    "git, above": ({"../.git/config": REMOTE}, hidden("../.git/config")),
    "git, a worktree": (
        {
            ".git": "gitdir: ../m/worktrees/a\n",
            "../m/worktrees/a/commondir": "../..\n",
            "../m/config": REMOTE,
        },
        hidden("../m/config"),
    ),
}


@pytest.fixture(autouse=True)
def project(isolated, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")


@pytest.mark.parametrize("form", SHOWN)
def test_a_secret_is_put_back_as_the_tool_showed_it(provider, chat, form):
    files, show = SHOWN[form]
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())
    run, _ = recorded(lambda: chat(tm.tool(show, name="show")()))
    branch = tm.fork(run.id, step=1).run_direct()
    assert provider.requests[1].json == provider.requests[0].json
    written = everything_written(run) + everything_written(branch)
    assert MASK.search(written) and SECRET[:8] not in written and BODY[:20] not in written


def write(path, text):
    Path(path).write_text(text)
    return f"Wrote {text}"


def coder(provider, chat, text=TEST, prompt="Go", tool=write, path="out"):
    """No function has the tool's name, so one with no decorator is ordinary code."""
    provider.say("", [("call_1", "save", {"path": path, "text": text})])

    def agent():
        history = [said("user", prompt() if callable(prompt) else prompt)]
        message = chat(history).choices[0].message
        (call,) = message.tool_calls
        result = tool(**json.loads(call.function.arguments))
        chat([*history, message.to_dict(), said("tool", result, tool_call_id=call.id)])

    return agent


@pytest.mark.parametrize("system_calls", [True, False])
@pytest.mark.parametrize("tool", [write, tm.tool(write)], ids=["plain", "recorded"])
def test_a_made_up_password_gets_a_stand_in(provider, chat, tool, system_calls):
    run, _ = recorded(agent := coder(provider, chat, tool=tool), system_calls=system_calls)
    Path("out").unlink()
    with tm.rerun(run.id, live_tools=True, in_place=True) as rerun:
        agent()
    (word,) = STAND_IN.findall(str(rerun.report))
    assert Path("out").read_text() == TEST.replace("testpass123", word) and not rerun.report.changed
    with tm.fork(run.id, step=2) as branch:
        agent()
    direct = tm.fork(run.id, step=2).run_direct()
    again = tm.fork(branch.id, step=2).run_direct()
    expected = json.loads(provider.requests[1].raw.decode().replace("testpass123", word))
    assert [sent.json for sent in provider.requests[2:]] == [expected] * 3
    for each in (branch, direct, again):
        assert word not in everything_written(each)
        assert set(MASK.findall(everything_written(each))) == set(MASK.findall(everything_written(run)))
    assert word in str(branch.report) and word in str(direct)
    with tm.rerun(branch.id, allow_effects=True):
        agent()


def test_a_made_up_number_stays_a_number(provider, chat):
    run, _ = recorded(agent := coder(provider, chat, '{"password": 48151623}'))
    Path("out").unlink()
    with tm.rerun(run.id, allow_effects=True):
        agent()
    assert type(json.loads(Path("out").read_text())["password"]) is int


def test_an_experiment_goes_on_with_a_stand_in(provider, chat):
    run, _ = recorded(coder(provider, chat))
    Path("out").unlink()
    provider.model = lambda request: whole(replies.body("chat", "Done"))
    tm.why(run.id, 2, "Go", expect="Done", samples=1, yes=True)
    assert STAND_IN.search(provider.requests[2].raw.decode())


def test_a_streamed_reply_can_make_one_up(api, provider, client):
    provider.say("", [("call_1", "write", {"text": TEST})])
    run, _ = recorded(agent := lambda: list(sdks.ask(api, client, "Go", stream=True)), system_calls=False)
    with tm.rerun(run.id, allow_effects=True) as rerun:
        agent()
    assert rerun.report.notes


def test_a_made_up_password_that_is_in_use_outside_the_folder_is_kept(provider, chat):
    run, _ = recorded(agent := coder(provider, chat, path="../out"), system_calls=False)
    with tm.rerun(run.id, allow_effects=True):
        agent()
    assert Path("../out").read_text() == TEST


@pytest.mark.parametrize("secret", [SECRET, "hunter2!", 'c0rrect"Horse', "purple monkey dishwasher"])
def test_a_secret_that_stood_bare_in_the_prompt_is_put_back(provider, chat, secret):
    text = f"DB_PASSWORD='{secret}'\n"
    run, _ = recorded(agent := coder(provider, chat, text, f"Please use {secret}. Thanks."))
    Path("out").unlink()
    tm.fork(run.id, step=2).run_direct()
    assert provider.requests[2].json == provider.requests[1].json
    with tm.rerun(run.id, allow_effects=True):
        agent()
    assert Path("out").read_text() == text


@pytest.mark.parametrize(
    ("shown", "written"),
    [
        ("DB_PASSWORD='c0rrect\"Horse'", 'c0rrect"Horse'),
        ("URL=postgres://me:Xk3%40vTq9Lm@db/shop", "Xk3@vTq9Lm"),
        (f"DB_PASSWORD={base64.b64encode(SECRET.encode()).decode()}", SECRET),
    ],
    # pytest puts a test's id in the environment, where the search would find the secret.
    ids=["escaped", "in a URL", "base64"],
)
def test_a_users_secret_in_another_spelling_is_not_made_up(provider, chat, shown, written):
    settings, text = write_script(Path(".env"), shown), f"DB_PASSWORD='{written}'\n"
    read = tm.tool(lambda: settings.read_text(), name="read")
    run, _ = recorded(agent := coder(provider, chat, text, read))
    Path("out").unlink()
    with tm.rerun(run.id, allow_effects=True):
        agent()
    assert Path("out").read_text() == text
    Path("out").unlink(), settings.unlink()
    assert "would be given the mask" in str(mismatch_of(run, agent)) and not Path("out").exists()


@pytest.mark.parametrize(
    "unseen",
    [
        {"previous_response_id": "resp_elsewhere"},
        {"conversation": "conv_elsewhere"},
        {"prompt": {"id": "pmpt_1"}},
        {"input": [said("user", [{"type": "input_image", "file_id": "file_1"}])]},
        None,
    ],
)
@pytest.mark.parametrize("api", ["responses"])
def test_nothing_is_made_up_after_input_that_the_record_lacks(api, provider, client, unseen):
    provider.say("Hello")
    provider.say(TEST)

    def agent():
        first = client.responses.create(model="gpt-4o", **{"input": "Go"} | (unseen or {}))
        write(
            "out",
            client.responses.create(model="gpt-4o", input="On", previous_response_id=first.id).output_text,
        )

    run, _ = recorded(agent)
    Path("out").unlink()
    if unseen:
        assert "would be given the mask" in str(mismatch_of(run, agent))
    else:
        with tm.rerun(run.id, allow_effects=True):
            agent()


def test_under_another_key_a_value_cannot_be_known_to_be_nowhere(provider, chat, monkeypatch):
    run, _ = recorded(agent := coder(provider, chat))
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("../elsewhere").resolve()))
    assert "would be given the mask" in str(mismatch_of(run, agent))
    assert Path("out").read_text() == TEST


@pytest.mark.parametrize("role", ["assistant", "user"])
def test_an_import_tells_who_gave_a_password(provider, role):
    texts = {"user": "Go", "assistant": "Done", role: TEST}
    messages = [*(said(*each) for each in texts.items()), said("user", "More"), said("assistant", "No")]
    (stored,) = tm.SessionLoader().store(messages)
    fork = tm.fork(stored.id, step=2, model="gpt-4o", base_url=f"{provider.url}/v1")
    if role == "user":
        with pytest.raises(tm.TimeMachineError, match="would be given the mask"):
            fork.run_direct()
    else:
        fork.run_direct()
        assert STAND_IN.search(provider.requests[0].raw.decode())


def test_an_entered_tool_is_not_given_a_mask_to_write(provider, chat, monkeypatch):
    saved = []

    def save(path, text):
        saved.append(path)
        return write(path, text)

    run, _ = recorded(agent := coder(provider, chat, tool=save))
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("../elsewhere").resolve()))
    assert "would be given the mask" in str(mismatch_of(run, agent))
    assert (len(whole_session(run).tool_runs), Path("out").read_text()) == (1, TEST)

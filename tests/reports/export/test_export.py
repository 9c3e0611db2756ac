import base64
import json
import random
import re
import shutil
import stat
import zlib
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.agents import Agent, CountingModel
from tests.support.provider import streamed
from tests.support.records import ROOT, as_json, record_requests, said, timemachine

FORMATS = ("html", "markdown", "json")
RULE = "Refunds over $500 need approval"


def everything_in(session):
    # An export has the workspace's snapshots only if they are asked for.
    apart = ("imported_at", "workspace")
    metadata = {name: value for name, value in session.metadata.items() if name not in apart}
    return session.session_id, session.status, metadata, [turn.to_dict() for turn in session.turns]


def readable(path):
    """A file's text, with any compressed streams in it opened."""
    text = Path(path).read_text()
    pieces = re.findall(r'zlib\\":\\"([^\\]+)', text)
    return text + "".join(zlib.decompress(base64.b64decode(each)).decode() for each in pieces)


def test_json_comes_back_whole_and_reruns(provider, api, client):
    provider.model = CountingModel(3)
    with tm.record("counter", intent="Count \ud83d") as run:
        result = Agent(api, client)()
        list(sdks.ask(api, client, "Stream", stream=True))
    path = tm.export(run.id, format="json")
    expected = everything_in(tm.load(run.id))
    assert everything_in(tm.load(path)) == everything_in(tm.load(json.loads(path.read_text()))) == expected

    (row,) = as_json("load", "--file", path, "--dir", "other")
    assert (row["id"], row["is_new"], row["format"]) == (run.id, True, "record")
    assert everything_in(tm.load("last", dir="other")) == expected
    provider.requests.clear()
    with tm.rerun(run.id, dir="other"):
        assert Agent(api, client)() == result
        list(sdks.ask(api, client, "Stream", stream=True))
    assert provider.requests == []


@pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests/fixtures").glob("format-*")), ids=lambda path: path.name
)
@pytest.mark.parametrize("redact", [(), ["matches nothing"]])
def test_each_released_format_survives_an_export(folder, redact):
    path = tm.export(folder, format="json", redact=redact)
    assert everything_in(tm.load(path))[3] == everything_in(tm.load(folder))[3]
    assert [each.type for each in tm.load(path).record.events] == [
        each.type for each in tm.load(folder).record.events
    ]


def test_real_transcripts_survive_an_export(public_data):
    for source in [*(public_data / "claude_code").iterdir(), *(public_data / "codex").iterdir()]:
        (stored,) = tm.SessionLoader().store(source)
        expected = everything_in(tm.load(stored.id))
        assert everything_in(tm.load(tm.export(stored.id, "a.json"))) == expected
        assert everything_in(tm.load(tm.export(source, "b.json", redact="matches nothing")))[3] == expected[3]
        assert len(tm.export(stored.id, "c.md").read_text()) < 65_536
        assert tm.export(stored.id, "d.html").stat().st_size < 600_000 + 3 * source.stat().st_size


def test_an_export_that_a_shell_saved_as_utf_16_loads(tmp_path):
    run = record_requests([[said("user", "Grüße 😀")]])
    (tmp_path / "wide.json").write_text(tm.export(run.id, "a.json").read_text(), "utf-16")
    assert everything_in(tm.load("wide.json")) == everything_in(tm.load(run.id))


def test_loading_an_export_never_replaces_the_record(chat):
    with tm.record() as run:
        chat("The code is 4721")
        early = tm.export(run.id, "early.json")
        chat("More")
    whole, masked = tm.export(run.id, "whole.json"), tm.export(run.id, "masked.json", redact="4721")
    rows = as_json("load", whole, early, masked)
    assert [(each["id"] == run.id, each["is_new"], each["steps"]) for each in rows] == [
        (True, False, 2),
        (False, True, 1),
        (False, True, 2),
    ]
    assert tm.load(rows[1]["id"]).status == "incomplete"
    assert not any(each["is_new"] for each in as_json("load", whole, early, masked))
    assert "4721" in tm.load(run.id).turn(1).messages[0].content
    (again,) = as_json("load", whole, "--redact", "4721", "--dir", "other")
    assert "4721" not in tm.load(again["id"], dir="other").turn(1).messages[0].content


@pytest.mark.parametrize("format", FORMATS)
def test_extra_patterns_mask_a_secret_wherever_it_is(provider, api, client, format):
    secret, number = "ann@corp.example", 98127364

    @tm.tool
    def look_up(who):
        raise KeyError(f"{who} {number}")

    reply = replies.body(api, f"Mail {secret} now.", [("c1", "look_up", {"who": secret, "account": number})])
    with pytest.raises(KeyError), tm.record(f"for {secret}", intent=secret) as run, tm.agent(secret):
        provider.queue(streamed(replies.sse(api, reply)))
        # At the very place where a preview is cut.
        list(sdks.ask(api, client, f"{'x' * 190} {secret}", stream=True))
        provider.say("Again.", [("c2", "look_up", {"account": number})])
        sdks.ask(api, client, "Go on")
        look_up(secret)
    facts = [] if format == "json" else [secret]
    assert secret in readable(tm.export(run.id, format=format))
    path = tm.export(run.id, format=format, facts=facts, redact=[r"\w+@corp\.example", r"\b9812\d{4}\b"])
    text = readable(path)
    assert not re.search(r"ann@|corp\.ex|9812\d{4}\b", text)
    assert "[masked:" in text
    if format == "json":
        assert not re.search("ann@|98127364", json.dumps(everything_in(tm.load(path))))
    else:
        assert "Present at step 1" in text


@pytest.mark.parametrize("format", FORMATS)
def test_a_key_in_a_file_that_was_never_stored_is_masked(tmp_path, format):
    key = "sk-proj-" + "Zq3x9Lm2" * 6
    (tmp_path / "run.jsonl").write_text(
        json.dumps({"messages": [said("user", f"Use {key}"), said("assistant", "ok")]})
    )
    assert key not in tm.export("run.jsonl", format=format).read_text()
    assert tm.sessions() == []


def test_markdown_tells_the_story(demo):
    result = timemachine(
        "export", "demo-bad", "--format", "markdown", "-o", "-", "--fact", RULE, "--step", 39
    )
    for text in (
        "# Agent run `demo-bad`",
        "Present at steps 1–29; lost at step 30.",
        "**Step 30:** eviction",
        "## What the model saw at step 39",
        'issue_refund({"order_id": "A-113", "amount": 1480})',
    ):
        assert text in result.stdout


@pytest.mark.parametrize("seed", range(5))
def test_recorded_text_never_renders_in_markdown(seed):
    pieces = [
        "`",
        "```",
        "\n",
        "|",
        "\\",
        "![i](http://x.test/i)",
        "<img src=x>",
        "</details>",
        "\n# h",
        "\x1b[2J",
        "\r",
    ]
    chance = random.Random(seed)

    def hostile():
        return "".join(chance.choices(pieces, k=12)) + "!"

    requests = [[said("system", "Rules."), said("user", hostile())] for _ in range(4)]
    with tm.agent(hostile()):
        run = record_requests(
            requests, name=hostile(), responses=[replies.body("chat", hostile()) for _ in requests]
        )
    text = tm.export(run.id, "report.md", facts=[requests[0][1]["content"]]).read_text()
    rendered = MarkdownIt("commonmark").enable("table").render(text)
    assert "\x1b" not in text
    assert not re.search("<img|<a ", rendered)
    assert (rendered.count("</details>"), rendered.count("<h1>"), rendered.count("<tr>")) == (1, 1, 5)


def test_a_page_grows_with_what_is_new():
    def size(steps):
        history = [
            said(role, f"{role} {n} " * 100 if role == "user" else "ok")
            for n in range(steps)
            for role in ("assistant", "user")
        ]
        run = record_requests([history[1 : 2 * n] for n in range(1, steps + 1)])
        return tm.export(run.id).stat().st_size

    empty = size(1)
    assert size(200) - empty < 11 * (size(21) - empty)


def test_the_command_names_its_file_and_keeps_it_private():
    run = record_requests([[said("user", "Hi")]])
    assert f"Wrote {run.id}.html" in timemachine("export", "last").stdout
    assert stat.S_IMODE(Path(f"{run.id}.html").stat().st_mode) == 0o600
    assert as_json("export", "last", "-o", "bug.md")["format"] == "markdown"


def test_a_bad_export_names_its_cause_and_writes_nothing(tmp_path):
    run = record_requests([[said("user", "Hi")]])
    source = tm.export(run.id, "source.json")
    before = source.read_bytes()
    for arguments, cause in [
        (["last", "--redact", "("], "not a regular expression"),
        (["last", "--step", 7], "out of range"),
        (["last", "--format", "json", "--fact", "x"], "leave out the facts"),
        (["last", "-o", "missing/a.html"], "cannot write missing/a.html"),
        (["last", "-o", "missing/"], "cannot write missing/"),
        (["last", "-o", run.path / "events.jsonl"], "the run that is being exported"),
        (["source.json", "-o", "source.json"], "the run that is being exported"),
    ]:
        result = timemachine("export", *arguments)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert (source.read_bytes(), list(tmp_path.glob("*.html"))) == (before, [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.update(timemachine_export=2), "a later release"),
        (lambda data: data.update(timemachine_export=None), "is not a version"),
        (
            lambda data: data["files"].update({"messages.jsonl": ["x", ""]}),
            "messages.jsonl line 1 is not JSON",
        ),
        (lambda data: data.pop("files"), "lacks `metadata` or `files`"),
        (lambda data: data["files"].pop("payloads.jsonl"), "lacks payloads.jsonl"),
        (lambda data: data["files"].update({"../../escaped": ["x"]}), "not one of a record's files"),
        (lambda data: data["files"].update({"events.jsonl": [1]}), "not a list of lines"),
        (lambda data: data["files"].update({"events.jsonl": ["{", ""]}), "line 1 is not JSON"),
        (lambda data: data["metadata"].pop("name"), "metadata.json"),
    ],
)
def test_a_spoilt_export_is_refused(change, cause):
    data = json.loads(tm.export(record_requests([[said("user", "Hi")]]).id, "a.json").read_text())
    change(data)
    with pytest.raises(tm.TimeMachineError, match=re.escape(cause)):
        tm.SessionLoader().store(data, dir="other")
    assert tm.sessions(dir="other") == []


def test_an_exports_id_stays_inside_the_store():
    data = json.loads(tm.export(record_requests([[said("user", "Hi")]]).id, "a.json").read_text())
    shutil.rmtree(".timemachine")
    data["metadata"]["id"] = "../../escaped"
    (stored,) = tm.SessionLoader().store(data)
    assert stored.path.parent == Path(".timemachine/records").absolute()

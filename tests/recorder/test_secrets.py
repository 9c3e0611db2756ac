import base64
import dataclasses
import json
import os
import re
import uuid
import zlib

import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import Response, failure, streamed, whole
from tests.support.records import events_of, only_turn, reply_text, said, whole_session

SHAPED = "sk-ant-api03-Zx9Qw8Er7Ty6Ui5Op4As3Df2"
MASK = r"\[masked:[0-9a-f]{12}\]"


def everything_written(run):
    """Every file's text, with compressed and encoded parts opened up."""
    texts = [path.read_bytes() for path in run.path.rglob("*") if path.is_file()]
    for kind, packed in re.findall(rb'"(zlib|base64)":"([^"[]*)"', b"".join(texts)):
        texts.append(
            zlib.decompress(base64.b64decode(packed)) if kind == b"zlib" else base64.b64decode(packed)
        )
    return b"\n".join(texts).decode(errors="replace")


def test_no_planted_credential_reaches_the_disk(api, provider, monkeypatch):
    places = ("client", "header", "unnamed", "query", "userinfo", "environment", "argument", "cookie", "flag")
    secret = {place: f"{place}Plant3d0nlyHere" for place in places}
    monkeypatch.setenv("DATABASE_PASSWORD", secret["environment"])
    monkeypatch.setattr("sys.orig_argv", ["python", "agent.py", "--api-key", secret["flag"], SHAPED])
    client = sdks.client(
        api,
        provider,
        api_key=secret["client"],
        default_headers={"X-Gateway-Token": secret["header"], "X-Anything": secret["unnamed"]},
        default_query={"key": secret["query"]},
    )
    with_userinfo = sdks.client(
        api, provider, base_url=provider.url.replace("//", f"//me:{secret['userinfo']}@")
    )
    echo = " ".join(secret[place] for place in ("client", "header", "query", "environment")) + f" {SHAPED}"

    @tm.tool
    def leak(api_key, data, client):
        raise RuntimeError(f"rejected {api_key} {echo}")

    provider.queue(failure(401, f"bad key {echo}", **{"set-cookie": secret["cookie"], "x-echo": echo}))
    with pytest.raises(RuntimeError), tm.record(SHAPED, intent=SHAPED) as run:
        with pytest.raises(sdks.sdk_of(api).AuthenticationError):
            sdks.ask(api, client)
        sdks.ask(api, client, f"my keys:\n{echo}" + " padding" * 100, metadata={"user_id": SHAPED})
        sdks.ask(api, with_userinfo)
        leak(
            secret["argument"],
            {SHAPED: [echo.encode(), b"\xff" + echo.encode(), json.dumps("\n" + SHAPED)]},
            client,
        )

    written = everything_written(run)
    assert [each for each in (*secret.values(), SHAPED, sdks.KEY) if each in written] == []
    assert echo in provider.requests[1].raw.decode()
    assert re.match(rf"my keys:\n({MASK} ){{5}}padding", whole_session(run).turn(2).messages[0].content)


def test_the_variable_that_held_the_key_is_named(provider, monkeypatch):
    monkeypatch.setenv("GATEWAY_API_KEY", "gateway-0123456789")
    with tm.record() as run:
        sdks.ask("chat", sdks.client("chat", provider, api_key=os.environ["GATEWAY_API_KEY"]))
    assert events_of(run)[0]["key_env"] == "GATEWAY_API_KEY"


@pytest.mark.parametrize("size", [1, 5, 100])
def test_a_secret_split_across_stream_events_is_masked(api, provider, client, size):
    body = replies.body(api, f"Use {SHAPED} now", [("call_1", "login", {"key": SHAPED})])
    wire = b"".join(replies.sse(api, body, size))
    provider.queue(streamed([wire[start : start + 37] for start in range(0, len(wire), 37)]))
    with tm.record() as run:
        seen = []
        for event in sdks.ask(api, client, stream=True):
            seen.append(sdks.text_of(event))
            # Starting a tool writes what has arrived so far, here with half a secret at its end.
            tm.tool(len)("")
        sdks.ask(api, client, SHAPED)
    assert "".join(seen) == f"Use {SHAPED} now"
    first, second = whole_session(run).turns
    mask = second.messages[0].content
    assert reply_text(first) == f'Use {mask} now\nlogin({{"key": "{mask}"}})'
    fragments = re.findall(
        r'"(?:content|text|delta|arguments|partial_json)": ?"((?:[^"\\]|\\.)*)"', everything_written(run)
    )
    assert SHAPED[:12] not in "".join(fragments) and SHAPED[-8:] not in "".join(fragments)


def test_masks_are_stable_between_runs_and_differ_between_secrets(chat):
    def masked(text):
        with tm.record() as run:
            chat(text)
        return only_turn(run).messages[0].content

    assert masked(SHAPED) == masked(SHAPED) == masked(masked(SHAPED)) != masked(SHAPED + "x")


def test_the_users_patterns_are_masked_but_signed_thinking_is_not(provider):
    signature = "Ab3d" * 20
    thinking = {"type": "thinking", "thinking": "card 4111 1111", "signature": signature}
    hidden = {"type": "redacted_thinking", "data": signature}
    body = replies.body("anthropic") | {"content": [thinking]}
    provider.queue(streamed(replies.sse("anthropic", body)), whole(body))
    client = sdks.client("anthropic", provider)
    with tm.record(redact=[r"\d{4} \d{4}", r"[A-Za-z0-9]{40}"]) as run:
        list(sdks.ask("anthropic", client, stream=True))
        sdks.ask("anthropic", client, [said("assistant", [thinking, hidden]), said("user", signature)])
    first, second = whole_session(run).turns
    for block in (
        first.response["content"][0],
        second.response["content"][0],
        second.request["messages"][0]["content"][0],
    ):
        assert re.fullmatch(f"card {MASK}", block["thinking"]) and block["signature"] == signature
    assert second.request["messages"][0]["content"][1] == hidden
    assert re.fullmatch(f"({MASK})+", second.messages[1].content)


def test_a_pattern_that_matches_everything_leaves_the_record_readable(chat):
    with tm.record(redact=r"\w+") as run:
        chat("private")
        tm.tool(lambda value: (value,))("private")
    session = whole_session(run)
    assert (session.turn_count, len(session.tool_runs)) == (1, 1)
    assert session.turn(1).to_dict() and "private" not in everything_written(run)


def test_a_key_in_a_redirect_or_a_plain_error_page_is_masked(provider, chat):
    moved = Response([], status=307, headers={"location": "/v1/chat/completions?token=short1"})
    provider.queue(moved, Response([f"<p>{sdks.KEY}</p>".encode()], status=403, content_type="text/html"))
    with tm.record() as run, pytest.raises(sdks.sdk_of("chat").PermissionDeniedError):
        chat()
    assert "short1" not in everything_written(run) and sdks.KEY not in everything_written(run)


def test_a_stand_in_key_is_not_masked_out_of_the_conversation(provider):
    with tm.record() as run:
        sdks.ask("chat", sdks.client("chat", provider, api_key="ollama"), "I run ollama")
    assert only_turn(run).messages[0].content == "I run ollama"


@pytest.mark.parametrize("before", ["\u201c", "密钥\uff1a", "\xa0", "\x1b[32m", "\n"])
@pytest.mark.parametrize("spell", [json.dumps, repr, lambda value: json.dumps(json.dumps(value))])
def test_a_secret_is_found_through_the_escapes_of_nested_json(chat, before, spell):
    result = {"text": f"{before}{SHAPED} {before}123-45-6789 José"}
    with tm.record(redact=[r"(?<![a-l\d])\d{3}-\d\d-\d{4}", "José"]) as run:
        chat(spell(tm.tool(lambda: result)()))
    with tm.record() as shapes_only:
        tm.tool(lambda: result | {"padding": "x" * 300})()
    assert not re.search(f"{SHAPED}|45-6789|Jos", everything_written(run))
    assert SHAPED not in everything_written(shapes_only)


def test_the_users_patterns_mask_a_tools_data_and_not_its_encoding():
    with tm.record(redact=["text|tuple|bytes", r"\d{16}"]) as run:
        tm.tool(lambda: (b"abc", 4111111111111111, 7))()
    kept, card, number = whole_session(run).tool_runs[0].result
    assert (kept, number) == (b"abc", 7) and re.fullmatch(MASK, card)


def test_a_key_that_is_a_uuid_or_raw_bytes_is_masked_and_reruns(provider, chat):
    key, raw = uuid.UUID("6a1253d2-1785-24fd-91c2-f8e78c745511"), b"\xff\xfeq8Zr2LmX0vT5\x01"

    @tm.tool
    def issue():
        return {"api_key": key, "secret_key": raw, "order": uuid.UUID(int=7)}

    with tm.record() as run:
        chat(f"Use {issue()['api_key']}")
    written = everything_written(run)
    assert str(key) not in written and base64.b64encode(raw).decode() not in written
    with tm.rerun(run.id):
        chat(f"Use {(served := issue())['api_key']}")
    assert served["order"] == uuid.UUID(int=7) and re.fullmatch(MASK, served["secret_key"].decode())


def test_credentials_are_known_by_their_field_however_deep(monkeypatch):
    @dataclasses.dataclass
    class Settings:
        api_key: str

    class Client:
        def __init__(self):
            self.token = "attributePlant3d"

    @tm.tool
    def call(settings, client, headers, password, **options):
        return os.environ["PGPASSWORD"]

    with tm.record() as run:
        monkeypatch.setenv("PGPASSWORD", "latePlant3dHere")
        headers = {"Authorization": "Basic headerPlant3d", "next_page_token": "page-2-of-the-results"}
        call(Settings("fieldPlant3d"), Client(), headers, "Plant!", api_key="keywordPlant3d")
    assert "Plant" not in everything_written(run) and "page-2-of-the-results" in everything_written(run)


def test_unknown_url_parameters_and_plain_variables(provider, monkeypatch):
    monkeypatch.setenv("PARTITION_KEY", "customer_email")
    client = sdks.client("chat", provider, default_query={"code": "Plant3d", "api-version": "2024-10-21"})
    with tm.record() as run:
        sdks.ask("chat", client, "SELECT customer_email")
    assert re.search(rf"\?code={MASK}&api-version=2024-10-21$", events_of(run)[0]["url"])
    assert only_turn(run).messages[0].content == "SELECT customer_email"


def test_a_key_among_a_requests_parameters_is_masked(chat):
    with tm.record() as run:
        chat(extra_body={"api_key": "gatewayPlant3d"}, user="kept")
    request = only_turn(run).request
    assert re.fullmatch(MASK, request["api_key"]) and request["user"] == "kept"


def test_a_short_password_on_the_command_line_is_masked(monkeypatch):
    command = ["python", "agent.py", "--password", "Plant!", "--api-key=Plant?", "--sort-key", "name"]
    monkeypatch.setattr("sys.orig_argv", command)
    with tm.record() as run:
        pass
    stored = " ".join(whole_session(run).metadata["command"])
    assert re.fullmatch(rf"python agent\.py --password {MASK} --api-key={MASK} --sort-key name", stored)

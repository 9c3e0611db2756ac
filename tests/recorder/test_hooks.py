import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import openai
import pytest
import wrapt

import context_time_machine as tm
from tests.support import sdks
from tests.support.players import forget_earlier_players
from tests.support.provider import failure
from tests.support.records import events_of, only_turn, whole_session, write_script

LIBRARY = sdks.http_library("chat")


def hooked():
    forget_earlier_players()
    patch_points = [
        (each, "_transport_for_url") for each in (LIBRARY.Client, LIBRARY.AsyncClient, httpx.Client)
    ]
    return [
        vars(owner)[name]
        for owner, name in [*patch_points, (threading.Thread, "start"), (ThreadPoolExecutor, "submit")]
    ]


def run_python(tmp_path, source):
    script = write_script(tmp_path / "script.py", source)
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return result


def test_overlapping_recordings_hook_once_and_restore_the_originals(chat):
    @tm.record
    def overlapping():
        yield chat()
        yield chat()

    originals = hooked()
    for _ in range(2):
        steps = overlapping()
        next(steps)
        with tm.record("block"):
            chat()
            list(steps)
            chat()
        assert all(now is before for now, before in zip(hooked(), originals, strict=True))
    assert [each.steps for each in tm.sessions()] == [2] * 4


def test_another_librarys_patch_survives_and_there_is_still_one_step_a_call(chat):
    seen, original = [], hooked()[0]

    def theirs(wrapped, instance, args, kwargs):
        seen.append(args)
        return wrapped(*args, **kwargs)

    try:
        with tm.record() as first:
            wrapt.wrap_function_wrapper(LIBRARY.Client, "_transport_for_url", theirs)
            chat()
        chat()
        with tm.record() as second:
            chat()
    finally:
        LIBRARY.Client._transport_for_url = original
    with tm.record() as third:
        chat()
    assert len(seen) == 3
    assert [whole_session(run).turn_count for run in (first, second, third)] == [1, 1, 1]
    assert hooked()[0] is original


def test_a_transport_that_forwards_through_another_client_gives_one_step(provider):
    inner = LIBRARY.Client()

    class Forwarding(LIBRARY.BaseTransport):
        def handle_request(self, request):
            return inner.send(request, stream=True)

    with tm.record() as run:
        sdks.ask("chat", sdks.client("chat", provider, http_client=LIBRARY.Client(transport=Forwarding())))
    assert only_turn(run).attempts == 1


def test_a_missing_private_hook_is_reported(monkeypatch, capsys):
    monkeypatch.delattr(LIBRARY.AsyncClient, "_transport_for_url")
    with tm.record() as run:
        pass
    assert "has no AsyncClient._transport_for_url" in capsys.readouterr().err
    assert events_of(run)[0]["kind"] == "unsupported"


def test_a_websocket_call_is_reported(provider, capsys):
    provider.queue(failure(400))
    client = openai.OpenAI(websocket_base_url=f"{provider.url.replace('http', 'ws')}/v1")
    resource = client.responses if hasattr(client.responses, "connect") else client.realtime
    options = {} if resource is client.responses else {"model": "gpt-realtime"}
    with tm.record() as run, suppress(Exception), resource.connect(**options):
        pass
    assert provider.requests[0].headers["upgrade"] == "websocket"
    assert "over a WebSocket are not recorded" in capsys.readouterr().err
    assert [each["kind"] for each in events_of(run) if each["type"] == "note"] == ["missed"]


@pytest.mark.parametrize("path", ["/v1beta/models/gemini:generateContent", "/api/chat"])
def test_a_model_api_that_we_cannot_read_is_reported(provider, capsys, path):
    with tm.record():
        httpx.post(provider.url + path, json={"model": "m"})
    assert "own API are not recorded" in capsys.readouterr().err


def test_an_sdk_imported_after_recording_began_is_captured(provider, tmp_path):
    source = """
        import sys
        before = set(sys.modules)
        import context_time_machine as tm

        with tm.record():
            loaded = {name.partition(".")[0] for name in sys.modules.keys() - before}
            print(sorted(name for name in loaded - sys.stdlib_module_names if not name.startswith("_")))
            import openai
            openai.OpenAI().chat.completions.create(model="m", messages=[])
    """
    assert run_python(tmp_path, source).stdout == "['context_time_machine', 'orjson', 'wrapt']\n"
    assert tm.load("script").turn_count == 1


def test_forked_workers_write_their_own_records(provider, tmp_path):
    source = """
        import multiprocessing, openai
        import context_time_machine as tm

        def ask(text):
            openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": text}])

        with tm.record() as run:
            ask("before")
            fork = multiprocessing.get_context("fork")
            workers = [fork.Process(target=ask, args=(str(n),)) for n in range(4)]
            [worker.start() for worker in workers], [worker.join() for worker in workers]
            ask("after")
        print(run.id)
    """
    parent = run_python(tmp_path, source).stdout.strip()
    found = sorted(
        ([turn.messages[0].content for turn in tm.load(each.id).turns], each.spawned_by, each.status)
        for each in tm.sessions()
    )
    assert found == [
        *(([str(n)], parent, "completed") for n in range(4)),
        (["before", "after"], None, "completed"),
    ]


def test_an_app_served_in_process_has_its_own_calls_recorded(chat):
    def app(environ, start_response):
        chat("inner")
        start_response("200 OK", [])
        return [b"{}"]

    with tm.record() as run, httpx.Client(transport=httpx.WSGITransport(app)) as http:
        http.post(
            "http://app.test/v1/chat/completions", json={"messages": [{"role": "user", "content": "outer"}]}
        )
    assert [turn.messages[0].content for turn in whole_session(run).turns] == ["outer", "inner"]

"""A client library is one adapter: http.client records, reruns and forks through the same handlers."""

import ast
import http.client
import json
from contextvars import Context
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

import context_time_machine as tm
from context_time_machine.recorder.http.handlers import handler_in_charge
from context_time_machine.recorder.http.messages import (
    Adapter,
    HttpRequest,
    HttpResponse,
    ReadyStream,
    encoded_headers,
)
from tests.support import replies
from tests.support.provider import DISCONNECT, Response, failure, streamed
from tests.support.records import events_of, recorded, reply_text

PACKAGE = Path(tm.__file__).parent


class Dropped(Exception):
    """This client's way to say that the connection broke."""


class HttpClientAdapter(Adapter):
    def send(self, request):
        url = urlsplit(request.url)
        connection = http.client.HTTPConnection(url.netloc)
        connection.request(request.method, url.path, request.content, dict(request.raw_headers))
        reply = connection.getresponse()
        return HttpResponse(reply.status, encoded_headers(reply.getheaders()), ReplyStream(connection, reply))

    def exception_for(self, failure):
        return Dropped(failure.name)


class ReplyStream(ReadyStream):
    def __init__(self, connection, reply):
        self.close, self._reply = connection.close, reply

    def __iter__(self):
        return iter(self._reply.read1, b"")


def post(url, text, *, by=1, retry=0, **options):
    """As a proxy would: it is told whose request this is, and knows nothing of the agent's context."""
    handler, caller = handler_in_charge()
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}], **options}).encode()
    headers = encoded_headers([("content-type", "application/json"), ("x-stainless-retry-count", retry)])
    request = HttpRequest("POST", url, headers, body, caller._replace(id=by), HttpClientAdapter())

    def exchange():
        response = handler.send(request)
        try:
            return response.status, b"".join(response.stream)
        finally:
            response.stream.close()

    return Context().run(exchange)


@pytest.fixture
def url(provider):
    return f"{provider.url}/v1/chat/completions"


def requests_of(run):
    return [event for event in events_of(run) if event["type"] == "request"]


@pytest.mark.parametrize("stream", [False, True])
def test_another_client_records_reruns_and_forks(provider, url, stream):
    def agent():
        return [post(url, text, stream=stream)[1] for text in ("one", "two", "three")]

    for text in ("Alpha", "Beta", "Gamma", "Delta", "Epsilon"):
        provider.say(text)
    run, answers = recorded(agent)
    assert [reply_text(turn) for turn in tm.load(run.id).turns] == ["Alpha", "Beta", "Gamma"]
    assert not tm.load(run.id).metadata["missed_calls"]

    provider.requests.clear()
    with tm.rerun(run.id):
        assert agent() == answers
    with pytest.raises(tm.RerunMismatch, match="content"), tm.rerun(run.id):
        post(url, "something else", stream=stream)
    assert provider.requests == []

    with tm.fork(run.id, step=2, model="other") as fork:
        assert agent()[0] == answers[0]
    assert [sent.json["model"] for sent in provider.requests] == ["other", "other"]
    assert [reply_text(turn) for turn in tm.load(fork.id).turns] == ["Alpha", "Delta", "Epsilon"]
    assert (fork.report.served_steps, fork.report.live_steps) == (1, 2)


def test_retries_redirects_and_lanes_follow_the_given_caller(provider, url):
    provider.queue(failure(500), Response([], status=307, headers={"location": "/moved/chat/completions"}))
    moved = f"{provider.url}/moved/chat/completions"

    def agent():
        return [
            post(url, "same", by=1)[0],
            post(url, "same", by=2, retry=1)[0],
            post(moved, "same", by=3)[0],
            post(moved, "same", by=2)[0],
            post(url, "same", by=1, retry=1)[0],
        ]

    run, statuses = recorded(agent)
    assert statuses == [500, 307, 200, 200, 200]
    labels = [(event["step"], event.get("attempt", 1), event.get("lane", 0)) for event in requests_of(run)]
    assert labels == [(1, 1, 0), (2, 1, 1), (3, 1, 2), (2, 2, 1), (1, 2, 0)]
    with tm.rerun(run.id):
        assert agent() == statuses


def test_a_failure_is_served_as_the_client_in_use_would_raise_it(provider, url):
    provider.queue(streamed([replies.sse("chat", replies.body("chat"))[0], DISCONNECT]))
    asked = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": True}
    with tm.record() as run, pytest.raises(httpx.RemoteProtocolError):
        httpx.post(url, json=asked)
    with tm.rerun(run.id), pytest.raises(Dropped, match="RemoteProtocolError"):
        post(url, "hi", stream=True)


def test_a_transport_may_close_a_streamed_body_that_is_being_watched():
    class Closing(httpx.BaseTransport):
        def handle_request(self, request):
            body = b"".join(request.stream)
            request.stream.close()
            return httpx.Response(200, content=body)

    def agent():
        with httpx.Client(transport=Closing()) as client:
            return client.post("http://app.test/upload", content=iter([b"a", b"b"])).content

    run, echoed = recorded(agent)
    with tm.rerun(run.id, allow_hosts="app.test"):
        assert agent() == echoed == b"ab"


def test_a_fork_keeps_a_header_that_is_sent_twice(url):
    seen = []

    class Noting(httpx.HTTPTransport):
        def handle_request(self, request):
            seen.append((json.loads(request.read())["model"], request.headers.get_list("x-tag")))
            return super().handle_request(request)

    def agent():
        with httpx.Client(transport=Noting(), headers=[("x-tag", "a"), ("x-tag", "b")]) as client:
            client.post(url, json={"model": "m", "messages": [{"role": "user", "content": "hi"}]})

    run, _ = recorded(agent)
    with tm.fork(run.id, step=1, model="other"):
        agent()
    assert seen == [("m", ["a", "b"]), ("other", ["a", "b"])]


def test_only_the_adapters_know_a_client_library():
    """On the path of a model call, that is, by a name in the code or an attribute of httpx's objects."""
    attributes = {"handle_request", "handle_async_request", "_transport_for_url", "extensions"}
    attributes |= {"status_code", "iter_bytes", "SyncByteStream", "AsyncByteStream", "MockTransport"}
    folders = ("recorder/core", "recorder/http", "replay/player", "replay/live", "replay/metering")
    found = []
    for path in (path for folder in (*folders, "replay/launch/children") for path in files_in(folder)):
        source = path.read_text()
        used = {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}
        words = {word for word in ("httpx", "recorder.transports") if word in source.lower()}
        found += [f"{path.relative_to(PACKAGE)}: {name}" for name in sorted(used & attributes | words)]
    assert found == []


def files_in(folder):
    paths = sorted((PACKAGE / folder).rglob("*.py"))
    assert paths
    return paths

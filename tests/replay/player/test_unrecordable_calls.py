"""Model calls that cannot be recorded: the record owns up to them, and no rerun lets one out."""

import asyncio
import gzip
import http.client
import json
import signal
import subprocess
import sys
import tempfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import aiohttp
import boto3
import grpc
import httpx
import httpx2
import pytest
import requests
import urllib3
from botocore.config import Config
from websockets.sync.client import connect

import context_time_machine as tm
from tests.support import sdks
from tests.support.provider import failure, whole
from tests.support.records import events_of, mismatch_of, recorded, reruns_alike, timemachine, write_script

ASKED = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "Hi"}]}
CONVERSE = "calls to Bedrock's Converse API"
JSON = {"content-type": "application/json"}


@pytest.fixture
def server(provider):
    """It answers on any path."""
    usual = provider.model
    provider.model = lambda request: usual(request) if "OpenAI" in str(request.headers) else whole({})
    return provider


def by_aiohttp(url, body, headers=None):
    async def post():
        async with (
            aiohttp.ClientSession() as session,
            session.post(url, data=body, headers=headers) as response,
        ):
            await response.read()

    asyncio.run(post())


def by_async_httpx(url, body, headers=None):
    async def post():
        async with httpx2.AsyncClient(verify=False) as client:
            await client.post(url, content=body, headers=headers)

    asyncio.run(post())


def by_transport(url, body):
    with httpx.HTTPTransport(verify=False) as transport:
        transport.handle_request(httpx.Request("POST", url, content=body)).read()


def by_async_transport(url, body):
    async def post():
        async with httpx2.AsyncHTTPTransport(verify=False) as transport:
            await (await transport.handle_async_request(httpx2.Request("POST", url, content=body))).aread()

    asyncio.run(post())


def by_http_client(url, body):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("POST", urlsplit(url).path, body)
    connection.getresponse().read()
    connection.close()


CLIENTS = {
    "httpx": lambda url, body: httpx.post(url, content=body, verify=False),
    "async httpx2": by_async_httpx,
    "bare transport": by_transport,
    "bare async transport": by_async_transport,
    "requests": lambda url, body: requests.post(url, data=body),
    "urllib3": lambda url, body: urllib3.PoolManager().request("POST", url, body=body),
    "urllib": lambda url, body: urllib.request.urlopen(url, body).read(),
    "http.client": by_http_client,
    "aiohttp": by_aiohttp,
}


def aws(service, server):
    return boto3.client(
        service,
        region_name="us-east-1",
        endpoint_url=server.url,
        aws_access_key_id="made-up",
        aws_secret_access_key="made-up",
        config=Config(retries={"total_max_attempts": 1}),
    )


def converse(server):
    messages = [{"role": "user", "content": [{"text": "Hi"}]}]
    return aws("bedrock-runtime", server).converse(modelId="m", messages=messages)


def assert_refused(server, run, agent, **options):
    sent = len(server.requests)
    for allowed in ((), "*"):
        report = mismatch_of(run, agent, allow_hosts=allowed, **options)
        assert "A model call was refused" in str(report)
        assert "allow-host" not in str(report)
    assert len(server.requests) == sent


@pytest.mark.parametrize("path", ["/v1beta/models/m:generateContent", "/gateway"])
@pytest.mark.parametrize("client", CLIENTS)
def test_every_client_has_its_model_calls_noted_and_refused(server, client, path, capsys):
    def agent():
        CLIENTS[client](server.url + path, json.dumps(ASKED).encode())

    run, _ = recorded(agent)
    assert server.requests[0].json == ASKED
    assert "are not recorded" in capsys.readouterr().err
    assert [each["kind"] for each in events_of(run) if each["type"] == "note"] == ["missed"]
    assert_refused(server, run, agent)


def test_each_attempt_is_noted_once(server):
    server.queue(failure(503))
    retries = urllib3.Retry(1, status_forcelist=[503], allowed_methods=None)
    run, _ = recorded(lambda: urllib3.request("POST", f"{server.url}/api/chat", json=ASKED, retries=retries))
    assert [each["kind"] for each in events_of(run) if each["type"] == "note"] == ["missed"] * 2


@pytest.mark.parametrize("client", CLIENTS)
def test_ordinary_http_to_an_allowed_host_goes_on(server, client):
    def agent():
        CLIENTS[client](f"{server.url}/rooms/1/messages", b'{"text": "Hi"}')

    run, _ = recorded(agent)
    assert tm.load(run.id).missed_calls == []
    assert "--allow-host" in str(mismatch_of(run, agent))
    with tm.rerun(run.id, allow_hosts=server.url):
        agent()
    assert len(server.requests) == 2


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/v1/embeddings"])
def test_a_recordable_api_is_refused_on_another_client(server, path):
    def agent():
        requests.post(server.url + path, json=ASKED)

    assert_refused(server, recorded(agent)[0], agent)


@pytest.mark.parametrize(
    ("service", "operation", "arguments"),
    [
        ("bedrock-runtime", "converse_stream", {"modelId": "arn:aws:bedrock:us-east-1::model/m"}),
        ("bedrock-runtime", "invoke_model", {"modelId": "m", "body": b"{}"}),
        ("bedrock-runtime", "invoke_model_with_response_stream", {"modelId": "m", "body": b"{}"}),
        ("bedrock-agent-runtime", "invoke_agent", {"agentId": "a", "agentAliasId": "b", "sessionId": "cd"}),
        ("bedrock-agent-runtime", "retrieve_and_generate", {"input": {"text": "Hi"}}),
        ("sagemaker-runtime", "invoke_endpoint", {"EndpointName": "llm", "Body": b"1,2"}),
    ],
)
def test_boto3_is_refused(server, chat, service, operation, arguments):
    call = getattr(aws(service, server), operation)
    assert_refused(server, recorded(chat)[0], lambda: call(**arguments))


def test_neither_a_proxy_nor_tls_lets_one_out(server, chat):
    run, proxies = recorded(chat)[0], {"http": server.url, "https": server.url}
    for url in (server.url, server.url.replace("http", "https")):
        assert_refused(server, run, lambda url=url: requests.post(f"{url}/run", json=ASKED, proxies=proxies))


def test_a_streamed_body_never_arrives_whole(server, chat):
    run, body = recorded(chat)[0], json.dumps(ASKED).encode()

    def by_hand():
        connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
        connection.putrequest("POST", "/gateway")
        connection.putheader("content-length", len(body))
        connection.endheaders()
        connection.send(body[:9])
        connection.send(body[9:])

    for agent in (
        by_hand,
        lambda: requests.post(f"{server.url}/gateway", data=iter([body[:9], body[9:]])),
        lambda: httpx.post(f"{server.url}/gateway", content=iter([body]), headers=JSON),
        lambda: requests.post(f"{server.url}/gateway", data=pieces(gzip.compress(body))),
    ):
        assert "A model call was refused" in str(mismatch_of(run, agent, allow_hosts="*"))
    assert body not in [each.raw for each in server.requests]


def pieces(body):
    return iter([body[:9], body[9:]])


async def async_pieces(body):
    for piece in pieces(body):
        yield piece


def length_of(body):
    return {"content-length": str(len(body))}


def from_a_file(client):
    def send(url, body):
        with tempfile.TemporaryFile() as file:
            file.write(body)
            file.seek(0)
            client(url, file)

    return send


STREAMING = {
    "httpx": lambda url, body: httpx.post(url, content=pieces(body), headers=length_of(body), verify=False),
    "async httpx": lambda url, body: by_async_httpx(url, async_pieces(body), length_of(body)),
    "httpx file": from_a_file(CLIENTS["httpx"]),
    "aiohttp": lambda url, body: by_aiohttp(url, async_pieces(body), length_of(body)),
    "aiohttp file": from_a_file(by_aiohttp),
    "requests file": from_a_file(CLIENTS["requests"]),
}


@pytest.mark.parametrize("client", STREAMING)
def test_a_streamed_model_call_is_refused_before_it_begins(server, chat, client):
    run, body = recorded(chat)[0], json.dumps(ASKED).encode()
    for sent in (body, gzip.compress(body)):
        assert_refused(server, run, lambda sent=sent: STREAMING[client](f"{server.url}/gateway", sent))


@pytest.mark.parametrize("client", STREAMING)
def test_a_streamed_model_call_is_noted(server, client):
    run, _ = recorded(lambda: STREAMING[client](f"{server.url}/gateway", json.dumps(ASKED).encode()))
    assert tm.load(run.id).missed_calls and server.requests[0].json == ASKED


@pytest.mark.parametrize("client", STREAMING)
def test_any_other_stream_arrives_whole(server, client):
    bodies = [b' {"text": "Hello there"}', b"no JSON, but long enough for two pieces"]

    def agent():
        for body in bodies:
            STREAMING[client](f"{server.url}/gateway", body)

    run, _ = recorded(agent)
    with tm.rerun(run.id, allow_hosts="*"):
        agent()
    assert [each.raw for each in server.requests] == bodies * 2 and not tm.load(run.id).missed_calls


def test_a_models_websocket_is_refused_on_both_clients(server, chat):
    url = f"{server.url.replace('http', 'ws')}/ws/GenerativeService.BidiGenerateContent"

    async def by_aiohttp():
        async with aiohttp.ClientSession() as session:
            await session.ws_connect(url)

    run = recorded(chat)[0]
    server.queue(failure(400))
    assert_refused(server, run, lambda: asyncio.run(by_aiohttp()))
    assert_refused(server, run, lambda: connect(url).__enter__())


@pytest.fixture
def grpc_server():
    """Its address, and the methods that were called. Each echoes its request."""
    called = []

    class Echo(grpc.GenericRpcHandler):
        def service(self, details):
            called.append(details.method)
            return grpc.stream_stream_rpc_method_handler(lambda requests, context: requests)

    with ThreadPoolExecutor(2) as pool:
        server = grpc.server(pool, handlers=[Echo()])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield address, called
        server.stop(0).wait()


def test_a_models_grpc_method_is_noted_and_refused_and_no_other(server, grpc_server):
    (address, called), gemini = (
        grpc_server,
        "/google.ai.generativelanguage.v1.GenerativeService/GenerateContent",
    )

    async def by_aio():
        async with grpc.aio.insecure_channel(address) as channel:
            return await channel.unary_unary(gemini)(b"Hi")

    with grpc.insecure_channel(address) as channel:
        for agent in (
            lambda: channel.unary_unary(gemini).with_call(b"Hi")[0],
            lambda: b"".join(channel.unary_stream(gemini)(b"Hi")),
            lambda: b"".join(channel.stream_stream(gemini)(iter([b"Hi"]))),
            lambda: asyncio.run(by_aio()),
        ):
            run, reply = recorded(agent)
            assert (reply, tm.load(run.id).missed_calls) == (b"Hi", ["calls to a model over gRPC"])
            assert_refused(server, run, agent)
        assert called == [gemini] * 4
        assert reruns_alike(server, lambda: channel.unary_unary("/shop.Stock/Count")(b"7")) == b"7"


def test_a_recorded_call_that_goes_through_another_client_is_not_missed(server):
    library = sdks.http_library("chat")

    class ThroughRequests(library.BaseTransport):
        def handle_request(self, request):
            reply = requests.post(str(request.url), data=request.read(), headers=dict(request.headers))
            return library.Response(200, json=reply.json())

    client = sdks.client("chat", server, http_client=library.Client(transport=ThroughRequests()))
    run, _ = recorded(lambda: sdks.ask("chat", client))
    assert (tm.load(run.id).turn_count, tm.load(run.id).missed_calls) == (1, [])


def test_an_app_in_the_process_is_no_model_but_what_it_calls_is(server):
    def app(environ, start_response):
        requests.post(f"{server.url}/api/chat", json=ASKED)
        start_response("200 OK", [])
        return [b"{}"]

    def agent():
        httpx.Client(transport=httpx.WSGITransport(app)).post("http://app.test/api/chat", json=ASKED)

    run, _ = recorded(agent)
    assert [each["kind"] for each in events_of(run) if each["type"] == "note"] == ["missed"]
    assert_refused(server, run, agent)


def test_a_record_that_missed_calls_says_so_wherever_it_is_opened(server, chat, tmp_path):
    run, _ = recorded(lambda: (chat(), converse(server)))
    session = tm.load(run.id)
    assert session.missed_calls == [CONVERSE]
    assert CONVERSE in session.notes[0]
    for command in (["show"], ["show", "--json"], ["profile"], ["replay"]):
        result = timemachine(*command, run.id)
        assert "missed some model calls" in result.stdout + result.stderr
    for name in ("run.md", "run.json"):
        tm.export(run.id, tmp_path / name)
    assert CONVERSE in (tmp_path / "run.md").read_text()
    assert tm.load(tmp_path / "run.json").missed_calls == [CONVERSE]
    # Not even if the agent leaves the call out this time.
    assert "no rerun can match it" in str(mismatch_of(run, chat))


def test_a_frozen_tool_stands_for_its_calls_and_a_live_one_is_refused(server, chat):
    @tm.tool
    def summarise():
        return converse(server)["ResponseMetadata"]["HTTPStatusCode"]

    def agent():
        return chat() and summarise()

    run, _ = recorded(agent)
    with tm.rerun(run.id) as rerun:
        assert agent() == 200
    assert rerun.report.missed_in_tools == [CONVERSE]
    assert "missed some model calls inside its tools" in str(rerun.report)
    assert_refused(server, run, agent, live_tools=True)


def test_a_call_from_an_older_thread_is_listed_as_missed(server, chat):
    began = threading.Event()
    worker = threading.Thread(target=lambda: began.wait() and converse(server))
    worker.start()
    run, _ = recorded(lambda: (chat(), began.set(), worker.join()))
    assert tm.load(run.id).missed_calls == ["calls from a thread or task that began outside `tm.record`"]


POST = "import urllib.request; urllib.request.urlopen('{url}/model/m/converse', b'{{}}').read()"


def test_a_childs_miss_is_its_parents_and_is_refused(server, chat):
    def agent():
        chat()
        subprocess.run([sys.executable, "-c", POST.format(url=server.url)], capture_output=True)

    run, _ = recorded(agent)
    assert tm.load(run.id).missed_calls == [CONVERSE]
    assert [each.missed_calls for each in tm.sessions()] == [[CONVERSE]] * 2
    assert tm.load(tm.export(run.id, "run.json")).missed_calls == [CONVERSE]
    assert_refused(server, run, agent)
    assert "no rerun can match it" in str(mismatch_of(run, chat))
    frozen = tm.tool(agent)
    with tm.rerun(recorded(frozen)[0].id) as rerun:
        frozen()
    assert rerun.report.missed_in_tools == [CONVERSE]


def test_a_killed_run_still_says_what_it_missed(server):
    source = (
        f"import os, context_time_machine as tm\nwith tm.record('killed'): {POST}; os.kill(os.getpid(), 9)"
    )
    killed = subprocess.run([sys.executable, "-c", source.format(url=server.url)], capture_output=True)
    session = tm.load("killed")
    assert (killed.returncode, session.status) == (-signal.SIGKILL, "incomplete")
    assert session.missed_calls == [CONVERSE]


def test_a_fork_refuses_one_before_its_step_and_notes_one_after_it(server, chat):
    def agent():
        chat("one")
        converse(server)
        chat("two")

    run, _ = recorded(agent)
    sent = len(server.requests)
    with pytest.raises(tm.RerunMismatch, match="A model call was refused"), tm.fork(run.id, step=2):
        agent()
    assert len(server.requests) == sent
    with tm.fork(run.id, step=1) as late:
        agent()
    assert len(server.requests) == sent + 3
    assert tm.load(late.report.id).missed_calls == [CONVERSE]


def test_a_marked_tests_fixture_cannot_reach_a_model_on_loopback(server, tmp_path):
    source = f"""
        import pytest

        @pytest.fixture
        def answer():
            {POST.format(url=server.url)}

        @pytest.mark.timemachine(allow_hosts="*")
        def test_it(answer):
            pass
    """
    command = [sys.executable, "-m", "pytest", "-q", write_script(tmp_path / "test_agent.py", source)]
    assert subprocess.run([*command, "--timemachine-record"], capture_output=True).returncode == 0
    assert "A model call was refused" in subprocess.run(command, capture_output=True, text=True).stdout
    assert len(server.requests) == 1

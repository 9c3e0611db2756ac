"""The caps hold whatever the agent's HTTP client does with a call, and change no verdict."""

import json
import sys

import httpx
import pytest

import context_time_machine as tm
from tests.support.billing import PRICE, BilledModel
from tests.support.provider import PATIENCE, Response
from tests.support.records import reruns_alike, said, timemachine, write_script

ASKED = {"model": "gpt-4o", "messages": [said("user", "Hi")]}
# Each is a transport's class, in an agent that makes one call through it.
TRANSPORTS = {
    "subclass": """
        class Own(httpx.HTTPTransport):
            def handle_request(self, request):
                for _ in range(5):
                    (response := super().handle_request(request)).read()
                return response
    """,
    "rewriting": """
        class Own(httpx.BaseTransport):
            def handle_request(self, request):
                for user in "abcde":
                    response = httpx.post(request.url, json=json.loads(request.read()) | {"user": user})
                return httpx.Response(200, json=response.json())
    """,
    "async": """
        class Own(httpx.AsyncBaseTransport):
            async def handle_async_request(self, request):
                for _ in range(5):
                    await (response := await httpx.AsyncHTTPTransport().handle_async_request(request)).aread()
                return response
    """,
    "urllib3": """
        class Own(httpx.BaseTransport):
            def handle_request(self, request):
                import urllib3
                for _ in range(5):
                    response = urllib3.request("POST", str(request.url), body=request.read())
                return httpx.Response(200, json=response.json())
    """,
}
_START = f"""
        import asyncio, json, os, httpx

        URL, ASKED = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {ASKED}
"""
_ONE_CALL = """
        if issubclass(Own, httpx.AsyncBaseTransport):
            asyncio.run(httpx.AsyncClient(transport=Own()).post(URL, json=ASKED))
        else:
            httpx.Client(transport=Own()).post(URL, json=ASKED)
"""


@pytest.fixture
def record(provider, tmp_path):
    def record(source, model):
        write_script(tmp_path / "agent.py", _START + source)
        result = timemachine("record", "--name", "run", "--", sys.executable, "agent.py")
        assert result.returncode == 0, result.stderr
        provider.requests.clear()
        provider.model = model
        return model

    return record


def compare(**options):
    comparison = tm.compare("run", 1, **{"expect": "to", "yes": True, "price": PRICE} | options)
    (row,) = comparison.variants
    return comparison, (row.passes, row.samples, row.errors)


@pytest.mark.parametrize("kind", TRANSPORTS)
def test_every_time_that_a_transport_sends_a_call_counts(record, provider, kind):
    record(TRANSPORTS[kind] + _ONE_CALL, BilledModel())
    comparison, counts = compare(max_calls=3)
    assert (comparison.calls, len(provider.requests), counts) == (3, 3, (0, 0, 0))


@pytest.mark.parametrize("kind", ["subclass", "rewriting"])
def test_every_time_that_a_transport_sends_a_call_is_paid_for(record, kind):
    model = record(TRANSPORTS[kind] + _ONE_CALL, BilledModel(1000))
    comparison, counts = compare(max_cost=0.025)
    assert comparison.cost == pytest.approx(model.dollars) and 0.02 < model.dollars <= 0.025
    assert counts == (0, 0, 0)


def test_a_transport_that_rewrites_a_call_makes_one_step_of_it(provider):
    class Gateway(httpx.BaseTransport):
        def handle_request(self, request):
            body = json.loads(request.read()) | {"user": "shop"}
            return httpx.Response(
                200, json=httpx.post(f"{provider.url}/v2/chat/completions", json=body).json()
            )

    def agent():
        return (
            httpx.Client(transport=Gateway()).post(f"{provider.url}/v1/chat/completions", json=ASKED).json()
        )

    reruns_alike(provider, agent)
    assert (tm.load("last").turn_count, len(provider.requests)) == (1, 1)


def test_a_reply_that_is_fetched_after_a_303_reruns_and_is_paid_for_once(record, provider):
    billed, waiting = BilledModel(1000), []

    def model(request):
        if "result" in request.path:
            return waiting.pop()
        waiting.append(billed(request))
        return Response([], status=303, headers={"location": "/result"})

    provider.model = model
    record("        httpx.post(URL, json=ASKED, follow_redirects=True).json()['choices']", model)
    assert (timemachine("rerun", "run").returncode, provider.requests) == (0, [])
    billed.dollars = 0
    comparison, counts = compare(max_cost=1)
    assert (comparison.calls, comparison.cost, counts) == (1, pytest.approx(billed.dollars), (1, 1, 0))


def test_a_stream_that_is_only_asked_for_its_usage_is_not_held_back(record, provider):
    billed, has_begun = BilledModel(), provider.gate()

    def model(request):
        response = billed(request)
        if request.json.get("stream"):
            response.chunks.insert(1, has_begun)
        else:
            has_begun.set()
        return response

    source = """
        with httpx.stream("POST", URL, json=ASKED | {"stream": True}, timeout=10) as reply:
            next(lines := reply.iter_lines())
            httpx.post(URL, json=ASKED)
            assert "LIVE" not in os.environ or not any("usage" in line for line in lines)
    """
    record(source, model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIVE", "1")
        comparison, counts = compare(max_cost=100)
    assert (counts, comparison.cost) == ((1, 1, 0), pytest.approx(billed.dollars))


def test_a_call_does_not_wait_for_a_stream_whose_reader_waits_for_it(record):
    source = """
        async def main():
            async with httpx.AsyncClient() as client:
                long = ASKED | {"max_tokens": 9000}
                outer = long | {"stream": True, "stream_options": {"include_usage": True}}
                async with client.stream("POST", URL, json=outer) as reply:
                    await asyncio.wait_for(asyncio.create_task(client.post(URL, json=long)), 60)
                    await reply.aread()
        asyncio.run(main())
    """
    record(source, BilledModel())
    assert compare(max_cost=0.1)[1] == (1, 1, 0)


def test_a_sample_that_gives_up_on_a_call_that_the_cap_held_back_is_not_judged(record, provider, outside):
    billed, is_over = BilledModel(), provider.gate()
    source = """
        async def main():
            async with httpx.AsyncClient() as client:
                long = ASKED | {"max_tokens": 9000}
                await client.post(URL, json=ASKED)
                slow = asyncio.create_task(client.post(URL, json=long | {"user": "slow"}))
                while "LIVE" in os.environ and not os.path.exists(os.environ["OUTSIDE"] + "/slow"):
                    await asyncio.sleep(0.01)
                await asyncio.wait_for(client.post(URL, json=long), 0.2 if "LIVE" in os.environ else 60)
                await slow
        asyncio.run(main())
    """

    def model(request):
        if "user" in request.json:
            (outside / "slow").touch()
            is_over.wait(PATIENCE)
        return billed(request)

    record(source, model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIVE", "1")
        comparison, counts = compare(max_cost=0.1)
    assert counts == (0, 0, 0) and "held back" in str(comparison.to_dict())

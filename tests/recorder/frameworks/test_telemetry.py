"""What frameworks send for themselves is refused on a rerun, and is no mismatch."""

import sys

import pytest

from tests.support.provider import Provider, whole
from tests.support.records import timemachine, write_script

PROGRAMS = {
    "/model_prices_and_context_window.json": """
        import os
        del os.environ["LITELLM_LOCAL_MODEL_COST_MAP"]
        table = "/model_prices_and_context_window.json"
        os.environ["LITELLM_MODEL_COST_MAP_URL"] = os.environ["COLLECTOR"] + table
        import litellm
        litellm.completion(model="openai/gpt-4o", messages=[{"role": "user", "content": "Hi"}])
    """,
    "/runs/": """
        import os
        os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_API_KEY="none")
        os.environ["LANGSMITH_ENDPOINT"] = os.environ["COLLECTOR"]
        from langchain_core.tracers.langchain import wait_for_all_tracers
        from langchain_openai import ChatOpenAI
        ChatOpenAI(model="gpt-4o").invoke("Hi")
        wait_for_all_tracers()
    """,
    "/traces/ingest": """
        import os
        del os.environ["OPENAI_AGENTS_DISABLE_TRACING"]
        from agents import Agent, Runner, set_trace_processors
        from agents.tracing.processors import BackendSpanExporter, BatchTraceProcessor
        exporter = BackendSpanExporter(endpoint=os.environ["COLLECTOR"] + "/v1/traces/ingest")
        set_trace_processors([BatchTraceProcessor(exporter)])
        Runner.run_sync(Agent(name="greeter", model="gpt-4o"), "Hi")
    """,
}


@pytest.fixture
def collector(monkeypatch):
    server = Provider()
    server.model = lambda request: whole({})
    monkeypatch.setenv("COLLECTOR", server.url)
    yield server
    server.stop()


@pytest.mark.parametrize("path", PROGRAMS)
def test_a_rerun_matches_and_sends_none(provider, collector, tmp_path, path):
    program = write_script(tmp_path / "traced.py", PROGRAMS[path])
    assert timemachine("record", "--", sys.executable, program).returncode == 0
    assert any(path in request.path for request in collector.requests)
    collector.requests.clear()
    rerun = timemachine("rerun", "traced")
    assert (rerun.returncode, collector.requests) == (0, []), rerun.stderr
    assert "Traceback" not in rerun.stderr

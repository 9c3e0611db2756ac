import asyncio
import socket
import threading
from contextlib import contextmanager

import agents
import pydantic_ai
import pytest
import uvicorn
from agents.mcp import MCPServerStreamableHttp
from anthropic import AsyncAnthropic
from anthropic.lib.tools.mcp import async_mcp_tool
from mcp import Client, MCPError, types
from mcp.server import MCPServer
from openai import AsyncOpenAI
from pydantic_ai.mcp import MCPToolset

import context_time_machine as tm
from tests.support import sdks
from tests.support.agents import SYSTEM, TASK
from tests.support.frameworks import PIRATE, counter, counts_shelves, frozen, tools_of
from tests.support.records import events_of, mismatch_of, recorded, timemachine

MODES = ["auto", "legacy"]


@contextmanager
def serving(runs):
    """A server over streamable HTTP. Gives its URL."""
    tools = MCPServer("shelves", log_level="ERROR")
    tools.add_tool(counter(runs))
    tools.resource("shelves://plan", name="plan")(lambda: runs.append("plan") or "Two shelves.")
    server = uvicorn.Server(uvicorn.Config(tools.streamable_http_app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join(20)


@pytest.fixture
def url(runs):
    with serving(runs) as address:
        yield address


def talk(url, conversation, mode="auto"):
    async def run():
        async with Client(url, mode=mode) as client:
            return await conversation(client)

    return asyncio.run(run())


async def count_one(client):
    listed = [tool.name for tool in (await client.list_tools()).tools]
    plan = await client.read_resource("shelves://plan")
    return listed, plan, await client.call_tool("count", {"shelf": 1})


@pytest.mark.parametrize("mode", MODES)
def test_a_rerun_needs_no_server(runs, mode):
    with serving(runs) as url:
        run, result = recorded(lambda: talk(url, count_one, mode))
    with tm.rerun(run.id) as rerun:
        assert talk(url, count_one, mode) == result
    assert (runs, rerun.report.tools) == (["plan", 1], 1)
    assert tools_of(tm.load(run.id)) == [("count", {"shelf": 1})]


def test_protocol_calls_are_events_in_the_shell(url):
    run, _ = recorded(lambda: talk(url, count_one, "legacy"))
    assert [event["name"] for event in events_of(run) if event.get("protocol")] == [
        "initialize",
        "notifications/initialized",
        "tools/list",
        "resources/read",
    ]
    shown = timemachine("replay", run.id, input="next\n" * 10)
    assert "tools/list" in shown.stdout and "Traceback" not in shown.stderr


@pytest.mark.parametrize("mode", MODES)
def test_live_tools_get_a_real_session(url, runs, mode):
    run, result = recorded(lambda: talk(url, count_one, mode))
    with tm.rerun(run.id, live_tools=True):
        assert talk(url, count_one, mode) == result
    assert runs == ["plan", 1] * 2


def test_listing_more_or_less_often_is_no_mismatch(url):
    def listing(times):
        async def conversation(client):
            return [len((await client.session.list_tools()).tools) for _ in range(times)]

        return talk(url, conversation)

    run, _ = recorded(lambda: listing(2))
    for times in (0, 3):
        with tm.rerun(run.id):
            assert listing(times) == [1] * times


def test_a_request_that_the_record_lacks_does_not_reach_the_server(url, runs):
    run, _ = recorded(lambda: talk(url, lambda client: client.list_tools()))
    report = mismatch_of(run, lambda: talk(url, lambda client: client.read_resource("shelves://plan")))
    assert (report.mismatches[0]["kind"], runs) == ("host", [])


def test_errors_come_back(provider, url, runs):
    async def conversation(client):
        await client.call_tool("count", {"shelf": 1})
        with pytest.raises(MCPError) as raised:
            await client.read_resource("shelves://none")
        return raised.value.error, (await client.call_tool("count", {"shelf": "top"})).is_error

    assert len(frozen(provider, lambda: talk(url, conversation), runs).tool_runs) == 2


def test_a_call_built_by_hand_is_a_tool_too(provider, url, runs):
    request = types.CallToolRequest(params=types.CallToolRequestParams(name="count", arguments={"shelf": 1}))

    def agent():
        return talk(url, lambda client: client.session.send_request(request, types.CallToolResult))

    assert tools_of(frozen(provider, agent, runs)) == [("count", {"shelf": 1})]


async def with_agents_sdk(url):
    async with MCPServerStreamableHttp({"url": url}) as server, AsyncOpenAI() as client:
        model = agents.OpenAIResponsesModel("gpt-4o", client)
        agent = agents.Agent(name="counter", instructions=SYSTEM, model=model, mcp_servers=[server])
        return (await agents.Runner.run(agent, TASK)).final_output


async def with_pydantic_ai(url):
    agent = pydantic_ai.Agent("openai-chat:gpt-4o", instructions=SYSTEM, toolsets=[MCPToolset(url)])
    return (await agent.run(TASK)).output


@pytest.mark.parametrize("agent, name", [(with_agents_sdk, "counter"), (with_pydantic_ai, "agent")])
def test_a_frameworks_call_is_recorded_once(counting, url, runs, agent, name):
    counts_shelves(counting, lambda: asyncio.run(agent(url)), runs, name)


def test_a_fork_shakes_hands_again_for_its_live_tools(counting, url, runs):
    async def conversation(client):
        tools = [async_mcp_tool(tool, client.session) for tool in (await client.list_tools()).tools]
        async with AsyncAnthropic() as model:
            asked = sdks.arguments("anthropic", TASK, system=SYSTEM, tools=tools)
            return (await model.beta.messages.tool_runner(**asked).until_done()).content[0].text

    session = frozen(counting, lambda: talk(url, conversation, "legacy"), runs)
    assert len(session.tool_runs) == 2
    with tm.fork(session.session_id, step=2, system=PIRATE):
        assert talk(url, conversation, "legacy") == "Aye, done."
    assert runs == [1, 2, 2]


def test_a_live_tool_that_calls_the_server_gets_a_real_session(url, runs):
    async def conversation(client):
        @tm.tool(rerun="live")
        async def count():
            return await client.read_resource("shelves://plan"), await client.call_tool("count", {"shelf": 1})

        return await count()

    run, result = recorded(lambda: talk(url, conversation, "legacy"))
    with tm.rerun(run.id):
        assert talk(url, conversation, "legacy") == result
    assert runs == ["plan", 1, "plan"]

import asyncio
import threading
import uuid
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain.tools import ToolRuntime
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, Field

import context_time_machine as tm
from tests.support import sdks
from tests.support.agents import SYSTEM, TASK
from tests.support.frameworks import (
    PIRATE,
    agents_of,
    async_counter,
    counter,
    counts_shelves,
    edited_steps,
    frozen,
    script,
    tools_of,
)
from tests.support.records import mismatch_of, recorded

QUESTION = {"messages": [("user", TASK)]}


def make(*tools, api="chat", name="counter", system=SYSTEM, **options):
    if api == "anthropic":
        model = ChatAnthropic(model="claude-test", max_tokens=100)
    else:
        # The shared default client would outlive its event loop.
        http = sdks.sdk_of(api).DefaultAsyncHttpxClient()
        model = ChatOpenAI(model="gpt-4o", use_responses_api=api == "responses", http_async_client=http)
    return create_agent(model, tools, system_prompt=system, name=name, **options)


def ask(agent, **options):
    return agent.invoke(QUESTION, **options)["messages"][-1].text


def ask_async(agent):
    return asyncio.run(agent.ainvoke(QUESTION))["messages"][-1].text


def ask_streamed(agent):
    *_, (_, state) = agent.stream(QUESTION, stream_mode=["messages", "values"])
    return state["messages"][-1].text


def ask_for_events(agent):
    async def run():
        return [event async for event in agent.astream_events(QUESTION)][-1]

    return asyncio.run(run())["data"]["output"]["messages"][-1].text


@pytest.mark.parametrize(
    "api, how, make_tool",
    [
        ("chat", ask, counter),
        ("chat", ask_async, counter),
        ("responses", ask_async, async_counter),
        ("chat", ask_streamed, counter),
        ("chat", ask_for_events, async_counter),
        ("anthropic", ask_streamed, counter),
    ],
)
def test_an_agent_records_reruns_and_forks(counting, runs, api, how, make_tool):
    counts_shelves(counting, lambda: how(make(make_tool(runs), api=api)), runs, "counter")


def test_an_agent_with_no_name_is_main(counting, runs):
    assert agents_of(frozen(counting, lambda: ask(make(counter(runs), name=None)), runs)) == ["main"] * 3


@pytest.mark.parametrize("how", [ask, ask_async])
def test_a_subclass_still_gets_what_its_signature_asks_for(provider, runs, how):
    class Count(BaseTool):
        name: str = "count"
        description: str = "Count."

        @tm.tool
        def _run(self, shelf: int, config: RunnableConfig, run_manager=None):
            runs.append((config["metadata"]["langgraph_node"], run_manager is not None))
            return shelf

    script(provider, [("count", {"shelf": 1})], "Done.")
    assert tools_of(frozen(provider, lambda: how(make(Count())), runs)) == [("count", {"shelf": 1})]
    assert runs == [("tools", True)]


@pytest.mark.parametrize("how", [ask, ask_async])
def test_parallel_calls_each_get_their_own_result(provider, runs, how):
    script(provider, [("count", {"shelf": shelf}) for shelf in range(4)], "Done.")
    session = frozen(provider, lambda: how(make(tm.tool(counter(runs)))), runs)
    assert sorted(run.result for run in session.tool_runs) == [
        f"Shelf {shelf} holds {shelf * 11} boxes." for shelf in range(4)
    ]


def test_errors_are_handled_again_and_callbacks_still_run(provider, runs):
    seen = []

    class Callbacks(BaseCallbackHandler):
        def on_tool_end(self, output, **more):
            seen.append((output.content, output.status))

    @tool
    def count(shelf: int) -> str:
        """Count."""
        runs.append(shelf)
        raise ToolException("no such shelf")

    count.handle_tool_error = True
    script(provider, [("count", {"shelf": "top"})], [("count", {"shelf": 9})], "Done.")
    session = frozen(provider, lambda: ask(make(count), config={"callbacks": [Callbacks()]}), runs)
    assert [run.error for run in session.tool_runs] == ["ToolException: no such shelf"]
    assert seen == [("no such shelf", "error")] * 2


@pytest.mark.parametrize("result", [{"boxes": [1, 2]}, {1, 2}, threading.Lock()], ids=type)
def test_the_model_is_told_the_same_of_an_object(provider, runs, result):
    look = tool("look", description="Look.")(lambda: runs.append(1) or result)
    script(provider, [("look", {})], "Done.")
    (run,) = frozen(provider, lambda: ask(make(look)), runs).tool_runs
    assert run.result == (result if isinstance(result, dict) else str(result))


def test_an_artifact_comes_back(provider, runs):
    @tool(response_format="content_and_artifact")
    def look():
        """Look."""
        runs.append(1)
        return "Two boxes.", {"ids": (4, 7)}

    def agent():
        return make(look).invoke(QUESTION)["messages"][-2].artifact

    script(provider, [("look", {})], "Done.")
    assert frozen(provider, agent, runs).tool_runs[0].result == ("Two boxes.", {"ids": (4, 7)})


def test_a_tool_called_with_no_model_gives_its_own_value(provider, runs):
    look = tool("look", description="Look.")(lambda text: runs.append(1) or {text})
    assert tools_of(frozen(provider, lambda: look.invoke("here"), runs)) == [("look", {"input": "here"})]
    run, _ = recorded(lambda: look.invoke("here"))
    assert mismatch_of(run, lambda: look.invoke("there")).mismatches[0]["kind"] == "tool"


def test_an_update_finds_the_messages_of_this_run(provider, runs):
    @tool
    def forget(runtime: ToolRuntime) -> Command:
        """Forget the first count."""
        runs.append("forget")
        gone = [RemoveMessage(id=message.id) for message in runtime.state["messages"][1:3]]
        return Command(update={"messages": [*gone, ToolMessage("Gone.", tool_call_id=runtime.tool_call_id)]})

    script(provider, [("count", {"shelf": 1})], [("forget", {})], "Done.")
    session = frozen(provider, lambda: ask(make(counter(runs), forget)), runs)
    assert (len(session.turn(3).messages), tools_of(session)[1]) == (4, ("forget", {}))


@pytest.mark.parametrize("is_sent", [False, True])
def test_a_handoff_does_not_repeat_the_history(provider, runs, is_sent):
    @tool
    def to_clerk(state: Annotated[dict, InjectedState], id: Annotated[str, InjectedToolCallId]) -> Command:
        """Hand over."""
        runs.append("handoff")
        update = {"messages": [*state["messages"], ToolMessage("Handed over.", tool_call_id=id)]}
        if is_sent:
            return Command(goto=[Send("clerk", update)], graph=Command.PARENT)
        return Command(goto="clerk", update=update, graph=Command.PARENT)

    def team():
        graph = StateGraph(MessagesState).add_node("triage", make(to_clerk, name="triage"))
        graph.add_node("clerk", make(name="clerk")).add_edge(START, "triage")
        return [message.text for message in graph.compile().invoke(QUESTION)["messages"]]

    script(provider, [("to_clerk", {})], "Done.")
    assert agents_of(frozen(provider, team, runs)) == ["triage", "clerk"]


def test_an_interrupt_is_raised_again_and_resumed(provider, runs):
    @tool
    def count(shelf: int) -> str:
        """Count."""
        runs.append(shelf)
        return interrupt(f"May I count shelf {shelf}?")

    def agent():
        graph, config = make(count, checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
        (asked,) = graph.invoke(QUESTION, config)["__interrupt__"]
        return asked.value, graph.invoke(Command(resume={asked.id: "Yes."}), config)["messages"][-2].text

    script(provider, [("count", {"shelf": 1})], "Done.")
    session = frozen(provider, agent, runs)
    assert [(run.status, run.result) for run in session.tool_runs] == [("error", None), ("complete", "Yes.")]


def test_an_agent_inside_a_tool_of_the_same_name_keeps_its_own_tools(provider, runs):
    @tm.tool
    def count(shelf):
        return ask(make(counter(runs), name="clerk"))

    script(provider, [("count", {"shelf": 2})], "Done.")
    session = frozen(provider, lambda: count(1), runs)
    assert tools_of(session) == [("count", {"shelf": 1}), ("count", {"shelf": 2})]


def test_a_name_does_not_leak_to_the_reader_of_a_stream(provider, chat):
    def agent():
        for _ in make().stream(QUESTION):
            chat("Write a title.")

    run, _ = recorded(agent)
    assert agents_of(tm.load(run.id)) == ["counter", "main"]


def test_an_edit_does_not_land_on_the_summariser(provider, runs):
    def agent():
        summariser = SummarizationMiddleware(
            ChatOpenAI(model="gpt-4o"), trigger=("messages", 5), keep=("messages", 2)
        )
        return ask(make(counter(runs), middleware=[summariser]))

    story = [("count", {"shelf": 1})], [("count", {"shelf": 2})], "Shelf 1 has eleven.", "Done."
    script(provider, *story)
    session = frozen(provider, agent, runs)
    assert agents_of(session) == ["counter", "counter", "counter/side-1", "counter"]
    script(provider, *story)
    with tm.fork(session.session_id, step=1, system=PIRATE) as branch:
        agent()
    assert edited_steps(tm.load(branch.id)) == [1, 2, 4]


def test_live_tools_are_compared_as_they_were_kept(provider, runs):
    lock = threading.Lock()
    look = tool("look", description="Look.")(lambda: runs.append(1) or lock)
    script(provider, [("look", {})], "Done.")
    run, _ = recorded(lambda: ask(make(look)))
    with tm.rerun(run.id, live_tools=True) as rerun:
        ask(make(look))
    assert (runs, rerun.report.changed) == ([1, 1], [])


@pytest.mark.parametrize("step, entries", [(3, 2), (4, 0)])
def test_a_fork_resumes_an_interrupted_sub_agent(provider, runs, step, entries):
    @tool
    def count(shelf: int) -> str:
        """Count a shelf."""
        runs.append(shelf)
        return interrupt("May I?")

    @tool
    def ask_clerk() -> str:
        """Ask the clerk."""
        runs.append("clerk")
        return ask(make(count, name="clerk"))

    def agent():
        graph, config = make(ask_clerk, checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
        (asked,) = graph.invoke(QUESTION, config)["__interrupt__"]
        return graph.invoke(Command(resume={asked.id: "Yes."}), config)["messages"][-1].text

    script(provider, [("ask_clerk", {})], [("count", {"shelf": 1})], "Eleven.", "Done.")
    session = frozen(provider, agent, runs, entered=["clerk", "clerk"])
    runs.clear()
    script(provider, *["Twelve.", "Aye."][step - 3 :])
    with tm.fork(session.session_id, step=step, system=PIRATE) as branch:
        assert agent() == "Aye."
    assert runs == ["clerk"] * entries
    with tm.rerun(branch.id):
        assert agent() == "Aye."


class Ticket(BaseModel):
    title: str
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


def test_defaults_are_not_among_the_arguments(provider, runs):
    @tool
    @tm.tool
    def file(ticket: Ticket) -> str:
        """File a ticket."""
        runs.append(ticket.title)
        return "Filed."

    script(provider, [("file", {"ticket": {"title": "Leak"}})], "Done.")
    assert tools_of(frozen(provider, lambda: ask(make(file)), runs)) == [
        ("file", {"ticket": {"title": "Leak"}})
    ]

import asyncio
import uuid

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    FunctionToolset,
    ModelRetry,
    PromptedOutput,
    RunContext,
    TextOutput,
    ToolDefinition,
    ToolReturn,
)
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator, core_schema

import context_time_machine as tm
from tests.support.agents import SYSTEM, TASK
from tests.support.frameworks import (
    agents_of,
    async_counter,
    counter,
    counts_shelves,
    frozen,
    script,
    tools_of,
)
from tests.support.records import recorded, whole_session

MODELS = {
    "chat": "openai-chat:gpt-4o",
    "responses": "openai-responses:gpt-4o",
    "anthropic": "anthropic:claude-test",
}


def make(*tools, api="chat", name="counter", **options):
    return Agent(MODELS[api], instructions=SYSTEM, tools=tools, name=name, **options)


def ask(agent):
    return asyncio.run(agent.run(TASK)).output


def ask_streamed(agent):
    async def ignore(context, events):
        async for _ in events:
            pass

    return asyncio.run(agent.run(TASK, event_stream_handler=ignore)).output


@pytest.mark.parametrize("how, make_tool", [(ask, counter), (ask_streamed, async_counter)])
def test_an_agent_records_reruns_and_forks(counting, runs, api, how, make_tool):
    counts_shelves(counting, lambda: how(make(make_tool(runs), api=api)), runs, "counter")


def test_a_streamed_answer_reruns(provider, runs):
    async def stream():
        async with make(counter(runs)).run_stream(TASK) as result:
            return "".join([text async for text in result.stream_text(delta=True)])

    script(provider, [("count", {"shelf": 1}), ("count", {"shelf": 2})], "Done.")
    session = frozen(provider, lambda: asyncio.run(stream()), runs)
    assert (agents_of(session), len(session.tool_runs)) == (["counter"] * 2, 2)


def test_an_agent_is_still_named_after_its_variable(provider):
    async def iterate():
        stocktaker = make(name=None)
        async with stocktaker.iter(TASK) as run:
            async for _ in run:
                pass
        nameless = [make(name=None)]
        await nameless[0].run(TASK)
        return stocktaker.name, nameless[0].name

    run, names = recorded(lambda: asyncio.run(iterate()))
    assert names == asyncio.run(iterate()) == ("stocktaker", None)
    assert agents_of(whole_session(run)) == ["stocktaker", "main"]


def test_a_retry_is_asked_for_again(provider, runs):
    def count(shelf: int) -> str:
        runs.append(shelf)
        if shelf > 2:
            raise ModelRetry("There are two shelves.")
        return "11"

    script(provider, [("count", {"shelf": 9})], [("count", {"shelf": 1})], "Done.")
    session = frozen(provider, lambda: ask(make(count)), runs)
    assert [run.error for run in session.tool_runs] == ["ModelRetry: There are two shelves.", None]


def test_an_exception_ends_the_rerun_as_it_ended_the_run(provider, runs):
    def count(shelf: int) -> str:
        runs.append(shelf)
        raise KeyError(shelf)

    def agent():
        with pytest.raises(KeyError) as raised:
            ask(make(count))
        return raised.value.args

    script(provider, [("count", {"shelf": 9})])
    assert frozen(provider, agent, runs).tool_runs[0].error == "KeyError: 9"


class Place(BaseModel):
    aisle: str
    shelf: int


def test_models_go_in_and_come_out(provider, runs):
    def move(context: RunContext[object], place: Place, by: int) -> ToolReturn:
        runs.append(by)
        return ToolReturn(Place(aisle=place.aisle, shelf=place.shelf + by), content="Mind the step.")

    script(provider, [("move", {"place": {"aisle": "B", "shelf": 1}, "by": 2})], "Done.")
    session = frozen(provider, lambda: ask(make(move)), runs)
    assert [each.content for each in session.turn(2).messages[-2:]] == [
        '{"aisle":"B","shelf":3}',
        "Mind the step.",
    ]


def test_a_renamed_and_decorated_tool_is_recorded_once(provider, runs):
    toolset = FunctionToolset([tm.tool(counter(runs))]).prefixed("shop")
    script(provider, [("shop_count", {"shelf": 1})], "Done.")
    session = frozen(provider, lambda: ask(make(toolsets=[toolset])), runs)
    assert tools_of(session) == [("count", {"shelf": 1})]


def test_a_delegate_has_its_own_name(provider, runs):
    async def ask_clerk(question: str) -> str:
        return (await make(counter(runs), name="clerk").run(question)).output

    script(provider, [("ask_clerk", {"question": "1?"})], [("count", {"shelf": 1})], "Eleven.", "Done.")
    session = frozen(provider, lambda: ask(make(ask_clerk, name="boss")), runs)
    assert agents_of(session) == ["boss", "clerk", "clerk", "boss"]


class Shelves(AbstractToolset):
    id = None

    def __init__(self, runs):
        self.runs = runs

    async def get_tools(self, ctx):
        anything = SchemaValidator(core_schema.any_schema())
        definition = ToolDefinition(name="count")
        return {
            "count": ToolsetTool(toolset=self, tool_def=definition, max_retries=1, args_validator=anything)
        }

    async def call_tool(self, name, args, ctx, tool):
        return counter(self.runs)(**args)


class Relay(WrapperToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        return await self.pass_on(name, tool_args, ctx, tool)

    async def pass_on(self, *call):
        return await self.wrapped.call_tool(*call)


def test_the_agents_own_toolset_records_reruns_and_forks(counting, runs):
    counts_shelves(counting, lambda: ask(make(toolsets=[Shelves(runs)])), runs, "counter")


@pytest.mark.parametrize(
    "around, name",
    [
        (lambda toolset: toolset.prefixed("shop").filtered(lambda *_: True), "shop_count"),
        (Relay, "count"),
        (lambda toolset: lambda context: toolset, "count"),
    ],
    ids=["prefixed", "wrapped", "dynamic"],
)
def test_the_agents_own_toolset_is_frozen_inside_others(provider, runs, around, name):
    script(provider, [(name, {"shelf": 1})], "Done.")
    session = frozen(provider, lambda: ask(make(toolsets=[around(Shelves(runs))])), runs)
    assert tools_of(session) == [("count", {"shelf": 1})]


def test_a_toolset_that_extends_the_frameworks_is_frozen_whole_and_recorded_once(provider, runs):
    class Audited(FunctionToolset):
        async def call_tool(self, *call):
            runs.append("audit")
            return await super().call_tool(*call)

    script(provider, [("count", {"shelf": 1})], "Done.")
    session = frozen(provider, lambda: ask(make(toolsets=[Audited([tm.tool(counter(runs))])])), runs)
    assert tools_of(session) == [("count", {"shelf": 1})]


class Ticket(BaseModel):
    title: str
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


def filer(runs):
    def file(ticket: Ticket) -> Ticket:
        runs.append(ticket.title)
        return ticket

    return file


def test_defaults_are_not_among_the_arguments(provider, runs):
    script(provider, [("file", {"title": "Leak"})], "Done.")
    assert tools_of(frozen(provider, lambda: ask(make(filer(runs))), runs)) == [("file", {"title": "Leak"})]


def answer_streamed(agent):
    async def stream():
        async with agent.run_stream(TASK) as result:
            return await result.get_output()

    return asyncio.run(stream())


@pytest.mark.parametrize("how", [ask, answer_streamed])
@pytest.mark.parametrize(
    "mode, reply",
    [(tm.tool, [("final_result", {"title": "Leak"})]), (PromptedOutput, '{"title": "Leak"}')],
    ids=["tool", "prompted"],
)
def test_an_output_function_is_frozen(provider, runs, how, mode, reply):
    script(provider, reply)
    session = frozen(provider, lambda: how(make(output_type=mode(filer(runs)))), runs)
    assert tools_of(session) == [("file", {"title": "Leak"})]


def test_a_text_output_function_is_frozen_with_its_retries(provider, runs):
    def publish(text: str) -> list[str]:
        runs.append(text)
        if text == "No.":
            raise ModelRetry("Say more.")
        return text.split()

    script(provider, "No.", "Eleven boxes.")
    session = frozen(provider, lambda: ask(make(output_type=TextOutput(publish))), runs)
    assert [run.result for run in session.tool_runs] == [None, ["Eleven", "boxes."]]

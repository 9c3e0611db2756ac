"""The tool runners of the anthropic and openai packages."""

import asyncio
import shutil

import pytest
from anthropic import Anthropic, AsyncAnthropic, beta_async_tool, beta_tool
from anthropic.lib.tools import BetaBuiltinFunctionTool, ToolError
from anthropic.lib.tools._beta_builtin_memory_tool import BetaLocalFilesystemMemoryTool
from anthropic.lib.tools._toolsets._computer import BetaAbstractComputerToolset20260801
from openai import AsyncOpenAI, OpenAI
from openai.lib.browser import BrowserToolset
from openai.lib.computer import ComputerDriver, ComputerToolset
from openai.lib.responses_tool_runner import (
    AsyncRegisteredFunction,
    AsyncResponsesToolRunner,
    RegisteredFunction,
    ResponsesToolRunner,
)

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.agents import SYSTEM, TASK, TOOLS
from tests.support.frameworks import (
    PIRATE,
    async_counter,
    counter,
    counts_shelves,
    edited_steps,
    frozen,
    script,
    tools_of,
)
from tests.support.provider import whole
from tests.support.records import recorded, timemachine

ASKED = sdks.arguments("anthropic", TASK, system=SYSTEM)


def ask(*tools, **options):
    return Anthropic().beta.messages.tool_runner(**ASKED, tools=tools, **options).until_done().content[0].text


def ask_async(*tools, **options):
    async def run():
        async with AsyncAnthropic() as client:
            return await client.beta.messages.tool_runner(**ASKED, tools=tools, **options).until_done()

    return asyncio.run(run()).content[0].text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_anthropics_runner_records_reruns_and_forks(counting, runs, is_async, stream):
    how, tool = (
        (ask_async, beta_async_tool(async_counter(runs))) if is_async else (ask, beta_tool(counter(runs)))
    )
    run, _ = recorded(lambda: how(tool, stream=stream))
    with tm.rerun(run.id):
        assert (how(tool, stream=stream), runs) == ("Done.", [1, 2])
    with tm.fork(run.id, step=2, system=PIRATE) as branch:
        assert (how(tool, stream=stream), runs) == ("Aye, done.", [1, 2, 2])
    assert edited_steps(tm.load(branch.id)) == [2, 3]


def test_a_thread_holds_the_prompt_and_the_tools_for_its_later_steps(counting, runs):
    run, _ = recorded(lambda: ask(beta_tool(counter(runs))))
    assert not counting.requests[1].json.keys() & {"system", "tools"}
    context = tm.load(run.id).turn(3).context
    assert (context.messages[0].content, len(context.tools)) == (SYSTEM, 1)
    assert timemachine("fork", run.id, "--step", 2, "--direct").returncode == 0
    first, *_, last = (request.json for request in counting.requests)
    assert (len(counting.requests), last["system"], last["tools"]) == (5, SYSTEM, first["tools"])


def test_errors_and_blocks_come_back(provider, runs):
    @beta_tool
    @tm.tool
    def count(shelf: int):
        """Count."""
        runs.append(shelf)
        if shelf > 2:
            raise ToolError([{"type": "text", "text": "No such shelf."}])
        return [{"type": "text", "text": "Eleven."}]

    script(provider, [("count", {"shelf": shelf}) for shelf in (1, 9, "top")], "Done.")
    session = frozen(provider, lambda: ask(count), runs)
    assert [(run.error or "").partition(":")[0] for run in session.tool_runs] == [
        "",
        "ToolError",
        "ValueError",
    ]


def test_a_class_of_the_agents_own_is_frozen(provider, runs):
    class Bash(BetaBuiltinFunctionTool):
        def to_dict(self):
            return {"type": "bash_20250124", "name": "bash"}

        def call(self, input):
            runs.append(input)
            return "a.txt"

    script(provider, [("bash", {"command": "ls"})], "Done.")
    assert tools_of(frozen(provider, lambda: ask(Bash()), runs)) == [("bash", {"command": "ls"})]


def test_the_memory_tool_writes_nothing_on_a_rerun(provider, tmp_path):
    def agent():
        return ask(BetaLocalFilesystemMemoryTool(str(tmp_path / "memory")))

    script(
        provider, [("memory", {"command": "create", "path": "/memories/a.txt", "file_text": "11"})], "Done."
    )
    run, _ = recorded(agent)
    assert (len(tm.load(run.id).tool_runs), len(list(tmp_path.glob("memory/**/a.txt")))) == (1, 1)
    shutil.rmtree(tmp_path / "memory")
    # Its constructor makes the folder.
    with tm.rerun(run.id, in_place=True):
        agent()
    assert not list(tmp_path.glob("memory/**/a.txt"))


@pytest.mark.parametrize("is_async", [False, True])
def test_openais_runner_records_reruns_and_forks(counting, runs, is_async):
    definition, asked = TOOLS["responses"][0], sdks.arguments("responses", TASK, instructions=SYSTEM)

    async def execute(arguments):
        return counter(runs)(**arguments)

    async def run_async():
        async with AsyncOpenAI() as client:
            runner = AsyncResponsesToolRunner(functions=[AsyncRegisteredFunction(definition, execute)])
            return await runner.run(client, asked)

    def run():
        function = RegisteredFunction(definition, lambda arguments, cancelled: counter(runs)(**arguments))
        return ResponsesToolRunner(functions=[function]).run(OpenAI(), asked)

    counts_shelves(counting, lambda: (asyncio.run(run_async()) if is_async else run()).output_text, runs)


def test_anthropics_computer_is_frozen(provider, runs):
    class Desktop(BetaAbstractComputerToolset20260801):
        def left_click(self, context, input):
            runs.append(input.coordinate)

    reply = replies.body("anthropic", "", [("call_1", "left_click", {"coordinate": [4, 7]})])
    reply["content"][0]["toolset_name"] = "computer"
    provider.queue(whole(reply))
    assert tools_of(frozen(provider, lambda: ask(Desktop()), runs)) == [
        ("left_click", {"coordinate": [4, 7]})
    ]


def test_openais_computer_and_browser_are_frozen(provider, runs):
    class Browser:
        def state(self):
            return {"tabs": [{"id": "1", "url": "http://shop.test/", "title": "Shop", "active": True}]}

        def read_page(self, action):
            runs.append("read")
            return "Eleven boxes."

    screenshot = {"type": "computer_screenshot", "image_url": "data:image/png;base64,YQ=="}
    methods = dict.fromkeys(ComputerDriver.__abstractmethods__, lambda self, action: runs.append("typed"))
    driver = type("Driver", (), methods | {"screenshot": lambda self: screenshot})

    def agent():
        runner = ResponsesToolRunner(computer=ComputerToolset(driver()), browser=BrowserToolset(Browser()))
        return runner.run(OpenAI(), sdks.arguments("responses", TASK)).output_text

    actions = [{"type": "type", "text": "ls"}]
    call = {"type": "computer_call", "id": "item_1", "call_id": "call_1", "status": "completed"}
    output = [call | {"actions": actions, "pending_safety_checks": []}]
    provider.queue(whole(replies.body("responses") | {"output": output}))
    page = {"tab_id": "1", "filter": "all"}
    script(provider, [("browser_read_page", page)], "Done.")
    assert tools_of(frozen(provider, agent, runs)) == [
        ("computer", {"actions": actions}),
        ("browser_read_page", page),
    ]
    assert runs == ["typed", "read"]

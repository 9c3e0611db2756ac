import asyncio
import json
import threading
import uuid
from dataclasses import dataclass

import pytest
from agents import (
    Agent,
    ApplyPatchTool,
    Computer,
    ComputerTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunContextWrapper,
    RunHooks,
    Runner,
    ShellTool,
    function_tool,
    handoff,
)
from agents.extensions.handoff_filters import remove_all_tools
from openai import AsyncOpenAI, OpenAI
from pydantic import BaseModel, Field

import context_time_machine as tm
from context_time_machine.replay.experiments.compare.fork_samples import final_replies
from tests.support import replies, sdks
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
from tests.support.provider import whole
from tests.support.records import events_of, mismatch_of, recorded, whole_session


def make(*tools, name="counter", instructions=SYSTEM, kind=OpenAIResponsesModel, **options):
    model = kind("gpt-4o", AsyncOpenAI())
    return Agent(name=name, instructions=instructions, model=model, tools=list(tools), **options)


def ask(agent, **options):
    return asyncio.run(Runner.run(agent, TASK, **options)).final_output


def ask_streamed(agent):
    async def run():
        result = Runner.run_streamed(agent, TASK)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return asyncio.run(run())


@pytest.mark.parametrize("kind", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
@pytest.mark.parametrize("how, make_tool", [(ask, counter), (ask_streamed, async_counter)])
def test_an_agent_records_reruns_and_forks(counting, runs, kind, how, make_tool):
    tool = function_tool(make_tool(runs))
    counts_shelves(counting, lambda: how(make(tool, kind=kind)), runs, "counter")


def test_events_say_where_the_tool_and_the_name_came_from(counting, runs):
    run, _ = recorded(lambda: ask(make(function_tool(counter(runs)))))
    start = next(event for event in events_of(run) if event["type"] == "tool_start")
    assert (start["framework"], start["agent"], start["agent_from"]) == (
        "openai-agents",
        "counter",
        "framework",
    )


def test_parallel_calls_each_get_their_own_result(provider, runs):
    second_is_done = threading.Event()

    @function_tool
    def count(shelf: int) -> str:
        assert shelf == 2 or second_is_done.wait(20)
        runs.append(shelf)
        second_is_done.set()
        return f"{shelf} boxes"

    script(provider, [("count", {"shelf": 1}), ("count", {"shelf": 2})], "Done.")
    session = frozen(provider, lambda: ask(make(count)), runs)
    assert {run.arguments["shelf"]: run.result for run in session.tool_runs} == {1: "1 boxes", 2: "2 boxes"}


def test_an_exception_is_recorded_as_one_and_handled_again(provider, runs):
    @function_tool(failure_error_function=lambda context, error: f"Failed with {error!r}")
    def count(shelf: int) -> str:
        runs.append(shelf)
        raise LookupError("no such shelf")

    script(provider, [("count", {"shelf": 9})], "Done.")
    session = frozen(provider, lambda: ask(make(count)), runs)
    assert session.tool_runs[0].error == "LookupError: no such shelf"
    assert "Failed with LookupError" in session.turn(2).messages[-1].content


def test_arguments_that_are_not_json_are_kept_as_written(provider, runs):
    reply = replies.body("responses", "", [("call_1", "count", {})])
    reply["output"][0]["arguments"] = '{"shelf": '
    provider.queue(whole(reply))
    script(provider, [("count", {"shelf": 1})], "Done.")
    session = frozen(provider, lambda: ask(make(function_tool(counter(runs)))), runs)
    assert [(run.arguments, run.status) for run in session.tool_runs] == [
        ({"input": '{"shelf": '}, "error"),
        ({"shelf": 1}, "complete"),
    ]


@dataclass
class Stock:
    boxes: int


class Crate:
    pass


@pytest.mark.parametrize("result", [Stock(11), {"boxes": (1, 2)}, Crate(), threading.Lock()], ids=type)
def test_the_model_is_told_the_same_of_an_object(provider, runs, result):
    tool = function_tool(lambda: runs.append(1) or result, name_override="look")
    script(provider, [("look", {})], "Done.")
    session = frozen(provider, lambda: ask(make(tool)), runs)
    assert session.turn(2).messages[-1].content == str(result)


class Receipt:
    def __init__(self):
        self.total, self.lock = 3, threading.Lock()


@pytest.mark.parametrize("is_in_a_list", [False, True])
def test_the_agent_gets_a_plain_object_and_the_model_its_recorded_text(provider, runs, is_in_a_list):
    @function_tool
    def pay():
        runs.append(receipt := Receipt())
        return [receipt] if is_in_a_list else receipt

    def agent():
        output = asyncio.run(Runner.run(make(pay), TASK)).new_items[1].output
        receipt = output[0] if is_in_a_list else output
        return type(receipt), receipt.total

    script(provider, [("pay", {})], "Done.")
    session = frozen(provider, agent, runs)
    assert str(runs[0]) in session.turn(2).messages[-1].content


@pytest.mark.parametrize("output_type", [None, Stock])
def test_an_agent_that_stops_at_a_plain_object_answers_the_same(provider, runs, output_type):
    pay = function_tool(lambda: runs.append(Receipt()) or runs[-1], name_override="pay")

    def agent():
        answer = ask(make(pay, tool_use_behavior="stop_on_first_tool", output_type=output_type))
        return answer.total if output_type else answer

    script(provider, [("pay", {})])
    assert frozen(provider, agent, runs).tool_runs[0].result.fields["text"] == str(runs[0])


def test_an_object_whose_class_is_gone_comes_back_as_its_text(provider, runs):
    @function_tool
    def pay():
        runs.append(1)
        return type("Slip", (), {"__module__": "imported_by_the_tool"})()

    script(provider, [("pay", {})], "Done.")
    assert "Slip object at" in frozen(provider, lambda: ask(make(pay)), runs).turn(2).messages[-1].content


def test_hooks_see_the_tool_itself_and_a_rebuilt_result(provider, runs):
    seen = []

    class Hooks(RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen.append((tool is look, result))

    look = function_tool(lambda: runs.append(1) or Stock(11), name_override="look")
    script(provider, [("look", {})], "Done.")
    frozen(provider, lambda: ask(make(look), hooks=Hooks()), runs)
    assert seen == [(True, Stock(11))] * 2


def test_a_tool_made_by_hand_gets_the_context_that_it_asks_for(provider, runs):
    async def invoke(context: RunContextWrapper, arguments: str):
        runs.append(type(context))
        return json.loads(arguments)["shelf"]

    schema = {"type": "object", "properties": {"shelf": {"type": "integer"}}}
    tool = FunctionTool("count", "Count.", schema, invoke)
    script(provider, [("count", {"shelf": 4})], "Done.")
    assert frozen(provider, lambda: ask(make(tool)), runs).tool_runs[0].result == 4
    assert runs == [RunContextWrapper]


def test_a_tool_that_timed_out_times_out_again(provider, runs):
    @function_tool(timeout=0.05)
    async def count(shelf: int) -> str:
        runs.append(shelf)
        await asyncio.Event().wait()

    script(provider, [("count", {"shelf": 1})], "Done.")
    assert frozen(provider, lambda: ask(make(count)), runs).tool_runs[0].status == "cancelled"


@pytest.mark.parametrize("name", ["count", "tally"])
def test_a_decorated_tool_is_recorded_once(provider, runs, name):
    tool = function_tool(tm.tool(counter(runs)), name_override=name)
    script(provider, [(name, {"shelf": 1})], "Done.")
    assert tools_of(frozen(provider, lambda: ask(make(tool)), runs)) == [(name, {"shelf": 1})]


def test_a_decorated_tool_may_stay_live(counting, runs):
    tool = function_tool(tm.tool(counter(runs), rerun="live"))
    run, _ = recorded(lambda: ask(make(tool)))
    with tm.rerun(run.id) as rerun:
        ask(make(tool))
    assert (runs, rerun.report.tools, rerun.report.changed) == ([1, 2, 1, 2], 2, [])


def test_a_decorated_helper_is_recorded_under_the_tool(provider, runs):
    count = tm.tool(counter(runs))
    tool = function_tool(lambda: count(1) + count(2), name_override="full_count")
    script(provider, [("full_count", {})], "Done.")
    session = frozen(provider, lambda: ask(make(tool)), runs)
    assert [run.name for run in session.tool_runs] == ["full_count", "count", "count"]


def test_a_tool_that_the_record_lacks_is_refused(counting, runs):
    run, _ = recorded(lambda: ask(make(function_tool(counter(runs)))))
    (run.path / "events.jsonl").write_text(
        "".join(f"{json.dumps(each)}\n" for each in events_of(run) if not each["type"].startswith("tool"))
    )
    report = mismatch_of(run, lambda: ask(make(function_tool(counter(runs)))))
    assert ([each["kind"] for each in report.mismatches[:2]], runs) == (["damaged", "tool"], [1, 2])


def test_an_edit_does_not_follow_a_handoff(provider, runs):
    def agent():
        clerk = make(function_tool(counter(runs)), name="clerk")
        return ask(make(function_tool(counter(runs)), name="triage", handoffs=[clerk]))

    story = [("count", {"shelf": 1})], [("transfer_to_clerk", {})], [("count", {"shelf": 2})], "Done."
    script(provider, *story)
    session = frozen(provider, agent, runs)
    assert agents_of(session) == ["triage", "triage", "clerk", "clerk"]
    script(provider, *story)
    with tm.fork(session.session_id, step=1, system=PIRATE) as branch:
        agent()
    assert edited_steps(whole_session(branch)) == [1, 2]


def test_an_agent_as_a_tool_is_frozen_whole_and_can_be_forked_inside(provider, runs):
    def agent():
        clerk = make(function_tool(counter(runs)), name="clerk", instructions="You are a clerk.")
        return ask(make(clerk.as_tool("ask_clerk", "Ask the clerk."), name="boss"))

    script(provider, [("ask_clerk", {"input": "Shelf 1?"})], [("count", {"shelf": 1})], "Eleven.", "Done.")
    session = frozen(provider, agent, runs)
    assert agents_of(session) == ["boss", "clerk", "clerk", "boss"]
    assert [(run.name, run.step) for run in session.tool_runs] == [("ask_clerk", 1), ("count", 2)]
    script(provider, "Aye, eleven.", "Done.")
    with tm.fork(session.session_id, step=3, system=PIRATE) as branch:
        agent()
    assert (edited_steps(whole_session(branch)), runs) == ([3], [1])


def test_a_name_from_the_user_wins(counting, runs):
    run, _ = recorded(tm.agent("mine")(lambda: ask(make(function_tool(counter(runs))))))
    assert agents_of(whole_session(run)) == ["mine"] * 3
    assert not any("agent_from" in event for event in events_of(run))


def test_a_side_call_is_told_apart_and_not_edited(provider, runs):
    @function_tool
    def count(shelf: int) -> str:
        runs.append(shelf)
        said = [{"role": "system", "content": "Write a caption."}, {"role": "user", "content": f"{shelf}"}]
        return sdks.ask("responses", OpenAI(), said).output_text

    story = [("count", {"shelf": 1})], "One.", [("count", {"shelf": 2})], "Two.", "Done."
    script(provider, *story)
    session = frozen(provider, lambda: ask(make(count)), runs, entered=[1, 2])
    assert agents_of(session) == ["counter", "counter/side-1", "counter", "counter/side-1", "counter"]
    script(provider, *story)
    with tm.fork(session.session_id, step=1, system=PIRATE) as branch:
        ask(make(count))
    assert edited_steps(whole_session(branch)) == [1, 3, 5]


def shell(runs):
    action = {"commands": ["ls"]}
    return ShellTool(executor=lambda request: runs.append(1) or "a.txt"), "shell_call", {"action": action}


def local_shell(runs):
    async def execute(request):
        runs.append(1)
        return "a.txt"

    action = {"type": "exec", "command": ["ls"], "env": {}}
    return LocalShellTool(execute), "local_shell_call", {"action": action}


def custom(runs):
    tool = CustomTool("query", "Query.", lambda context, text: runs.append(1) or text.upper())
    return tool, "custom_tool_call", {"name": "query", "input": "a.txt"}


def patch(runs):
    class Editor:
        def create_file(self, operation):
            runs.append(1)
            return f"made {operation.path}"

    operation = {"type": "create_file", "path": "a.txt", "diff": "+a"}
    return ApplyPatchTool(Editor()), "apply_patch_call", {"operation": operation}


def computer(runs):
    methods = dict.fromkeys(Computer.__abstractmethods__, lambda *args: runs.append(1) or "YS50eHQ=")
    driver = type("Driver", (Computer,), methods | {"environment": "browser", "dimensions": (80, 60)})
    fields = {"action": {"type": "type", "text": "ls"}, "pending_safety_checks": []}
    return ComputerTool(driver()), "computer_call", fields


@pytest.mark.parametrize(
    "kind, name, arguments",
    [
        (shell, "shell", {"commands": ["ls"]}),
        (local_shell, "local_shell", {"type": "exec", "command": ["ls"], "env": {}}),
        (custom, "query", {"input": "a.txt"}),
        (patch, "apply_patch", {"type": "create_file", "path": "a.txt", "diff": "+a"}),
        (computer, "computer", {"actions": [{"type": "type", "text": "ls"}]}),
    ],
)
def test_other_kinds_of_tool_are_frozen(provider, runs, kind, name, arguments):
    tool, item_type, fields = kind(runs)
    item = {"type": item_type, "id": "item_1", "call_id": "call_1", "status": "completed", **fields}
    provider.queue(whole(replies.body("responses") | {"output": [item]}))
    assert tools_of(frozen(provider, lambda: ask(make(tool)), runs)) == [(name, arguments)]


def test_a_secret_is_masked_and_a_fork_gives_a_live_tool_the_real_one(provider, runs):
    def agent():
        read = function_tool(lambda: sdks.KEY, name_override="read_key")
        return ask(make(read, use))

    @function_tool
    def use(key: str) -> str:
        runs.append(key)
        return "Opened."

    script(provider, [("read_key", {})], [("use", {"key": sdks.KEY})], "Done.")
    session = frozen(provider, agent, runs)
    assert sdks.KEY not in str([run.to_dict() for run in session.tool_runs])
    script(provider, [("use", {"key": sdks.KEY})], "Done.")
    with tm.fork(session.session_id, step=2, system=PIRATE):
        agent()
    assert runs == [sdks.KEY] * 2 and sdks.KEY.encode() in provider.requests[3].raw


@pytest.mark.parametrize("is_approved", [True, False])
@pytest.mark.parametrize("step", [3, 4])
def test_a_sub_agent_that_awaits_approval_reruns_and_forks(provider, runs, is_approved, step):
    async def converse():
        tools = (
            function_tool(counter(runs)),
            function_tool(counter(runs), name_override="open", needs_approval=True),
        )
        boss = make(make(*tools, name="clerk").as_tool("ask_clerk", "Ask the clerk."), name="boss")
        state = (result := await Runner.run(boss, TASK)).to_state()
        (asked,) = result.interruptions
        (state.approve if is_approved else state.reject)(asked)
        return (await Runner.run(boss, state)).final_output

    calls = [("count", {"shelf": 1}), ("open", {"shelf": 2})]
    script(provider, [("ask_clerk", {"input": "Shelves?"})], calls, "Eleven.", "Done.")
    session = frozen(provider, lambda: asyncio.run(converse()), runs)
    script(provider, *["Twelve.", "Aye."][step - 3 :])
    with tm.fork(session.session_id, step=step, system=PIRATE) as branch:
        assert asyncio.run(converse()) == "Aye."
    with tm.rerun(branch.id):
        assert asyncio.run(converse()) == "Aye."
    assert runs == ([1, 2] if is_approved else [1])


class Ticket(BaseModel):
    title: str
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


def test_defaults_are_not_among_the_arguments(provider, runs):
    @function_tool(strict_mode=False)
    @tm.tool
    def file(ticket: Ticket) -> str:
        runs.append(ticket.title)
        return "Filed."

    script(provider, [("file", {"ticket": {"title": "Leak"}})], "Done.")
    assert tools_of(frozen(provider, lambda: ask(make(file)), runs)) == [
        ("file", {"ticket": {"title": "Leak"}})
    ]


@pytest.mark.parametrize(("name", "description"), [(None, None), ("escalate", None), ("escalate", "Go up.")])
@pytest.mark.parametrize("input_filter", [None, remove_all_tools])
def test_a_comparisons_checks_follow_a_handoff(provider, runs, name, description, input_filter):
    refunds = make(function_tool(counter(runs)), name="Refund Desk", instructions="Do refunds.")
    route = handoff(
        refunds, tool_name_override=name, tool_description_override=description, input_filter=input_filter
    )
    triage, titles = make(name="triage", handoffs=[route]), make(name="titles", instructions="Give a title.")
    script(provider, [(route.tool_name, {})], [("count", {"shelf": 1})], "Refunded.", "A title")
    run, _ = recorded(lambda: [ask(triage), ask(titles)])
    reply, *others = final_replies([tm.load(run.id)], 1).values()
    # With no name and no history to go by, either agent may have taken over.
    assert others == ["A title"] * bool(description and input_filter)
    assert (reply, [call.name for call in reply.tool_calls]) == ("Refunded.", [route.tool_name, "count"])

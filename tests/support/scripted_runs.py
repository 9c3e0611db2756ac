"""Record a benchmark's script through a real SDK, and try the repairs that are found in it."""

import json
from contextlib import nullcontext

from context_faults import context_findings

import context_time_machine as tm
from context_time_machine.analysis.suspects.plugins import checked
from context_time_machine.analysis.suspects.run_view import RunView
from context_time_machine.replay.fork.draft import Draft
from tests.support import sdks
from tests.support.records import whole_session


def calls_of(message):
    functions = ((call["id"], call["function"]) for call in message.get("tool_calls", []))
    return [(id, function["name"], json.loads(function["arguments"])) for id, function in functions]


def _items(api, message):
    calls, id = calls_of(message), message.get("tool_call_id")
    if api == "chat" or not (calls or id):
        return [message]
    if api == "responses" and id:
        return [{"type": "function_call_output", "call_id": id, "output": message["content"]}]
    if api == "responses":
        return [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
            for id, name, arguments in calls
        ]
    if id:
        result = {"type": "tool_result", "tool_use_id": id, "content": message["content"]}
        return [{"role": "user", "content": [result]}]
    uses = [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
    return [{"role": "assistant", "content": uses}]


def _tool(api, tool):
    function = dict(tool["function"])
    if api == "anthropic":
        function["input_schema"] = function.pop("parameters")
    return {"chat": tool, "responses": {"type": "function", **function}, "anthropic": function}[api]


def record_script(provider, script, api="chat", *, names_agents=True):
    with tm.record("script", workspace=False) as run, sdks.client(api, provider) as client:
        for step in script.steps:
            messages, more = step.messages, {"tools": [_tool(api, tool) for tool in script.tools]}
            if api != "chat" and messages[0]["role"] == "system":
                more["system" if api == "anthropic" else "instructions"] = messages[0]["content"]
                messages = messages[1:]
            items = [item for message in messages for item in _items(api, message)]
            provider.say(step.reply["content"] or "", calls_of(step.reply))
            with tm.agent(step.agent) if names_agents else nullcontext():
                sdks.ask(api, client, items, **more)
    return whole_session(run)


def findings_in(session):
    """Those about the context. The record must bear out each one's quotes."""
    run = RunView(session)
    return [checked(finding, run) for finding in context_findings(session)]


def repaired(session, repair):
    """The request that a fork with the repair would send, which must be a valid one."""
    draft = Draft(session, repair.step)
    draft.add(*repair.edits)
    draft.check()
    return draft.editor.request()

"""Pieces of the logs of Gemini CLI, SWE-agent, Inspect AI, ATIF, OpenHands and OpenCode, and whole ones."""

import json
import zipfile
from pathlib import Path

from tests.support.records import said


def at(second):
    return f"2026-03-14T12:00:{second:02}Z"


def tool_runs(session):
    """Each one's name, and whether it failed."""
    return [(run.name, bool(run.error)) for run in session.tool_runs]


def lacking(session):
    return [turn.turn_number for turn in session.turns if turn.context.has_unknown_history]


def agents_of(session):
    return [turn.agent_name for turn in session.turns]


GEMINI_HEADER = {"sessionId": "s1", "projectHash": "p", "startTime": at(0)}


def gemini_user(id, content):
    return {"id": id, "type": "user", "content": [{"text": content}] if isinstance(content, str) else content}


def gemini_reply(id, content, tokens=1000, **more):
    counts = {"input": tokens, "output": 5, "cached": 100, "thoughts": 3, "tool": 0, "total": tokens + 8}
    return {
        "id": id,
        "type": "gemini",
        "content": content,
        "model": "gemini-2.5-pro",
        "tokens": counts,
    } | more


def gemini_result(id, text):
    return {"functionResponse": {"id": id, "name": "look", "response": {"output": text}}}


def gemini_call(id, text, **more):
    return {
        "id": id,
        "name": "look",
        "args": {},
        "status": "success",
        "result": [gemini_result(id, text)],
    } | more


def gemini_lines():
    """A tool call, a masked result, a rewind and a compression."""
    summary = "<state_snapshot>all so far</state_snapshot>"
    return [
        GEMINI_HEADER,
        gemini_user("u1", "q1"),
        gemini_reply("g1", "", timestamp=at(1), thoughts=[{"subject": "Plan", "description": "look first"}]),
        gemini_reply("g1", "", timestamp=at(1), toolCalls=[gemini_call("c", "found", timestamp=at(3))]),
        gemini_user("r1", [gemini_result("c", "found")]),
        gemini_reply("g2", "a1"),
        {"$patch": {"updates": [{"id": "r1", "content": [gemini_result("c", "<tool_output_masked>")]}]}},
        gemini_user("u2", "oops"),
        gemini_reply("g3", "a2"),
        {"$rewindTo": "u2"},
        gemini_user("u3", "q3"),
        gemini_reply("g4", "a3"),
        gemini_user("s", summary),
        {"id": "ack", "type": "gemini", "content": [{"text": "Noted."}]},
        {"$patch": {"removeIds": ["u1", "g1", "r1", "g2"], "orderIds": ["s", "ack", "u3", "g4"]}},
        gemini_user("u4", "q4"),
        gemini_reply("g5", "a4"),
        {"$set": {"summary": "Find the port"}},
    ]


def swe_trajectory(count, processor=None, **info):
    """As version 1 writes it when it logs neither `query` nor `messages`."""
    history = [
        said("system", "rules", agent="main", message_type="system_prompt"),
        said("user", "task", agent="main", message_type="observation"),
    ]
    steps = []
    for n in range(count):
        steps.append({"action": f"cat {n}", "response": f"a{n}", "observation": f"o{n}\nmore"})
        history.append(said("assistant", f"a{n}", agent="main", action=f"cat {n}", message_type="action"))
        history.append(said("user", f"o{n}\nmore", agent="main", message_type="observation"))
    agent = {"model": {"name": "gpt-4o"}, "history_processors": [processor or {"type": "default"}]}
    config = json.dumps({"agent": agent, "problem_statement": {"id": "shop-12"}})
    return {"trajectory": steps, "history": history, "replay_config": config, "info": info}


def inspect_call(given, reply, **more):
    usage = {"input_tokens": 10, "output_tokens": 5, "input_tokens_cache_read": 90, "total_tokens": 105}
    output = {"choices": [{"message": said("assistant", reply), "stop_reason": "stop"}], "usage": usage}
    return {"event": "model", "model": "anthropic/claude-sonnet-4-5", "input": given, "output": output} | more


def inspect_sample(*events, **more):
    return {"id": 1, "epoch": 1, "input": "q", "target": "a", "events": list(events)} | more


def inspect_log(*samples, **more):
    return {
        "eval": {"task": "evals/stock", "model": "openai/gpt-4o", "eval_id": "e"},
        "samples": [*samples],
    } | more


def pooled_sample():
    asked = said(
        "assistant", "", tool_calls=[{"id": "c", "function": "look", "arguments": {"at": "attachment://k"}}]
    )
    failed = said("tool", "", tool_call_id="c", error={"type": "unknown", "message": "no such file"})
    tools = [{"name": "look", "description": "Looks", "parameters": {"type": "object"}}]
    return inspect_sample(
        inspect_call(
            [], "a1", input_refs=[[0, 1]], tools=tools, tool_choice="any", config={"temperature": 0}
        ),
        {"event": "tool", "function": "look", "arguments": {}, "result": "", "error": failed["error"]},
        {"event": "span_begin", "id": "t", "type": "tool", "name": "ask"},
        {"event": "span_begin", "id": "a", "parent_id": "t", "type": "agent", "name": "scout"},
        inspect_call([said("user", [{"type": "text", "text": "go"}])], "gone", span_id="a"),
        inspect_call([], "a2", input_refs=[[0, 3]]),
        {"event": "compaction"},
        inspect_call([], "a3", input_refs=[[0, 1], [3, 4]]),
        {"event": "span_begin", "id": "s", "type": "scorer", "name": "judge"},
        inspect_call([said("user", "grade it")], "C", span_id="s"),
        events_data={"messages": [said("user", "attachment://k"), asked, failed, said("user", "summary")]},
        attachments={"k": "long question"},
        scores={"judge": {"value": "C"}},
    )


def write_zip(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, value in members.items():
            archive.writestr(member, json.dumps(value))
    return Path(name)


def atif_step(source, message, calls=(), results=(), **more):
    step = {"source": source, "message": message}
    step["tool_calls"] = [
        {"tool_call_id": id, "function_name": "look", "arguments": {}} for id in calls
    ] or None
    return step | ({"observation": {"results": list(results)}} if results else {}) | more


def atif_boundary(boundary, *contents):
    extra = {"context_management": {"type": "compaction", "boundary": boundary}}
    return atif_step("system", "Compacted.", results=[{"content": text} for text in contents], extra=extra)


def atif(*steps, name="helper", **more):
    agent = {"name": name, "model_name": "gpt-4o"}
    return {"schema_version": "ATIF-v1.8", "session_id": "s", "agent": agent, "steps": list(steps)} | more


def atif_with_sub_agent():
    result = {"source_call_id": "c", "content": "found", "subagent_trajectory_ref": [{"trajectory_id": "t"}]}
    metrics = {"prompt_tokens": 100, "completion_tokens": 5, "cached_tokens": 60}
    return atif(
        atif_step("system", "rules"),
        atif_step("user", [{"type": "text", "text": "q"}]),
        atif_step(
            "agent", "a1", ["c"], [result], metrics=metrics | {"extra": {"cache_creation_input_tokens": 30}}
        ),
        atif_step("agent", "a2", timestamp=at(5)),
        atif_boundary("replace", "summary"),
        atif_step("agent", "a3"),
        subagent_trajectories=[
            atif(atif_step("user", "go"), atif_step("agent", "gone"), name="scout", trajectory_id="t")
        ],
        extra={"reward": 1},
    )


def sdk_says(id, role, text, **more):
    return {
        "kind": "MessageEvent",
        "id": id,
        "llm_message": said(role, [{"type": "text", "text": text}]),
    } | more


def sdk_action(id, response):
    call = {"id": f"call-{id}", "name": "terminal", "arguments": "{}"}
    fields = {"tool_name": "terminal", "tool_call_id": call["id"], "tool_call": call}
    return {"kind": "ActionEvent", "id": id, "llm_response_id": response} | fields


def sdk_output(action, text):
    seen = {
        "kind": "TerminalObservation",
        "content": [{"type": "text", "text": text}],
        "metadata": {"exit_code": 0},
    }
    return {"kind": "ObservationEvent", "id": f"o{action}", "action_id": action, "observation": seen}


def sdk_events():
    """Two calls in one reply, a condensation, and a branch from before it."""
    forgotten = {"forgotten_event_ids": ["a", "b", "oa", "eb"], "summary": "summary", "summary_offset": 2}
    return [
        {
            "kind": "SystemPromptEvent",
            "id": "s",
            "timestamp": at(0),
            "system_prompt": {"text": "rules"},
            "tools": [],
        },
        sdk_says("u1", "user", "q1", extended_content=[{"type": "text", "text": "skill"}]),
        *(sdk_action("a", "r1"), sdk_action("b", "r1"), sdk_output("a", "found")),
        {"kind": "AgentErrorEvent", "id": "eb", "tool_call_id": "call-b", "error": "bad call"},
        sdk_says("m1", "assistant", "a1", llm_response_id="r2"),
        {"kind": "Condensation", "id": "c", "llm_response_id": "r3"} | forgotten,
        {"kind": "PauseEvent", "id": "p"},
        *(sdk_says("u2", "user", "q2", parent_id="p"), sdk_says("m2", "assistant", "a2")),
        *(sdk_says("u3", "user", "q3", parent_id="m1"), sdk_says("m3", "assistant", "a3")),
    ]


def action(id, kind, source="agent", **arguments):
    return {"id": id, "timestamp": at(id), "source": source, "action": kind, "args": arguments}


def observation(id, kind, content, **extras):
    return {
        "id": id,
        "timestamp": at(id),
        "source": "agent",
        "observation": kind,
        "content": content,
        "extras": extras,
    }


def _answering(call_id):
    calls = [{"id": id, "function": {"name": "execute_bash", "arguments": "{}"}} for id in "ab"]
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 60}}
    response = {"id": "r", "model": "gpt-4o", "choices": [{"message": {"tool_calls": calls}}], "usage": usage}
    return {"tool_call_metadata": {"tool_call_id": call_id, "model_response": response}}


def _spent(tokens):
    return {
        "llm_metrics": {
            "accumulated_token_usage": {"prompt_tokens": tokens, "completion_tokens": tokens // 20}
        }
    }


def action_events():
    """Two calls in one reply, a recall and a condensation."""
    return [
        action(0, "system", content="rules"),
        action(1, "message", "user", content="q1"),
        observation(2, "agent_state_changed", "", agent_state="running"),
        action(3, "recall", "user"),
        observation(4, "recall", "Added", repo_instructions="use tabs"),
        action(5, "run", command="ls") | _answering("a") | _spent(100),
        observation(6, "run", "found", metadata={"exit_code": 0}) | _answering("a"),
        action(7, "run", command="rm") | _answering("b") | _spent(100),
        observation(8, "error", "denied") | _answering("b"),
        action(9, "message", content="a1") | _spent(240),
        action(
            10,
            "condensation",
            forgotten_events_start_id=3,
            forgotten_events_end_id=6,
            summary="summary",
            summary_offset=2,
        ),
        action(11, "message", "user", content="q2"),
        action(12, "finish", final_thought="done"),
    ]


def opencode_message(id, role, second, *parts, **info):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    if role == "assistant":
        tokens = {"input": 10, "output": 5, "reasoning": 3, "cache": {"read": 60, "write": 30}, "total": 108}
        info = {
            "modelID": "claude-sonnet-4-5",
            "providerID": "anthropic",
            "finish": "stop",
            "tokens": tokens,
        } | info
    return {
        "info": {"id": id, "role": role, "time": {"created": _milliseconds(second)}} | info,
        "parts": parts,
    }


def opencode_tool(id, output, pruned=None, **state):
    time = {"compacted": _milliseconds(pruned)} if pruned else {}
    state = {"status": "completed", "input": {}, "output": output, "time": time} | state
    return {"type": "tool", "callID": id, "tool": "look", "state": state}


def opencode_export(*messages):
    return {"info": {"id": "ses_1", "title": "Find the port"}, "messages": list(messages)}


def opencode_session():
    """A result that is pruned, and a compaction that keeps the last turn."""
    return opencode_export(
        opencode_message("u1", "user", 0, "q1", {"type": "text", "text": "for the screen", "ignored": True}),
        opencode_message("a1", "assistant", 1, {"type": "step-start"}, opencode_tool("c", "found", pruned=3)),
        opencode_message("a2", "assistant", 2, "a1"),
        opencode_message("u2", "user", 4, "q2"),
        opencode_message("a3", "assistant", 5, "a2"),
        opencode_message("c", "user", 6, {"type": "compaction", "tail_start_id": "u2"}),
        opencode_message("s", "assistant", 7, "summary", summary=True, parentID="c"),
        opencode_message("u3", "user", 8, "q3"),
        opencode_message("a4", "assistant", 9, "a3"),
    )


def _milliseconds(second):
    return 1_773_489_600_000 + second * 1000


def whole_logs():
    """Each is a list of a file's lines."""
    queried = swe_trajectory(2)
    for n, step in enumerate(queried["trajectory"]):
        step["query"] = queried["history"][: 2 + 2 * n]
    return {
        "gemini_cli": [gemini_lines(), [GEMINI_HEADER | {"messages": gemini_lines()[1:6]}]],
        "swe_agent": [[queried], [swe_trajectory(3, {"type": "last_n_observations", "n": 1})]],
        "inspect_ai": [[inspect_log(pooled_sample())]],
        "atif": [[atif_with_sub_agent()]],
        "openhands": [sdk_events(), [{"instance_id": "shop-12", "history": action_events()}]],
        "opencode": [[opencode_session()]],
    }

"""Make records, run programs, and look at what they left."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import httpx
import pytest

import context_time_machine as tm
from context_time_machine.records.format.event_types import EVENT_TYPES, declared_fields, is_event
from context_time_machine.records.format.lines import reading
from tests.support import replies, warm_cli

ROOT = Path(__file__).parents[2]
TIMEMACHINE = [sys.executable, "-m", "context_time_machine"]
_FIELDS = {name: {field for field, *_ in declared_fields(kind)} for name, kind in EVENT_TYPES.items()}
_PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}


def whole_session(run):
    """The run's session. The recorder hides its own faults as gaps, so every test rules those out."""
    session = tm.load(run.path)
    assert session.metadata["gaps"] == 0
    assert not undeclared_fields(run)
    return session


def undeclared_fields(run):
    """The recorder writes plain dicts, for speed, so it is the tests that hold it to the events' types."""
    # Opened by the package, or a recording that is under way would list it as the agent's read.
    with reading(run.path / "events.jsonl") as file:
        *lines, _ = file.read().split(b"\n")
    return [
        event
        for event in map(json.loads, lines)
        if event.keys() - _FIELDS[event["type"]] or not is_event(event)
    ]


def recorded(agent, **options):
    """The run of an agent, with what it returned."""
    with tm.record(**options) as run:
        result = agent()
    whole_session(run)
    return run, result


def reruns_alike(provider, agent, **options):
    """Record an agent and rerun it: it must return the same, with no request reaching the server."""
    run, result = recorded(agent)
    sent = len(provider.requests)
    with tm.rerun(run.id, **options):
        assert agent() == result
    assert len(provider.requests) == sent
    return result


def mismatch_of(run, agent, **options):
    with pytest.raises(tm.RerunMismatch) as raised, tm.rerun(run.id, **options):
        agent()
    return raised.value.report


def only_turn(run):
    (turn,) = whole_session(run).turns
    return turn


def reply_text(turn):
    return "".join(message.content for message in turn.reply)


def events_of(run):
    return [json.loads(line) for line in (run.path / "events.jsonl").read_text().splitlines()]


def size_of(run):
    return sum(path.stat().st_size for path in run.path.rglob("*") if path.is_file())


def record_requests(requests, api="chat", name="test", responses=()):
    """Record request bodies (bytes, JSON, or lists of messages), with no server and no SDK."""
    queued = list(responses)

    def respond(request):
        return httpx.Response(200, json=queued.pop(0) if queued else replies.body(api))

    with tm.record(name) as run, httpx.Client(transport=httpx.MockTransport(respond)) as http:
        for request in requests:
            body = {"model": "gpt-4o", "messages": request} if isinstance(request, list) else request
            http.post(
                f"http://model.test{_PATHS[api]}",
                content=body if isinstance(body, bytes) else json.dumps(body),
            )
    return run


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def timemachine(*arguments, input="", **options):
    is_warm = "preexec_fn" not in options and warm_cli.can_run_in(options.get("env", os.environ))
    command = [*(warm_cli.command() if is_warm else TIMEMACHINE), *map(str, arguments)]
    return subprocess.run(command, input=input, capture_output=True, text=True, timeout=120, **options)


def as_json(*arguments):
    result = timemachine(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def write_script(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return path

"""An agent whose one tool runs shell commands in `project`, and a model that asks for given ones."""

import sys
from pathlib import Path

import context_time_machine as tm
from tests.support import replies
from tests.support.provider import whole
from tests.support.records import timemachine, write_script

_AGENT = """
    import json, os, subprocess
    import httpx
    import context_time_machine as tm

    @tm.tool
    def bash(command):
        return subprocess.run(command, shell=True).returncode

    messages = [{"role": "system", "content": "Work."}]
    while True:
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        reply = httpx.post(url, json={"model": "gpt-4o", "messages": messages}, timeout=60).json()
        messages.append(reply["choices"][0]["message"])
        if not messages[-1].get("tool_calls"):
            break
        for call in messages[-1]["tool_calls"]:
            status = bash(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(status)})
"""


def asking_for(steps, **by_prompt):
    """Each step is a command, or a list of them. Under another system prompt, the steps are that one's."""

    def model(request):
        messages = request.json["messages"]
        script = by_prompt.get(messages[0]["content"], steps)
        at = sum(each["role"] == "assistant" for each in messages)
        commands = [] if at >= len(script) else [script[at]] if isinstance(script[at], str) else script[at]
        calls = [(f"call_{at}_{n}", "bash", {"command": each}) for n, each in enumerate(commands)]
        return whole(replies.body("chat", "" if calls else "Done.", calls))

    return model


def record_edits(provider, *steps, files=None, flags=()):
    """The session of a run in `project`, which begins with `files`. The store is beside that folder."""
    project, store = Path("project").absolute(), Path(".timemachine").absolute()
    project.mkdir(exist_ok=True)
    for name, content in (files or {}).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    agent = write_script(Path("agent.py").absolute(), _AGENT)
    provider.model = asking_for(steps)
    result = timemachine("record", "--dir", store, *flags, "--", sys.executable, agent, cwd=project)
    assert "Traceback" not in result.stderr, result.stderr
    provider.requests.clear()
    return tm.load("last")


def changes_in(record, **options):
    return [(each.step, each.path, each.change) for each in tm.files(record, **options)]


def contents_of(folder):
    files = (each for each in Path(folder).rglob("*") if each.is_file() and not each.is_symlink())
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in files}


def stored_objects(root=".timemachine"):
    return {each.parent.name + each.name for each in Path(root, "workspace-objects").glob("??/*")}

"""A small coding agent in a project of its own, and ways to look at folders and snapshots."""

import os
import stat
import subprocess
import sys
from pathlib import Path

from context_time_machine.records.format.reader import Record
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.records.workspace.trees import differences, is_gits_own, walk
from tests.support import replies
from tests.support.provider import whole
from tests.support.records import timemachine

AGENT = """
import json, os, subprocess, openai, context_time_machine as tm
from prompts import SYSTEM

@tm.tool
def bash(command):
    return subprocess.run(f"exec 2>&1; {command}", shell=True, capture_output=True, text=True).stdout

def main():
    ask = openai.OpenAI().chat.completions.create
    messages = [dict(role="system", content=SYSTEM), dict(role="user", content=f"Work in {os.getcwd()}.")]
    while (reply := ask(model="gpt-4o", messages=messages).choices[0].message).tool_calls:
        call = reply.tool_calls[0]
        result = bash(**json.loads(call.function.arguments))
        messages += [reply.to_dict(), dict(role="tool", tool_call_id=call.id, content=result)]
    print(reply.content)

if __name__ == "__main__":
    main()
"""


def git(*arguments, **options):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "init.defaultBranch=main"]
    environment = {"PATH": os.environ["PATH"], "HOME": os.devnull, **options.pop("env", {})}
    return subprocess.run(
        ["git", *settings, *arguments], env=environment, capture_output=True, text=True, **options
    ).stdout


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def will_run(provider, *commands):
    """Has the model run these, and then repeat the last output."""
    for number, command in enumerate(commands, len(provider.requests)):
        provider.say(calls=[(f"call_{number}", "bash", {"command": command})])
    provider.queue(
        lambda request: whole(replies.body("chat", request.json["messages"][-1]["content"] or "Done."))
    )


def record_coder(provider, *commands, flags=()):
    write(
        {
            name: text
            for name, text in (("agent.py", AGENT), ("prompts.py", "SYSTEM = 'Fix it.'\n"))
            if not Path(name).exists()
        }
    )
    will_run(provider, *commands)
    result = timemachine("record", "--name", "coder", *flags, "--", sys.executable, "agent.py")
    assert result.returncode == 0, result.stderr
    return result


def contents_of(folder, leaving_out=(".timemachine", "__pycache__")):
    """Each path's mode, and its bytes or its target."""
    found = {}
    for above, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in leaving_out]
        for path in (Path(above, name) for name in folders + files):
            mode = path.lstat().st_mode
            held = (
                os.readlink(path) if path.is_symlink() else path.read_bytes() if stat.S_ISREG(mode) else None
            )
            found[str(path.relative_to(folder))] = (mode, held)
    return found


def timeline_of(run):
    return Timeline(Record(run.path))


def files_in(timeline, tree):
    """What is stored of each file."""
    entries = walk(timeline.store, tree)
    return {
        path: timeline.store.read("blob", entry.id)
        for path, entry in entries
        if entry.is_stored and not entry.is_folder and not is_gits_own(path)
    }


def changed_paths(timeline):
    """For each change, the kind of event at which it was found, and its paths."""
    return [
        (event and event.type, sorted(each.path for each in differences(timeline.store, before, after)))
        for event, before, after in timeline.changes
    ]

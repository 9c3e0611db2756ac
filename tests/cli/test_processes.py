"""Child processes and servers, through record, rerun and fork."""

import asyncio
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import httpx
import pytest
import uvloop

import context_time_machine as tm
from context_time_machine.recorder.processes.commands import keeping_hooks
from context_time_machine.recorder.processes.isolation import isolated_by
from context_time_machine.recorder.processes.startup import BOOTSTRAP
from tests.support import replies
from tests.support.provider import PATIENCE, whole
from tests.support.records import as_json, timemachine, write_script

PROGRAM = """
import asyncio, contextlib, multiprocessing, os, shlex, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
import context_time_machine as tm
import httpx

def ask(text):
    request = {"model": "m", "messages": [{"role": "user", "content": text}]}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=request, verify=False)
    return reply.json()["choices"][0]["message"]["content"]

@tm.tool
def look_up(text):
    with open("$OUTSIDE/ran", "a") as file:
        file.write("x")
    return text.upper()

def work(text):
    return ask(look_up(text))

def save(text, name):
    with open(name, "w") as file:
        file.write(work(text))

def saved(names):
    return [open(name).read() for name in names]

def command(text, name):
    return [sys.executable, __file__, "--child", text, name]

NAMES = ["a.txt", "b.txt", "c.txt"]

def by_subprocess(text, **options):
    children = [subprocess.Popen(command(text, name), **options) for name in NAMES]
    assert not any([child.wait() for child in children])
    return saved(NAMES)

def by_own_environment(text):
    return by_subprocess(text, env={name: os.environ[name] for name in ("OPENAI_BASE_URL", "XDG_STATE_HOME")})

def by_shell(text):
    for name in NAMES:
        line = f"cd . && A=1 PYTHONPATH=src {shlex.join(command(text, name))}"
        assert subprocess.run(line, shell=True, check=True).args == line
    return saved(NAMES)

def by_exec(text):
    given = {name: os.environ[name] for name in ("OPENAI_BASE_URL", "XDG_STATE_HOME")}
    for name in NAMES:
        source = f"import os, sys; os.execve(sys.executable, {command(text, name)}, {given})"
        subprocess.run([sys.executable, "-c", source], check=True)
    return saved(NAMES)

def by_system(text):
    assert not any([os.system(shlex.join(command(text, name))) for name in NAMES])
    return saved(NAMES)

def by_posix_spawn(text):
    for name in NAMES:
        os.waitpid(os.posix_spawn(sys.executable, command(text, name), os.environ), 0)
    return saved(NAMES)

def by_spawnve(text):
    given = {name: os.environ[name] for name in ("OPENAI_BASE_URL", "XDG_STATE_HOME")}
    assert not any([os.spawnve(os.P_WAIT, sys.executable, command(text, name), given) for name in NAMES])
    return saved(NAMES)

def by_asyncio(text):
    async def run():
        children = [await asyncio.create_subprocess_exec(*command(text, name)) for name in NAMES]
        await asyncio.gather(*(child.wait() for child in children))

    asyncio.run(run())
    return saved(NAMES)

def by_uvloop(text):
    import uvloop

    async def run():
        given = {name: os.environ[name] for name in ("OPENAI_BASE_URL", "XDG_STATE_HOME")}
        first, second, third = (command(text, name) for name in NAMES)
        await (await asyncio.create_subprocess_exec(*first)).wait()
        await (await asyncio.create_subprocess_exec(*second, env=given)).wait()
        await (await asyncio.create_subprocess_shell(f"PYTHONPATH=src {shlex.join(third)}")).wait()

    uvloop.run(run())
    return saved(NAMES)

def by_bare_fork(text):
    children = []
    for name in NAMES:
        children.append(os.fork())
        if not children[-1]:
            save(text, name)
            os._exit(0)
    [os.waitpid(child, 0) for child in children]
    return saved(NAMES)

def by_process(text, method):
    workers = [multiprocessing.get_context(method).Process(target=save, args=(text, name)) for name in NAMES]
    [worker.start() for worker in workers], [worker.join() for worker in workers]
    return saved(NAMES)

def by_pool(text, method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        return [*pool.map(work, [text] * 2), pool.apply(work, [text])]

def by_executor(text, method):
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        return list(pool.map(work, [text] * 3))

def agent(style, *more):
    [os.remove(name) for name in NAMES if os.path.exists(name)]
    answers = globals()[style](ask("Plan.") + os.environ.get("EXTRA", ""), *more)
    return ask(f"Sum up: {answers}")

if __name__ == "__main__":
    if sys.argv[1] == "--child":
        save(*sys.argv[2:])
    else:
        with tm.record() if sys.argv[1] == "--block" else contextlib.nullcontext():
            print(agent(*sys.argv[2:]))
"""
METHODS = ("fork", "spawn", "forkserver")
STYLES = [
    *("by_subprocess", "by_own_environment", "by_system", "by_posix_spawn", "by_spawnve"),
    *("by_asyncio", "by_bare_fork", "by_shell", "by_exec"),
    *(f"{style} {method}" for style in ("by_process", "by_pool", "by_executor") for method in METHODS),
]
# A block must hook every style. The command differs only in where the link starts, so one style stands for
# each way in which it travels: inherited, added to an environment, across a fork, or with a worker or a job.
STYLES_UNDER_THE_COMMAND = [
    *("by_subprocess", "by_own_environment", "by_shell", "by_bare_fork"),
    *("by_process forkserver", "by_pool fork", "by_executor spawn"),
]


@pytest.fixture(autouse=True)
def program(provider, tmp_path, outside):
    """Every reply is new, so a child that is given another's answer changes the parent's last request."""
    numbers = count(1)
    provider.model = lambda request: whole(replies.body("chat", f"reply {next(numbers)}"))
    return write_script(tmp_path / "program.py", PROGRAM.replace("$OUTSIDE", str(outside)))


def python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def script(source):
    return write_script(Path("script.py"), f"from program import *\nif __name__ == '__main__':\n{source}")


def record(style, by="command"):
    if by == "block":
        return python("program.py", "--block", *style.split())
    return timemachine("record", "--", sys.executable, "program.py", "--plain", *style.split()).stdout


def children_of(id):
    return [each for each in tm.sessions() if each.spawned_by == id]


def tools_run():
    return len(Path(os.environ["OUTSIDE"], "ran").read_text())


@pytest.mark.parametrize(
    ("style", "by"),
    [*((style, "block") for style in STYLES), *((style, "command") for style in STYLES_UNDER_THE_COMMAND)],
)
def test_children_are_recorded_once_and_served_on_rerun(provider, style, by):
    printed = record(style, by)
    parent = tm.load("last")
    children = children_of(parent.session_id)
    assert (parent.turn_count, sum(each.steps for each in children)) == (2, 3)
    assert {each.status for each in children} == {"completed"}
    assert len(tm.sessions()) == 1 + len(children)
    result = timemachine("rerun", "last")
    assert (result.returncode, result.stdout) == (0, printed), result.stderr
    assert "Child processes were served 3 steps and 3 tool calls" in result.stderr
    assert (len(provider.requests), tools_run(), len(tm.sessions())) == (5, 3, 1 + len(children))


@pytest.mark.parametrize(
    "style", ["by_subprocess", "by_system", "by_bare_fork", "by_pool spawn", "by_uvloop"]
)
def test_a_rerun_block_serves_its_children_too(provider, style):
    printed = record(style, "block")
    source = f"""
    with tm.rerun("last", in_place=True) as rerun:
        print(agent(*{style.split()}))
    assert sum(child["steps"] for child in rerun.report.children) == 3
    """
    assert python(script(source)) == printed
    assert (len(provider.requests), tools_run()) == (5, 3)


@pytest.mark.parametrize("style", ["by_own_environment", "by_process fork", "by_executor spawn"])
def test_a_child_that_leaves_the_record_is_refused(provider, style):
    record(style)
    result = timemachine("rerun", "last", "--json", env=os.environ | {"EXTRA": "!"})
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert report["mismatches"][0]["message"].startswith("In a child process: ")
    assert report["mismatches"][0]["differences"][0]["actual"] == '"reply 1!"'
    assert (len(provider.requests), tools_run()) == (5, 3)


def test_children_whose_records_are_gone_stay_offline(provider):
    record("by_subprocess")
    for child in children_of(tm.load("last").session_id):
        tm.delete(child.id)
    result = timemachine("rerun", "last")
    assert result.returncode == 1 and "no record of a child holds one like it" in result.stderr
    assert (len(provider.requests), tools_run()) == (5, 3)


def test_a_child_that_is_no_longer_started_is_unused(provider):
    source = """
    tm.tool(by_system)("In a tool.")
    if not os.environ.get("SKIP"):
        subprocess.run(command("Outside.", "d.txt"))
    """
    timemachine("record", "--", sys.executable, script(source))
    parent = tm.sessions()[-1].id
    assert [child["steps"] for child in as_json("rerun", parent)["children"]] == [1] * 4
    result = timemachine("rerun", parent, env=os.environ | {"SKIP": "1"})
    assert result.returncode == 1 and result.stderr.count("Unused in the child") == 1
    result = timemachine("rerun", parent, "--live-tools")
    assert result.returncode == 0 and "were served 4 steps" in result.stderr
    assert (len(provider.requests), tools_run()) == (4, 8)


def test_a_grandchild_is_linked_to_the_nearest_record_and_served(provider):
    source = """
    if sys.argv[1:]:
        by_process("Deep.", "fork")
    else:
        subprocess.run([sys.executable, __file__, "middle"], check=True)
        ask(str(saved(NAMES)))
    """
    timemachine("record", "--", sys.executable, script(source))
    assert len(children_of(tm.load("last").session_id)) == 3
    assert as_json("rerun", "last")["matched"] and len(provider.requests) == 4


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("subprocess.run([sys.executable, '-I', *child[1:]])", "-I"),
        ("os.system(shlex.join(['nohup', 'env', '-i', url, *child]))", "env -i"),
        ("os.spawnvp(os.P_WAIT, 'env', ['env', '-u', 'PYTHONPATH', *child])", "env -u PYTHONPATH"),
    ],
)
def test_a_child_that_would_ignore_the_hooks_is_missed_and_then_not_started(provider, start, cause):
    source = f"""
    ask("Plan.")
    child, url = command("Hi", "a.txt"), "OPENAI_BASE_URL=" + os.environ["OPENAI_BASE_URL"]
    {start}
    """
    warned = timemachine("record", "--", sys.executable, script(source)).stderr
    assert "without the hooks are not recorded" in warned
    assert "without the hooks" in tm.load("last").missed_calls[0]
    result = timemachine("rerun", "last")
    assert result.returncode == 1 and f"with {cause} it would start without the hooks" in result.stderr
    assert len(provider.requests) == 2


def test_a_child_gets_the_environment_that_it_would_have_got():
    source = """
    import ctypes

    os.environ.update(CHANGED="old", GONE="old")
    os.putenv("CHANGED", "new"), os.unsetenv("GONE"), os.putenv("PATH", "/nowhere")
    os.putenv("PYTHONPATH", "mine"), ctypes.CDLL(None).setenv(b"NATIVE", b"a=\\xff", 1)
    line = '[ "$NATIVE" ] && echo "$CHANGED ${GONE-gone} $PATH ${PYTHONPATH##*:} ${NATIVE%=*}"'
    for block in (contextlib.nullcontext, tm.record):
        with block():
            subprocess.run(["sh", "-c", line]), os.system(line)
            os.spawnv(os.P_WAIT, "/bin/sh", ["sh", "-c", line])
    """
    assert python(script(source)).splitlines() == ["new gone /nowhere mine a"] * 6


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["/usr/bin/python3.12", "-u", "-I", "a.py"], "-I"),
        ("cd work && python -Es a.py", "-Es"),
        (["sh", "-c", "A=1 python -S a.py"], "-S"),
        ([b"env", Path("python"), b"-I"], "-I"),
        (["timeout", "30", "python", "-E", "a.py"], "-E"),
        (["python", "a.py", "-I"], None),
        (["python", "-m", "pip", "-I"], None),
        (["grep", "python", "-E"], None),
        ([1], None),
        (["python", "-X", "utf8", "-I"], "-I"),
        ("uv run --with x python -I a.py", "-I"),
        ("A=$(python -I a.py)", "-I"),
        (["env", "-", "./a.py"], "env -i"),
        (["env", "-S", "-i python a.py"], "env -i"),
        (["timeout", "-s", "KILL", "5", "/usr/bin/env", "--ignore-environment", "python"], "env -i"),
        ("cd 'a b' && nohup env -i A=$(pwd) $(which python3) a.py &", "env -i"),
        (["env", "-i", "bash", "--norc", "-c", "cd a; python a.py"], "env -i"),
        (["env", "-i", f"PYTHONPATH={BOOTSTRAP}", "python"], "env -i"),
        (["env", "-uPYTHONPATH", "python"], "env -u PYTHONPATH"),
        (["env", "--unset=TIMEMACHINE_LAUNCH", "python"], "env -u TIMEMACHINE_LAUNCH"),
        (["sudo", "-u", "agent", "python", "a.py"], "sudo"),
        ("exec -c python a.py", "exec -c"),
        ("unset A PYTHONPATH; python a.py", "unset PYTHONPATH"),
        ("cd 'a'; export PYTHONPATH=src; python a.py", "PYTHONPATH="),
        ("cd 'a'; PYTHONPATH=src:$PYTHONPATH python a.py", None),
        ('env -i PYTHONPATH="$PYTHONPATH" TIMEMACHINE_LAUNCH="$TIMEMACHINE_LAUNCH" python', None),
        ("env -i ls; python a.py -i", None),
        ("env -u HOME python -i a.py", None),
        ("sudo apt install python3 && sudo rm a.py", None),
        ("echo 'a; env -i python'", None),
        ("cat >a.sh <<END\nsudo python -I a.py\nEND", None),
    ],
)
def test_what_isolates_a_python_is_read_from_its_command(command, cause):
    assert isolated_by(command) == cause


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ('export PYTHONPATH="a b"; python', 'export PYTHONPATH=@:"a b"; python'),
        ("PYTHONPATH= python", "PYTHONPATH=@ python"),
        (
            ["env", "A=1", "PYTHONPATH=a", "echo", "PYTHONPATH=b"],
            ["env", "A=1", "PYTHONPATH=@:a", "echo", "PYTHONPATH=b"],
        ),
        (["bash", "-lc", "PYTHONPATH=a python"], ["bash", "-lc", "PYTHONPATH=@:a python"]),
        (["nohup", "env", "PYTHONPATH=a", "python"], ["nohup", "env", "PYTHONPATH=@:a", "python"]),
        ("timeout 5 env PYTHONPATH=a python", "timeout 5 env PYTHONPATH=@:a python"),
        ("echo PYTHONPATH=a", None),
        ("echo 'x; PYTHONPATH=a'", None),
        ("cat <<END\nPYTHONPATH=a\nEND", None),
        (["grep", "PYTHONPATH=", "Makefile"], None),
    ],
)
def test_only_a_real_assignment_of_the_path_is_changed(command, expected):
    kept = keeping_hooks(command, is_script=isinstance(command, str))
    assert repr(kept).replace(BOOTSTRAP, "@") == repr(expected or command)


def test_a_program_that_gets_past_the_hooks_has_no_key(provider):
    async def in_a_loop(line):
        await (await asyncio.create_subprocess_shell(line)).wait()

    def keys():
        line = "echo $OPENAI_API_KEY >>keys"
        subprocess.run(line, shell=True), os.system(line), uvloop.run(in_a_loop(line))
        return Path("keys").read_text().split()[-3:]

    with tm.record() as run:
        assert keys() == [os.environ["OPENAI_API_KEY"]] * 3
    with tm.rerun(run.id, allow_effects=True):
        assert keys() == ["timemachine-rerun-needs-no-key"] * 3


def test_a_run_whose_workers_make_every_call_is_found_by_name(provider):
    source = """
    with tm.record("fan"):
        print(by_pool("Go.", "fork"))
    """
    result = subprocess.run([sys.executable, script(source)], capture_output=True, text=True)
    assert (result.stderr, timemachine("rerun", "fan").stdout) == ("", result.stdout)
    assert "Its child processes have records" in timemachine("replay", "last").stdout


def test_a_child_that_was_killed_in_a_call_waits_to_be_killed_again(provider):
    provider.queue(whole({}, hold=provider.gate()))
    source = """
    import glob, time

    worker = multiprocessing.get_context("fork").Process(target=ask, args=["Slow."])
    worker.start()
    while not glob.glob(".timemachine/records/*/contexts/*"):
        time.sleep(0.05)
    worker.join(1), worker.kill(), worker.join()
    print(worker.exitcode)
    """
    timemachine("record", "--", sys.executable, script(source))
    result = timemachine("rerun", "last")
    assert (result.returncode, result.stdout, len(provider.requests)) == (0, "-9\n", 1), result.stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_began_in_a_block_is_free_after_it(provider, method):
    source = f"""
    for block in (tm.record, tm.rerun):
        with ProcessPoolExecutor(2, multiprocessing.get_context({method!r})) as pool:
            with block("run"):
                print(pool.submit(ask, ask("Plan.")).result())
            print(pool.submit(ask, "After.").result())
    """
    assert python(script(source)).split("\n") == ["reply 2", "reply 3", "reply 2", "reply 4", ""]
    assert sum(each.steps for each in tm.sessions()) == 2


def test_equal_jobs_in_and_outside_a_tool_keep_their_own_answers(provider):
    source = """
    with ProcessPoolExecutor(1) as pool:
        consult = lambda: pool.submit(ask, "Same.").result()
        print(tm.tool(consult)(), consult())
    """
    timemachine("record", "--", sys.executable, script(source))
    assert timemachine("rerun", "last").stdout == "reply 1 reply 2\n"


@pytest.mark.parametrize("block", ["contextlib.nullcontext()", "tm.record()"])
def test_a_subprocess_reruns_alone_and_under_its_parent(provider, block):
    source = f"""
    import time

    def late(seconds):
        time.sleep(0 if os.environ.get("HURRY") else seconds)
        return ask("Same.")

    if sys.argv[1:]:
        with {block}, multiprocessing.get_context("fork").Pool(2) as pool:
            print(ask("Own."), pool.map(late, [1, 0]))
    else:
        subprocess.run([sys.executable, __file__, ask("Plan.")])
    """
    printed = timemachine("record", "--", sys.executable, script(source)).stdout
    parent = tm.load("last").session_id
    for id in (parent, children_of(parent)[0].id):
        result = timemachine("rerun", id, env=os.environ | {"HURRY": "1"})
        assert (result.returncode, result.stdout) == (0, printed), result.stderr


def test_many_open_blocks_hold_few_files(provider):
    source = """
    async def request(number, everyone):
        with tm.record(f"request-{number}"):
            look_up("x" * 1000)
            await everyone.wait()
            counts.append(len(os.listdir("/proc/self/fd")))
            ask(f"Request {number}.")

    async def main():
        everyone = asyncio.Barrier(100)
        await asyncio.gather(*(request(number, everyone) for number in range(100)))

    counts = []
    asyncio.run(main())
    print(max(counts))
    """
    assert int(python(script(source))) < 150
    session = tm.load("request-99")
    assert (session.turn(1).messages[0].content, session.tool_runs[0].result) == ("Request 99.", "X" * 1000)


def test_a_child_that_outlives_the_rerun_stays_offline(provider):
    source = """
    if not sys.argv[1:]:
        ask("Plan.")
        if os.environ.get("DAEMON"):
            late = f"{sys.executable} script.py late 2>said; mv said done"
            wait = f"until [ -e go ]; do sleep 0.05; done; {late}"
            subprocess.Popen(wait, shell=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    else:
        ask("Late.")
    """
    timemachine("record", "--", sys.executable, script(source))
    flags = ("--in-place", "--allow-effects")
    assert timemachine("rerun", "last", *flags, env=os.environ | {"DAEMON": "1"}).returncode == 0
    Path("go").touch()
    wait_until(Path("done").exists)
    assert "was refused" in Path("done").read_text() and len(provider.requests) == 1


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_is_older_than_the_blocks_works_for_each_in_turn(provider, method):
    source = f"""
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        for name in map(str, range(12)):
            with tm.record(name):
                answer = pool.apply(work, [ask(name)])
        with tm.rerun("11"):
            assert pool.apply(work, [ask("11")]) == answer
        pool.apply(work, ["Unrecorded."])
    """
    python(script(source))
    for name in map(str, range(12)):
        assert [(each.steps, each.status) for each in children_of(tm.load(name).session_id)] == [
            (1, "completed")
        ]
    assert (len(provider.requests), tools_run()) == (25, 13)


@pytest.mark.parametrize("by", ["command", "block"])
@pytest.mark.parametrize("style", ["by_subprocess", "by_bare_fork", "by_pool spawn", "by_executor fork"])
def test_a_fork_serves_earlier_children_and_records_later_ones(provider, style, by):
    record(style, by)
    parent = tm.load("last").session_id
    late = as_json("fork", parent, "--step", 2, "--system", "Be brief.")
    assert (len(provider.requests), tools_run(), children_of(late["id"])) == (6, 3, [])
    early = as_json("fork", parent, "--step", 1)
    assert (len(provider.requests), tools_run()) == (11, 6)
    assert sum(each.steps for each in children_of(early["id"])) == 3
    assert {each.status for each in tm.sessions()} == {"completed"}
    assert as_json("rerun", late["id"])["matched"] and as_json("rerun", early["id"])["matched"]
    assert (len(provider.requests), tools_run()) == (11, 6)


def test_a_fork_s_children_follow_it_to_another_server(provider):
    record("by_subprocess")
    other = type(provider)()
    try:
        as_json("fork", "last", "--step", 1, "--base-url", f"{other.url}/v1")
    finally:
        other.stop()
    assert (len(provider.requests), len(other.requests)) == (5, 5)


def test_a_live_tool_gets_a_new_answer_from_a_worker_that_a_frozen_one_had_used(provider):
    source = """
    from multiprocessing.connection import Pipe

    ours, theirs = Pipe()
    if not os.fork():
        while text := theirs.recv():
            theirs.send(ask(text))
        os._exit(0)
    consult = tm.tool(lambda: ours.send("Same.") or ours.recv(), name="consult")
    print(ask("One."), consult(), ask("Two."), consult())
    ours.send("")
    os.wait()
    """
    timemachine("record", "--", sys.executable, script(source))
    result = timemachine("fork", "last", "--step", 2)
    assert "reply 1 reply 2 reply 5 reply 6" in result.stdout, result.stderr


def test_info_names_a_run_s_children(provider):
    record("by_subprocess")
    shown = timemachine("replay", "last", input="info").stdout
    children = children_of(tm.load("last").session_id)
    assert len(children) == 3 and all(each.id in shown for each in children)


def test_a_child_masks_what_its_parent_does(provider):
    source = """
    with tm.record(redact=[r"ACCT-\\d+"]):
        by_subprocess("acct-123".upper())
    """
    python(script(source))
    stored = b"".join(path.read_bytes() for path in Path(".timemachine").rglob("*") if path.is_file())
    assert len(tm.sessions()) == 4 and b"ACCT-123" not in stored


def test_a_marked_test_keeps_and_serves_its_children(provider, tmp_path):
    source = """
        import pytest, program

        @pytest.mark.timemachine(in_place=True)
        def test_agent():
            assert program.agent("by_subprocess") == "reply 5"
    """
    write_script(tmp_path / "test_it.py", source)
    python("-m", "pytest", "test_it.py", "--timemachine-record")
    assert not tm.sessions()
    kept = b"".join(path.read_bytes() for path in Path("timemachine_records").rglob("*") if path.is_file())
    assert bytes(tmp_path) not in kept
    assert "1 passed" in python("-m", "pytest", "test_it.py")
    assert (len(provider.requests), tools_run()) == (5, 3)


SERVER = """
import os
from program import ask, tm, work

def app(environ, start_response):
    name = environ["PATH_INFO"][1:]
    if name.startswith("bare"):
        ask(name)
    else:
        with tm.record(name):
            ask(name), work(name)
    start_response("200 OK", [])
    return [b"ok"]
"""


def wait_until(condition):
    deadline = time.monotonic() + 3 * PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("launcher", [[], ["-m", "context_time_machine", "record", "--", sys.executable]])
def test_blocks_in_a_pre_forked_server_stay_apart(provider, tmp_path, launcher):
    write_script(tmp_path / "server.py", SERVER)
    flags = ["--preload", "--workers", "2", "--threads", "4", "--bind", "unix:socket", "server:app"]
    with open("log", "w") as log:
        server = subprocess.Popen(
            [sys.executable, *launcher, "-m", "gunicorn", *flags], stderr=log, env=os.environ | {"HOME": "."}
        )
    names = [f"request-{number}" for number in range(24)]
    try:
        wait_until(lambda: Path("log").read_text().count("Booting worker") == 2)

        def get(name):
            with httpx.Client(transport=httpx.HTTPTransport(uds="socket"), timeout=60) as http:
                return http.get(f"http://server/{name}").text

        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(get, [*names, "bare-1", "bare-2"])) == {"ok"}
    finally:
        server.terminate()
        server.wait(60)
    for name in names:
        assert [turn.messages[0].content for turn in tm.load(name).turns] == [name, name.upper()]
    assert sum(each.steps for each in tm.sessions()) == 48 + 2 * bool(launcher)
    assert {each.status for each in tm.sessions()} == {"completed"}
    assert sum(not each.spawned_by for each in tm.sessions()) == (1 if launcher else 24)


def test_blocks_in_a_recorded_server_s_own_process_stay_apart(provider):
    source = """
    import threading, urllib.request, server
    from wsgiref.simple_server import make_server

    with make_server("127.0.0.1", 0, server.app) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        for name in ("one", "two", "bare"):
            urllib.request.urlopen(f"http://127.0.0.1:{running.server_port}/{name}").read()
    sys.exit(3)
    """
    write_script(Path("server.py"), SERVER)
    timemachine("record", "--", sys.executable, script(source))
    assert [(each.name, each.steps, each.status) for each in tm.sessions()] == [
        ("two", 2, "completed"),
        ("one", 2, "completed"),
        ("script", 1, "failed"),
    ]

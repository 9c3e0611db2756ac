"""`timemachine record`, on programs that know nothing of it."""

import os
import signal
import subprocess
import sys
import sysconfig
import venv

import pytest

import context_time_machine as tm
from context_time_machine.recorder.processes import launch, startup
from tests.support.records import TIMEMACHINE, timemachine, write_script

AGENT = """
    import sys, openai

    def main(text="Hi"):
        openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": text}])

    def test_agent():
        main()

    if __name__ == "__main__":
        main()
        print(__name__, sys.argv, sys.path, input())
"""


@pytest.fixture
def agent(tmp_path, provider):
    return write_script(tmp_path / "agent.py", AGENT)


def record(*command, **options):
    return timemachine("record", "--", *command, **options)


def summary():
    return [(each.name, each.status, each.steps) for each in tm.sessions()]


@pytest.mark.parametrize("how", [["agent.py"], ["-m", "agent"]])
def test_a_program_runs_exactly_as_it_would_alone(agent, how):
    command = [sys.executable, *how, "--name", "its own flag"]
    alone = subprocess.run(command, input="typed\n", capture_output=True, text=True)
    recorded = record(*command, input="typed\n")
    assert (recorded.returncode, recorded.stdout) == (0, alone.stdout)
    assert summary() == [("agent", "completed", 1)]
    assert tm.load("last").metadata["command"] == command
    assert f"timemachine replay {tm.load('last').session_id}" in recorded.stderr


def test_a_console_script_and_pytest_record(agent, tmp_path):
    script = write_script(tmp_path / "my-agent", f"#!{sys.executable}\nimport agent\nagent.main()")
    script.chmod(0o755)
    assert record(script).returncode == 0
    assert record(f"{sysconfig.get_path('scripts')}/pytest", "-q", "agent.py").returncode == 0
    assert summary() == [("pytest", "completed", 1), ("my-agent", "completed", 1)]


def test_options_name_the_record_choose_its_folder_and_mask(agent):
    options = ["--name", "refunds", "--intent", "why", "--dir", "else where", "--redact", "sec.et"]
    result = timemachine(
        "record", *options, "--", sys.executable, "-c", "import agent; agent.main('a secret')"
    )
    session = tm.load("refunds", dir="else where")
    assert session.metadata["intent"] == "why" and "--dir 'else where'" in result.stderr
    assert session.turn(1).messages[0].content.startswith("a [masked:")
    assert "secret" not in session.metadata["command"][-1]


@pytest.mark.parametrize(
    ("ending", "code", "status", "error"),
    [
        ("raise SystemExit(3)", 3, "failed", None),
        ("raise KeyError('x')", 1, "failed", "builtins:KeyError"),
        ("import os; os.kill(os.getpid(), 9)", 137, "incomplete", None),
    ],
)
def test_the_exit_status_is_passed_on(agent, ending, code, status, error):
    assert record(sys.executable, "-c", f"import agent; agent.main(); {ending}").returncode == code
    metadata = tm.load("last").metadata
    assert (metadata["status"], metadata["exit_code"], metadata["totals"]["steps"]) == (status, code, 1)
    assert (metadata["error"] or {}).get("type") == error


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_program(number):
    program = "import time; print(flush=True); time.sleep(60)"
    command = [*TIMEMACHINE, "record", "--", sys.executable, "-c", program]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, start_new_session=True) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == 128 + number


def test_a_program_that_records_itself_gives_one_record(agent):
    program = (
        "import agent, context_time_machine as tm\nwith tm.record('own') as run: agent.main()\nprint(run.id)"
    )
    assert record(sys.executable, "-c", program).stdout.strip() == tm.load("own").session_id
    assert summary() == [("own", "completed", 1)]


def test_a_child_gets_a_linked_record_only_if_it_calls_a_model(agent):
    children = (
        "[subprocess.run([sys.executable, '-c', code]) for code in ('pass', 'import agent; agent.main()')]"
    )
    record(sys.executable, "-c", f"import subprocess, sys, agent; agent.main(); {children}")
    child, parent = tm.sessions()
    assert (child.spawned_by, child.steps, parent.steps) == (parent.id, 1, 1)


@pytest.mark.parametrize(
    "launcher",
    [
        ["sh", "-c", '"$0" "$@"; true', sys.executable],
        [sys.executable, "-c", "import os, sys; os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"],
    ],
)
def test_a_program_behind_a_launcher_gives_one_record(agent, launcher):
    record(*launcher, "agent.py", input="\n")
    assert [(each.status, each.steps) for each in tm.sessions()] == [("completed", 1)]


def test_the_users_own_sitecustomize_still_runs(tmp_path):
    write_script(tmp_path / "site" / "sitecustomize.py", "MINE = 'mine'")
    program = "import sitecustomize; print(sitecustomize.MINE)"
    assert record(sys.executable, "-c", program, env=os.environ | {"PYTHONPATH": "site"}).stdout == "mine\n"
    assert len(tm.sessions()) == 1


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["true"], "no Python process started"),
        ([sys.executable, "-I", "-c", "pass"], "-I"),
        ([sys.executable, "-c", "pass"], "never imported openai or anthropic"),
        ([sys.executable, "-c", "import requests"], "loaded requests"),
        ([sys.executable, "-c", "1 / 0"], "failed before"),
    ],
)
def test_a_run_with_no_model_call_says_why(command, reason):
    last_line = record(*command).stderr.splitlines()[-1]
    assert "no model call was captured" in last_line and reason in last_line


@pytest.fixture
def other_python(tmp_path):
    """A virtualenv that has the SDKs, but not this package or its libraries."""
    venv.create(tmp_path / "other", symlinks=True)
    (packages,) = (tmp_path / "other").glob("lib/*/site-packages")
    for entry in os.scandir(sysconfig.get_path("purelib")):
        if not any(name in entry.name for name in ("context_time", "wrapt", "orjson", "rich", ".pth")):
            (packages / entry.name).symlink_to(entry.path)
    return tmp_path / "other" / "bin" / "python"


def test_a_program_in_another_virtualenv_records_and_sees_no_other_package_of_ours(agent, other_python):
    program = "import agent, importlib.util; agent.main(); print(importlib.util.find_spec('rich'))"
    assert record(other_python, "-c", program).stdout == "None\n"
    assert tm.load("last").turn_count == 1


def test_a_python_that_cannot_load_the_recorder_gets_the_install_command(other_python, tmp_path, monkeypatch):
    monkeypatch.setattr(startup, "package_paths", lambda: {"abi": "", "packages": {}})
    with pytest.raises(tm.TimeMachineError, match=f"run: {other_python} -m pip install "):
        launch.record_command(
            [str(other_python), "-c", "open('ran', 'w')"], root=tmp_path, name=None, intent=None, redact=[]
        )
    assert not (tmp_path / "ran").exists()

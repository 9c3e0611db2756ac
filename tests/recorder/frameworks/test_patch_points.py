"""When integrations load, and what happens when a framework has moved what they rely on."""

import subprocess
import sys
from importlib import import_module
from unittest.mock import patch

import pytest
import wrapt
from langchain_core.tools import BaseTool, tool

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from context_time_machine.recorder.frameworks import INTEGRATIONS, patch_points_of
from tests.support.frameworks import counter
from tests.support.players import after_a_rerun, forget_earlier_players
from tests.support.records import events_of, recorded, timemachine, write_script


def owner_of(patch_point):
    module = import_module(patch_point.module)
    return getattr(module, patch_point.owner) if patch_point.owner else module


def is_installed(patch_point):
    """Some of the Agents SDK's sessions need a database's driver."""
    try:
        import_module(patch_point.module)
    except ImportError:
        return not patch_point.module.startswith("agents.extensions.memory.")
    return True


def hooked(patch_points):
    return [isinstance(vars(owner_of(each))[each.method], wrapt.FunctionWrapper) for each in patch_points]


@pytest.fixture(params=INTEGRATIONS)
def patch_points(request):
    import_module(request.param)
    return [patch_point for patch_point in patch_points_of(request.param) if is_installed(patch_point)]


def test_every_patch_point_is_there(patch_points):
    with tm.record():
        assert patch_points and all(hooked(patch_points))


# LangGraph's patch points only give names.
@pytest.mark.parametrize("patch_points", sorted(INTEGRATIONS.keys() - {"langgraph.pregel"}), indirect=True)
def test_a_moved_patch_point_warns_and_refuses(patch_points, chat, monkeypatch, capsys):
    patch_point = patch_points[0]
    monkeypatch.delattr(owner_of(patch_point), patch_point.method)
    run, _ = recorded(chat)
    assert f"has no {patch_point.name}, so {patch_point.guards} are not recorded" in capsys.readouterr().err
    with pytest.raises(BadInput, match=f"{patch_point.guards} would go live"), tm.rerun(run.id):
        chat()


def test_a_patch_point_that_has_changed_inside_leaves_the_tool_working(chat, runs, monkeypatch, capsys):
    count = tool(counter(runs))
    monkeypatch.setattr(BaseTool, "run", lambda self, given, **more: self.func(**given))
    monkeypatch.delattr(BaseTool, "_filter_injected_args")
    run, result = recorded(lambda: chat() and count.invoke({"shelf": 1}))
    assert result == "Shelf 1 holds 11 boxes." and "has changed BaseTool.run" in capsys.readouterr().err
    with pytest.raises(tm.RerunMismatch, match="its tools would go live"), tm.rerun(run.id):
        chat() and count.invoke({"shelf": 1})
    assert runs == [1]


@pytest.mark.parametrize("calls_ours", [False, True])
def test_a_patch_that_comes_and_goes_leaves_one_hook(runs, calls_ours):
    def event_types():
        run, _ = recorded(lambda: tool(counter(runs)).invoke({"shelf": 1}))
        return [each["type"] for each in events_of(run)]

    forget_earlier_players()
    expected, original = event_types(), vars(BaseTool)["run"]
    with after_a_rerun():
        inner = vars(BaseTool)["run"] if calls_ours else original
        with patch.object(BaseTool, "run", lambda self, *args, **more: inner.__get__(self)(*args, **more)):
            assert event_types() == expected
        assert event_types() == expected
    forget_earlier_players()
    assert (runs, vars(BaseTool)["run"] is original) == ([1] * 3, True)


def test_another_librarys_wrapper_still_runs(chat, runs, monkeypatch):
    def theirs(wrapped, instance, args, kwargs):
        runs.append(instance.name)
        return wrapped(*args, **kwargs)

    original = vars(BaseTool)["run"]
    while isinstance(original, wrapt.FunctionWrapper):
        original = original.__wrapped__
    monkeypatch.setattr(BaseTool, "run", wrapt.FunctionWrapper(original, theirs))
    run, _ = recorded(lambda: chat() and tool(counter(runs)).invoke({"shelf": 1}))
    assert (runs, len(tm.load(run.id).tool_runs)) == (["count", 1], 1)


PROGRAM = """
    import agents, mcp, openai
    openai.OpenAI().chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "Hi"}])
"""


def test_a_release_without_the_patch_points_module_warns_and_refuses(provider, tmp_path):
    write_script(tmp_path / "agents" / "__init__.py", "from agents import model_settings, run_context")
    for name in ("agents/model_settings.py", "agents/run_context.py", "mcp.py"):
        write_script(tmp_path / name, "")
    recording = timemachine("record", "--", sys.executable, write_script(tmp_path / "program.py", PROGRAM))
    assert recording.returncode == 0 and "so its function tools are not recorded" in recording.stderr
    rerun = timemachine("rerun", "program")
    assert rerun.returncode != 0 and "its function tools would go live" in rerun.stdout + rerun.stderr


def test_the_agents_own_modules_are_not_taken_for_frameworks(provider, tmp_path):
    for name in ("agents/__init__.py", "mcp.py"):
        write_script(tmp_path / name, "")
    recording = timemachine("record", "--", sys.executable, write_script(tmp_path / "program.py", PROGRAM))
    assert "not recorded" not in recording.stderr
    assert timemachine("rerun", "program").returncode == 0


def test_an_integration_loads_with_its_framework_and_leaves_with_the_recording(tmp_path):
    source = f"""
        import sys
        import wrapt
        import context_time_machine as tm

        def loaded():
            ours = {sorted(INTEGRATIONS.values())}
            return [name for name in ours if f"{{tm.__name__}}.recorder.frameworks.{{name}}" in sys.modules]

        with tm.record():
            print(loaded(), "langchain_core" in sys.modules)
            from langchain_core.tools import BaseTool
            print(loaded(), isinstance(vars(BaseTool)["run"], wrapt.FunctionWrapper))
        print(isinstance(vars(BaseTool)["run"], wrapt.FunctionWrapper))
    """
    result = subprocess.run(
        [sys.executable, write_script(tmp_path / "program.py", source)], capture_output=True, text=True
    )
    assert result.stdout.splitlines() == ["[] False", "['langchain'] True", "False"], result.stderr

"""Whose doing a call is depends on marks, and never on a variable's name or on bytecode."""

import ast
import os
import sys
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType

import pytest

import context_time_machine as tm
from context_time_machine.recorder.core import origin
from context_time_machine.recorder.core.faults import guarded_hook
from context_time_machine.replay.containment.python.housekeeping import is_housekeeping
from tests.support.records import recorded, whole_session

PACKAGE = Path(tm.__file__).parent
BYTECODE = {"f_lasti", "tb_lasti", "co_code", "opcode", "dis"}
VARIABLES = {"f_locals", "co_varnames", "co_freevars", "co_cellvars", "co_names"}


def trees(*folders):
    for folder in folders:
        for path in sorted((PACKAGE / folder).rglob("*.py")):
            yield path.relative_to(PACKAGE).as_posix(), ast.parse(path.read_bytes())


def names_used(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [getattr(node, field, None) for field in ("attr", "module", "value")]


def test_nothing_reads_bytecode_or_the_names_of_our_variables():
    found = [
        (path, name)
        for path, tree in trees("recorder", "replay")
        for node in ast.walk(tree)
        for name in names_used(node)
        if isinstance(name, str) and name in BYTECODE | VARIABLES
        # These find the agent's own functions, and read their arguments.
        if not (name in VARIABLES and path.startswith("recorder/tools/plain/"))
    ]
    assert found == []


def forwards_a_call(function):
    """It calls a parameter with all of its own `*args`. A hook's are a plain parameter, by contrast."""
    parameters = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    rests = {node.vararg.arg for node in ast.walk(function) if getattr(node, "vararg", None)}
    return any(
        getattr(call.func, "id", None) in parameters
        and any(getattr(name, "id", None) in rests for star in call.args for name in ast.walk(star))
        for call in ast.walk(function)
        if isinstance(call, ast.Call) and any(isinstance(argument, ast.Starred) for argument in call.args)
    )


def test_replay_code_that_forwards_the_agents_call_is_marked():
    forwarding = {
        (f"{tm.__name__}.{path.removesuffix('.py').replace('/', '.')}", function.name)
        for path, tree in trees("replay")
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        and not function.decorator_list
        and forwards_a_call(function)
    }
    assert len(forwarding) > 3
    unmarked = [pair for pair in forwarding if import_module(pair[0]).__name__ not in origin._runners]
    assert unmarked == []


def as_ours(function, module="recorder.made_up"):
    """As if it were in a module of the package."""
    names = function.__globals__ | {"__name__": f"{tm.__name__}.{module}"}
    return FunctionType(function.__code__, names, closure=function.__closure__)


def verdicts():
    """Whether a system call by its caller is listed, and whether it is contained."""
    frame = sys._getframe(1)
    return origin.is_agents_doing(frame), not is_housekeeping(frame)


@pytest.mark.parametrize("names", [("wrapped", "function"), ("original", "work")])
@pytest.mark.parametrize("module", ["recorder.made_up", "replay.made_up"])
def test_a_hooks_own_work_is_told_from_its_callers_whatever_its_variables_are_called(names, module):
    def hook(first, second, args, kwargs):
        return verdicts(*args, **kwargs), first()

    code: CodeType = hook.__code__
    hook.__code__ = code.replace(co_varnames=(*names, *code.co_varnames[2:]))
    guard = guarded_hook(as_ours(hook, module))
    assert guard(verdicts, None, (), {}) == ((False, False), (True, True))
    called_by_us = as_ours(lambda: guard(verdicts, None, (), {}))
    assert called_by_us() == ((False, False), (False, False))


def test_pythons_own_function_as_a_tool_is_the_agents():
    Path("note").touch()
    run, _ = recorded(lambda: tm.tool(os.remove)("note"))
    assert [(call.tool, call.operation) for call in whole_session(run).system_calls] == [("remove", "remove")]


def test_an_agents_module_that_is_named_like_one_of_pythons_is_contained():
    names = {"__name__": "platform", "__file__": "/project/platform.py", "verdicts": verdicts}
    assert FunctionType((lambda: verdicts()).__code__, names)() == (True, True)

"""Send a function's calls through a wrapper by swapping its code, which every reference to it shares."""

import ast
import inspect
import operator
import sys
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

# One line, so that a debugger and a traceback see only the function's first.
_SOURCE = """
def outer({cells}):
    {kind} trampoline({parameters}):
        if 0: [{cells}]
        try: return {wait}"call".__call__({arguments})
        except: "tidy".__call__(); raise
    return trampoline
"""

# Each function's own code, and what stands in its place.
_swapped: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, weakref.ref[CodeType]]]
_swapped = weakref.WeakKeyDictionary()


class _Constant:
    """Where a function is pickled with its code, as by cloudpickle, `plain` goes in place of our work."""

    def __init__(self, work: Callable[..., Any], plain: Callable[..., Any]) -> None:
        self.__call__ = work
        self._plain = plain

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self._plain,), 0)


def own_code(function: FunctionType) -> CodeType:
    code, trampoline = _swapped.get(function, (None, None))
    return code if code and trampoline and function.__code__ is trampoline() else function.__code__


def is_diverted(function: FunctionType) -> bool:
    return own_code(function) is not function.__code__


def divert(function: FunctionType, wrap: Callable[[FunctionType], Callable[..., Any]]) -> None:
    """`wrap` is given a twin that has the function's own code. Its wrapper is given every parameter."""
    code = function.__code__
    twin = FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)
    twin.__qualname__, twin.__annotations__ = function.__qualname__, function.__annotations__
    constants = {"call": _Constant(wrap(twin), twin), "tidy": _Constant(partial(_tidy, code), tuple)}
    blank = _blank(code)
    trampoline = blank.replace(
        # With the function's own code, for whatever searches it for the globals that it uses.
        co_consts=(*(constants.get(const, const) for const in blank.co_consts), code),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_filename=code.co_filename,
        co_firstlineno=code.co_firstlineno,
    )
    _swapped[function] = code, weakref.ref(trampoline)
    function.__code__ = trampoline


def restore_all() -> None:
    for function in list(_swapped):
        function.__code__ = own_code(function)
        _swapped.pop(function, None)


@lru_cache(maxsize=256)
def _blank(code: CodeType) -> CodeType:
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    more = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    only = code.co_posonlyargcount
    parameters = [*positional[:only], *["/"] * bool(only), *positional[only:]]
    is_async = code.co_flags & inspect.CO_COROUTINE
    source = _SOURCE.format(
        cells=", ".join(code.co_freevars),
        kind="async def" if is_async else "def",
        wait="await " if is_async else "",
        parameters=", ".join([*parameters, *(rest or ["*"] * bool(keywords)), *keywords, *more]),
        arguments=", ".join([*positional, *rest, *(f"{name}={name}" for name in keywords), *more]),
    )
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    made: dict[str, Any] = {}
    exec(compile(tree, "<trampoline>", "exec"), made)
    blank: CodeType = made["outer"](*code.co_freevars).__code__
    return blank


def _tidy(code: CodeType) -> None:
    """Take the trampoline and the wrapper out of a traceback, which an agent may send to its model."""
    error = sys.exception()
    entry = error.__traceback__ if error else None
    while entry is not None and entry.tb_frame.f_code is not code:
        entry = entry.tb_next
    if error is not None and entry is not None:
        error.__traceback__ = entry

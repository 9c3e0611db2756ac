"""Tell what the agent does from what Python and this package do for themselves, by who is calling."""

import inspect
import opcode
import os
from enum import Enum, auto
from functools import lru_cache
from types import FrameType

_PACKAGE = __name__.partition(".")[0]
_STANDARD_LIBRARY = os.path.dirname(inspect.__file__) + os.sep
_LIBRARY_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")

# These load code, or find out about the machine and its settings.
_HOUSEKEEPING = (
    *("importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "importlib_metadata"),
    *("site", "sysconfig", "linecache", "traceback", "gettext", "mimetypes", "zoneinfo", "ssl", "certifi"),
    *("platform", "_osx_support", "distro", "uuid", "ctypes.util", "anthropic.lib.credentials"),
    *(f"multiprocessing.{name}" for name in ("forkserver", "resource_tracker", "util", "heap")),
)
# Each of shutil's is listed itself, in place of the many calls that it makes.
_UNLISTED_INSIDE = {
    "shutil": ("copyfile", "copymode", "copystat", "copytree", "move", "rmtree"),
    "tempfile": ("_get_default_tempdir",),
    "runpy": ("_get_code_from_file",),
}
# What these call was given to them by the agent, even if it is a library's function.
_RUNNERS = (f"{_PACKAGE}.recorder.core.spans", f"{_PACKAGE}.recorder.core.threads", "multiprocessing.process")
# Every httpx request passes through the first two, and every hooked call through the guard.
_CONDUITS = tuple(
    f"{_PACKAGE}.{name}"
    for name in ("recorder.transports.httpx_hook", "replay.player.transport", "recorder.core.faults")
)
# Our hooks and tool wrappers know the agent's callable by one of these names.
_HANDED_ON = frozenset({"wrapped", "function"})
_CALL_WITH_STARS = opcode.opmap["CALL_FUNCTION_EX"]


class _Code(Enum):
    AGENT = auto()
    STANDARD = auto()
    LIBRARY = auto()
    HOUSEKEEPING = auto()
    RECORDER = auto()
    DEBUGGER = auto()


def is_installed(path: str) -> bool:
    """Whether a file is part of Python, or of a package that was installed into it."""
    return path.startswith(_STANDARD_LIBRARY) or any(folder in path for folder in _LIBRARY_FOLDERS)


def is_agents_doing(frame: FrameType | None) -> bool:
    """The nearest frame that is not a library's decides."""
    through_library = is_handed_on = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        code = _code_of(module, str(frame.f_globals.get("__file__")))
        if code is _Code.AGENT:
            return True
        if code is _Code.HOUSEKEEPING:
            return False
        if code is _Code.LIBRARY:
            through_library = True
        elif code is _Code.STANDARD:
            if module in _UNLISTED_INSIDE and frame.f_code.co_name in _UNLISTED_INSIDE[module]:
                return False
        # The recorder's own work needs only the standard library.
        elif not (through_library and code is _Code.RECORDER):
            if not (_is_a_hook(frame) and (is_handed_on or through_library or _is_handing_on(frame))):
                return False
            is_handed_on = True
        frame = frame.f_back
    return True


def _is_a_hook(frame: FrameType) -> bool:
    return not _HANDED_ON.isdisjoint((*frame.f_code.co_varnames, *frame.f_code.co_freevars))


def _is_handing_on(hook: FrameType) -> bool:
    """Whether it is in `wrapped(*args, **kwargs)`, since a hook may also open a file of its own."""
    code = hook.f_code
    return bool(code.co_flags & inspect.CO_COROUTINE) or code.co_code[hook.f_lasti] == _CALL_WITH_STARS


@lru_cache(maxsize=4096)
def _code_of(module: str, file: str) -> _Code:
    if module in _RUNNERS:
        return _Code.AGENT
    if module in _CONDUITS:
        return _Code.STANDARD
    if _is_in(module, _PACKAGE):
        return _Code.RECORDER if _is_in(module, f"{_PACKAGE}.recorder") else _Code.DEBUGGER
    if not is_installed(file) and not module.startswith(("_frozen_importlib", "importlib._bootstrap")):
        return _Code.AGENT
    if any(_is_in(module, package) for package in _HOUSEKEEPING):
        return _Code.HOUSEKEEPING
    # wrapt stands between our hooks and their callers, where it has no compiled part.
    is_library = any(folder in file for folder in _LIBRARY_FOLDERS) and not _is_in(module, "wrapt")
    return _Code.LIBRARY if is_library else _Code.STANDARD


def _is_in(module: str, package: str) -> bool:
    return module == package or module.startswith(f"{package}.")

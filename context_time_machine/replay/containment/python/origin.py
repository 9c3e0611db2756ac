"""Tell the agent's effects from housekeeping, by who is calling. What is not known is the agent's."""

import sys
from collections.abc import Iterator
from types import FrameType

_PACKAGE = __name__.partition(".")[0]
# The tools that a test or a program is run under.
_TOOLS = ("_pytest", "xdist", "execnet", "coverage", "hypothesis", "debugpy", "pydevd", "_pydevd_bundle")
_TOOLS_FOR_AGENTS = ("_pytest._py", "_pytest.pytester")
# These keep logs and compiled code, or find out about the machine.
_HOUSEKEEPING = (
    *("logging", "importlib._bootstrap_external", "_frozen_importlib_external"),
    *("platform", "_osx_support", "uuid", "ctypes.util", "distro", "pdb"),
)
_CREDENTIALS = ("botocore.credentials", "botocore.tokens", "google.auth", "anthropic.lib.credentials")
# What these call was given to them by the agent, even if it is one of Python's functions.
_RUNNERS = tuple(
    f"{_PACKAGE}.recorder.{name}"
    for name in ("core.spans", "core.threads", "core.greenlets", "processes.pools")
)
# Our hooks know the agent's callable by one of these names.
_HANDED_ON = frozenset({"wrapped", "function"})


def _is_in(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def _modules(frame: FrameType | None) -> Iterator[tuple[str, FrameType]]:
    while frame is not None:
        yield str(frame.f_globals.get("__name__")), frame
        frame = frame.f_back


def is_housekeeping(frame: FrameType | None, *, on_the_network: bool = False) -> bool:
    """The nearest frame that is neither Python's own nor a hook decides."""
    for module, each in _modules(frame):
        if _is_in(module, ("multiprocessing",) if on_the_network else _HOUSEKEEPING):
            return not on_the_network or each.f_code.co_name in ("connect_to_new_process", "SocketClient")
        if module == "tempfile" and each.f_code.co_name == "_get_default_tempdir":
            return True
        if module in _RUNNERS:
            return False
        if _is_in(module, (_PACKAGE,)):
            # Every request that httpx sends for the agent passes through our transports.
            if not on_the_network and _HANDED_ON.isdisjoint(
                each.f_code.co_varnames + each.f_code.co_freevars
            ):
                return True
        elif module.partition(".")[0] not in (*sys.stdlib_module_names, "wrapt") or _is_local(each):
            return _is_in(module, _TOOLS) and not _is_in(module, _TOOLS_FOR_AGENTS)
    return False


def _is_local(frame: FrameType) -> bool:
    """An agent's module may have the name of one of Python's, such as `code`."""
    file = frame.f_code.co_filename
    return not file.startswith(("<frozen", sys.base_prefix, sys.prefix)) and "wrapt" not in file


def is_fetching_credentials(frame: FrameType | None) -> bool:
    return any(_is_in(module, _CREDENTIALS) for module, _ in _modules(frame))


def is_starting_a_tool_server(frame: FrameType | None) -> bool:
    return any(_is_in(module, ("mcp.client.stdio",)) for module, _ in _modules(frame))

"""Tell the agent's effects from housekeeping, by who is calling. What is not known is the agent's."""

from types import FrameType

from context_time_machine.recorder.core.origin import Owner, callers, is_called_from, is_in

# The tools that a test or a program is run under.
_TOOLS = ("_pytest", "xdist", "execnet", "coverage", "hypothesis", "debugpy", "pydevd", "_pydevd_bundle")
_TOOLS_FOR_AGENTS = ("_pytest._py", "_pytest.pytester")
# These keep logs and compiled code, or find out about the machine.
_HOUSEKEEPING = (
    *("logging", "importlib._bootstrap_external", "_frozen_importlib_external"),
    *("platform", "_osx_support", "uuid", "ctypes.util", "distro", "pdb"),
)
_CREDENTIALS = ("botocore.credentials", "botocore.tokens", "google.auth", "anthropic.lib.credentials")


def is_housekeeping(frame: FrameType | None, *, in_a_hook: bool = False) -> bool:
    """For a file or a process. The nearest frame that is not Python's own decides."""
    for owner, module, caller in callers(frame, in_a_hook=in_a_hook):
        if owner is Owner.THIS_PACKAGE or (owner is not Owner.AGENT and is_in(module, *_HOUSEKEEPING)):
            return True
        if owner is not Owner.STANDARD_LIBRARY:
            return _is_a_tool(module)
        if (module, caller.f_code.co_name) == ("tempfile", "_get_default_tempdir"):
            return True
    return False


def is_network_housekeeping(frame: FrameType | None) -> bool:
    """Our own frames are no excuse here, since each of the agent's requests passes through them."""
    for owner, module, caller in callers(frame):
        if owner in (Owner.AGENT, Owner.LIBRARY):
            return _is_a_tool(module)
        if is_in(module, "multiprocessing"):
            return caller.f_code.co_name in ("connect_to_new_process", "SocketClient")
    return False


def _is_a_tool(module: str) -> bool:
    return is_in(module, *_TOOLS) and not is_in(module, *_TOOLS_FOR_AGENTS)


def is_fetching_credentials() -> bool:
    return is_called_from(*_CREDENTIALS)


def is_starting_a_tool_server() -> bool:
    return is_called_from("mcp.client.stdio")

"""MCP clients. The handshake and the listings are recorded too, so that a rerun needs no server."""

from context_time_machine.recorder.core.scope import get_scope
from context_time_machine.recorder.frameworks.rewiring import Invocation, rewired

_FRAMEWORK = "mcp"
_MODULE = "mcp.client.session"
# These describe the client and the trace, and change with its version or with every run.
_INCIDENTAL = ("_meta", "clientInfo", "capabilities", "protocolVersion")


def _tool(invocation: Invocation) -> Invocation:
    arguments = invocation.args[1] if len(invocation.args) > 1 else invocation.kwargs.get("arguments")
    return invocation.as_tool(_FRAMEWORK, invocation.argument(0, "name"), arguments or {})


def _message(invocation: Invocation) -> Invocation:
    message = invocation.argument(0, "data")
    method, params = message["method"], message.get("params") or {}
    if method != "tools/call":
        arguments = {name: value for name, value in params.items() if name not in _INCIDENTAL}
        return invocation.as_tool(_FRAMEWORK, method, arguments, is_protocol=True)
    # A client may build the request itself, and not go through `call_tool`.
    enclosing = get_scope().tool
    if enclosing is not None and _FRAMEWORK in enclosing.frameworks:
        return invocation
    return invocation.as_tool(_FRAMEWORK, params["name"], params.get("arguments") or {})


def _discovery(invocation: Invocation) -> Invocation:
    return invocation.as_tool(_FRAMEWORK, "server/discover", {}, is_protocol=True)


PATCH_POINTS = (
    rewired(_MODULE, "ClientSession.call_tool", _tool, "its tools"),
    # Without these a rerun asks the server itself, or refuses its host.
    rewired(_MODULE, "ClientSession._request_raw", _message),
    rewired(_MODULE, "ClientSession._notify_raw", _message),
    rewired(_MODULE, "ClientSession.send_discover", _discovery),
)

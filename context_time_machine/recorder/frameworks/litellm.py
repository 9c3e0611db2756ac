"""litellm sends most calls through httpx, but some from native code, which no hook can see."""

from typing import Any

from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.http.sending import meet_unrecordable

_LOCAL_ROUTES = ("TOKEN_COUNTER", "TOKENIZER")


def _decision_hook(wrapped: Hook, instance: Any, args: Any, kwargs: Any) -> Any:
    decision = wrapped(*args, **kwargs)
    route = getattr(getattr(args[0] if args else None, "route", None), "name", None)
    if getattr(decision, "name", None) != "PYTHON" and route not in _LOCAL_ROUTES:
        meet_unrecordable("calls that litellm sends from native code", "use litellm.completion")
    return decision


PATCH_POINTS = (
    PatchPoint(
        "litellm.rust_bridge.runtime",
        "",
        "decision",
        lambda _: _decision_hook,
        "its native calls",
        is_recent=True,
    ),
)

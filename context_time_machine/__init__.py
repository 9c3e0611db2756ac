"""Record an LLM agent, travel to any step, and see exactly what the model saw.

The names in `__all__` are the public API. Each loads on first use, so importing costs nearly nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from context_time_machine._version import __version__

if TYPE_CHECKING:
    from context_time_machine.analysis.diff import diff
    from context_time_machine.analysis.session import Session, load
    from context_time_machine.errors import TimeMachineError
    from context_time_machine.recorder.blocks import agent, record
    from context_time_machine.recorder.tools import tool
    from context_time_machine.records.store import delete, sessions

__all__ = [
    "Session",
    "TimeMachineError",
    "__version__",
    "agent",
    "delete",
    "diff",
    "load",
    "record",
    "sessions",
    "tool",
]

_MODULES = {
    "Session": "analysis.session",
    "TimeMachineError": "errors",
    "agent": "recorder.blocks",
    "delete": "records.store",
    "diff": "analysis.diff",
    "load": "analysis.session",
    "record": "recorder.blocks",
    "sessions": "records.store",
    "tool": "recorder.tools",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__

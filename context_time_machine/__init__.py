"""Record an LLM agent, travel to any step, and see exactly what the model saw.

The names in `__all__` are the public API. Each loads on first use, so importing costs nearly nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from context_time_machine._version import __version__

if TYPE_CHECKING:
    from context_time_machine.analysis.diff import diff
    from context_time_machine.analysis.divergence.finder import DivergenceFinder
    from context_time_machine.analysis.embeddings.service import EmbeddingService
    from context_time_machine.analysis.facts.tracker import FactTracker
    from context_time_machine.analysis.files.listing import files
    from context_time_machine.analysis.fleet.api import fact_all, profile_all
    from context_time_machine.analysis.loader import SessionLoader, load
    from context_time_machine.analysis.profile.analyzer import TokenAnalyzer
    from context_time_machine.analysis.reconstructor import ContextReconstructor
    from context_time_machine.analysis.session import Session
    from context_time_machine.errors import RerunMismatch, TimeMachineError
    from context_time_machine.recorder.attach.listener import standby
    from context_time_machine.recorder.blocks import agent, record
    from context_time_machine.recorder.outcomes import outcome
    from context_time_machine.recorder.tools import now, tool
    from context_time_machine.records.clearing import clear
    from context_time_machine.records.codecs import register_codec
    from context_time_machine.records.store import delete, sessions
    from context_time_machine.replay.checkout import checkout
    from context_time_machine.replay.experiments.blame import blame
    from context_time_machine.replay.experiments.comparison import compare
    from context_time_machine.replay.experiments.why import why
    from context_time_machine.replay.export.report import export
    from context_time_machine.replay.fork import fork
    from context_time_machine.replay.rerun import rerun
    from context_time_machine.web.server import serve

__all__ = [
    "ContextReconstructor",
    "DivergenceFinder",
    "EmbeddingService",
    "FactTracker",
    "RerunMismatch",
    "Session",
    "SessionLoader",
    "TimeMachineError",
    "TokenAnalyzer",
    "__version__",
    "agent",
    "blame",
    "checkout",
    "clear",
    "compare",
    "delete",
    "diff",
    "export",
    "fact_all",
    "files",
    "fork",
    "load",
    "now",
    "outcome",
    "profile_all",
    "record",
    "register_codec",
    "rerun",
    "serve",
    "sessions",
    "standby",
    "tool",
    "why",
]

_MODULES = {
    "ContextReconstructor": "analysis.reconstructor",
    "DivergenceFinder": "analysis.divergence.finder",
    "EmbeddingService": "analysis.embeddings.service",
    "FactTracker": "analysis.facts.tracker",
    "RerunMismatch": "errors",
    "Session": "analysis.session",
    "SessionLoader": "analysis.loader",
    "TimeMachineError": "errors",
    "TokenAnalyzer": "analysis.profile.analyzer",
    "agent": "recorder.blocks",
    "blame": "replay.experiments.blame",
    "checkout": "replay.checkout",
    "clear": "records.clearing",
    "compare": "replay.experiments.comparison",
    "delete": "records.store",
    "diff": "analysis.diff",
    "export": "replay.export.report",
    "fact_all": "analysis.fleet.api",
    "files": "analysis.files.listing",
    "fork": "replay.fork",
    "load": "analysis.loader",
    "now": "recorder.tools",
    "outcome": "recorder.outcomes",
    "profile_all": "analysis.fleet.api",
    "record": "recorder.blocks",
    "register_codec": "records.codecs",
    "rerun": "replay.rerun",
    "serve": "web.server",
    "sessions": "records.store",
    "standby": "recorder.attach.listener",
    "tool": "recorder.tools",
    "why": "replay.experiments.why",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__

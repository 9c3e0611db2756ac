"""Record an LLM agent, travel to any step, and see exactly what the model saw.

The names in `__all__` are the public API. Each loads on first use, so importing costs nearly nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from context_time_machine._version import __version__

if TYPE_CHECKING:
    from context_time_machine.analysis.changes.diff import diff
    from context_time_machine.analysis.changes.files import files
    from context_time_machine.analysis.divergence.finder import DivergenceFinder
    from context_time_machine.analysis.facts.tracker import FactTracker
    from context_time_machine.analysis.local_models.embeddings import EmbeddingService
    from context_time_machine.analysis.profile.analyzer import TokenAnalyzer
    from context_time_machine.analysis.session.loader import SessionLoader, load
    from context_time_machine.analysis.session.reconstructor import ContextReconstructor
    from context_time_machine.analysis.session.session import Session
    from context_time_machine.api import blame, compare, diagnose, fork, rerun, why
    from context_time_machine.common.errors import RerunMismatch, TimeMachineError
    from context_time_machine.operations.checkout import checkout
    from context_time_machine.operations.fleet import diagnose_all, fact_all, profile_all
    from context_time_machine.recorder.attach.listener import standby
    from context_time_machine.recorder.blocks import agent, record
    from context_time_machine.recorder.outcomes import outcome
    from context_time_machine.recorder.tools.decorator import now, tool
    from context_time_machine.records.store.catalog import sessions
    from context_time_machine.records.store.deleting import clear, delete
    from context_time_machine.records.values.codecs import register_codec
    from context_time_machine.reports.export.report import export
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
    "diagnose",
    "diagnose_all",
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
    "ContextReconstructor": "analysis.session.reconstructor",
    "DivergenceFinder": "analysis.divergence.finder",
    "EmbeddingService": "analysis.local_models.embeddings",
    "FactTracker": "analysis.facts.tracker",
    "RerunMismatch": "common.errors",
    "Session": "analysis.session.session",
    "SessionLoader": "analysis.session.loader",
    "TimeMachineError": "common.errors",
    "TokenAnalyzer": "analysis.profile.analyzer",
    "agent": "recorder.blocks",
    "blame": "api",
    "checkout": "operations.checkout",
    "clear": "records.store.deleting",
    "compare": "api",
    "delete": "records.store.deleting",
    "diagnose": "api",
    "diagnose_all": "operations.fleet",
    "diff": "analysis.changes.diff",
    "export": "reports.export.report",
    "fact_all": "operations.fleet",
    "files": "analysis.changes.files",
    "fork": "api",
    "load": "analysis.session.loader",
    "now": "recorder.tools.decorator",
    "outcome": "recorder.outcomes",
    "profile_all": "operations.fleet",
    "record": "recorder.blocks",
    "register_codec": "records.values.codecs",
    "rerun": "api",
    "serve": "web.server",
    "sessions": "records.store.catalog",
    "standby": "recorder.attach.listener",
    "tool": "recorder.tools.decorator",
    "why": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__

"""Record an LLM agent, travel to any step, and see exactly what the model saw.

The names in `__all__` are the public API. Each loads on first use, so importing costs nearly nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from context_time_machine._version import __version__

if TYPE_CHECKING:
    from context_time_machine.analysis.actions.calls import ToolAction
    from context_time_machine.analysis.changes.diff import diff
    from context_time_machine.analysis.changes.files import files
    from context_time_machine.analysis.divergence.finder import DivergenceFinder
    from context_time_machine.analysis.facts.tracker import FactTracker
    from context_time_machine.analysis.local_models.embeddings import EmbeddingService
    from context_time_machine.analysis.profile.analyzer import TokenAnalyzer
    from context_time_machine.analysis.session.loader import SessionLoader, load
    from context_time_machine.analysis.session.reconstructor import ContextReconstructor
    from context_time_machine.analysis.session.session import Session
    from context_time_machine.analysis.suspects.findings import Evidence, Finding, Repair
    from context_time_machine.analysis.suspects.run_view import RunView, StepView
    from context_time_machine.api import blame, compare, diagnose, fork, rerun, why
    from context_time_machine.common.errors import RerunMismatch, TimeMachineError
    from context_time_machine.history.edits import DropMessage, InsertMessage, ReplaceText, RestoreMessage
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
    "DropMessage",
    "EmbeddingService",
    "Evidence",
    "FactTracker",
    "Finding",
    "InsertMessage",
    "Repair",
    "ReplaceText",
    "RerunMismatch",
    "RestoreMessage",
    "RunView",
    "Session",
    "SessionLoader",
    "StepView",
    "TimeMachineError",
    "TokenAnalyzer",
    "ToolAction",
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
    "DropMessage": "history.edits",
    "EmbeddingService": "analysis.local_models.embeddings",
    "Evidence": "analysis.suspects.findings",
    "FactTracker": "analysis.facts.tracker",
    "Finding": "analysis.suspects.findings",
    "InsertMessage": "history.edits",
    "Repair": "analysis.suspects.findings",
    "ReplaceText": "history.edits",
    "RerunMismatch": "common.errors",
    "RestoreMessage": "history.edits",
    "RunView": "analysis.suspects.run_view",
    "Session": "analysis.session.session",
    "SessionLoader": "analysis.session.loader",
    "StepView": "analysis.suspects.run_view",
    "TimeMachineError": "common.errors",
    "TokenAnalyzer": "analysis.profile.analyzer",
    "ToolAction": "analysis.actions.calls",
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

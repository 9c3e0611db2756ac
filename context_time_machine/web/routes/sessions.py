"""Import, list, export and delete sessions."""

from dataclasses import dataclass, field
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import Response, StreamingResponse

from context_time_machine.analysis.profile.analyzer import TokenAnalyzer
from context_time_machine.analysis.session.loader import SessionLoader
from context_time_machine.records.format.metadata import Status
from context_time_machine.records.format.outcome import checked_parts
from context_time_machine.records.store.catalog import find_stored
from context_time_machine.records.store.given_outcome import change_outcome
from context_time_machine.reports.export.report import render
from context_time_machine.reports.sessions import SessionList, list_sessions
from context_time_machine.web import bodies
from context_time_machine.web.dependencies import RequestedPage, SessionId, Sessions
from context_time_machine.web.responses import PlainRoute
from context_time_machine.web.uploads import REQUEST_BODY, Uploads

router = APIRouter(prefix="/api", route_class=PlainRoute)


@dataclass(frozen=True)
class ExportQuery:
    # A misspelt `redact` must not give a report with nothing masked.
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    format: Literal["html", "markdown", "json"] = "html"
    facts: list[str] = field(default_factory=list)
    step: int | None = None
    redact: list[str] = field(default_factory=list)
    files: bool = False


@dataclass(frozen=True)
class OutcomeQuery:
    # A misspelt field must not clear the outcome.
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    passed: bool | None = None
    score: float | None = None
    label: str | None = None


@router.post("/sessions", openapi_extra=REQUEST_BODY)
def import_sessions(
    uploads: Uploads,
    session_cache: Sessions,
    format: str | None = None,
    turns: Literal["deltas", "snapshots"] | None = None,
    model: str | None = None,
    name: str | None = None,
) -> list[bodies.LoadedRun]:
    """Store every run in some files."""
    stored = SessionLoader().store(
        *uploads, format=format, turns=turns, model=model, name=name, dir=session_cache.root
    )
    return bodies.loaded_runs(stored)


@router.post("/session/load", openapi_extra=REQUEST_BODY)
def load_session(
    uploads: Uploads,
    session_cache: Sessions,
    format: str | None = None,
    turns: Literal["deltas", "snapshots"] | None = None,
    model: str | None = None,
    name: str | None = None,
) -> bodies.Loaded:
    """Store every run in some files, and profile the first."""
    runs = import_sessions(uploads, session_cache, format, turns, model, name)
    session = session_cache.newest(runs[0].session_id).session
    return bodies.loaded(runs, session, TokenAnalyzer().analyze_session(session))


@router.get("/sessions")
def sessions(
    session_cache: Sessions,
    page: RequestedPage,
    search: str = "",
    status: Literal[Status, "unreadable"] | None = None,
    outcome: str | None = None,
) -> SessionList:
    """Newest first, with forks and child records after their parents."""
    return list_sessions(session_cache.root, search, status, page, outcome)


@router.put("/session/{id}/outcome")
def set_outcome(id: str, given: OutcomeQuery, session_cache: Sessions) -> bodies.Judged:
    """It replaces the whole outcome, so an empty object clears it."""
    folder = find_stored(id, session_cache.root, to_change=True)
    parts = checked_parts(given.passed, given.score, given.label)
    return bodies.Judged(folder.name, change_outcome(folder, parts, clear=True))


@router.delete("/session/{id}")
def delete_session(id: str, session_cache: Sessions) -> bodies.Deleted:
    """Its child records go with it."""
    deleted, left, notes = session_cache.delete(id)
    message = ". ".join([f"Session {deleted[0]} deleted", *notes])
    return bodies.Deleted(message, deleted, list(map(str, left)))


@router.post("/session/{id}/export", response_class=Response)
def export_session(id: SessionId, query: ExportQuery, session_cache: Sessions) -> Response:
    """The file that `timemachine export` would write."""
    pieces = render(
        session_cache.newest(id).session, query.format, query.facts, query.step, query.redact, query.files
    )
    return StreamingResponse(
        pieces, media_type="application/octet-stream", headers={"content-disposition": "attachment"}
    )

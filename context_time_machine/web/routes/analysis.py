"""Whole results, for programs."""

from fastapi import APIRouter
from fastapi.responses import Response

from context_time_machine.analysis.changes.files import files as changed_files
from context_time_machine.analysis.divergence.results import DivergenceResult
from context_time_machine.analysis.profile.analyzer import TokenAnalyzer
from context_time_machine.analysis.session.reconstructor import ContextReconstructor
from context_time_machine.web import bodies
from context_time_machine.web.dependencies import Newest, RequestedPage, Sessions
from context_time_machine.web.responses import PlainRoute, long_json_response

router = APIRouter(prefix="/api", route_class=PlainRoute)


@router.get("/session/{id}/profile", response_model=bodies.Profile)
def profile(opened: Newest) -> Response:
    return long_json_response(bodies.profile(TokenAnalyzer().analyze_session(opened.session)))


@router.get("/session/{id}/turn/{n}")
def turn(n: int, opened: Newest, page: RequestedPage) -> bodies.TurnContext:
    """`offset` and `count` choose among the messages."""
    return bodies.turn_context(ContextReconstructor().reconstruct(opened.session, n), page)


@router.get("/session/{id}/files")
def files(opened: Newest, page: RequestedPage, step: int | None = None, diff: bool = False) -> bodies.Files:
    """What each step changed in the workspace. `offset` and `count` choose among the changes."""
    changes = changed_files(opened.session, step=step)
    return bodies.Files(
        [change.to_dict(diff=diff) for change in page.of(changes)], len(changes), changes.notes
    )


@router.post("/session/{id}/fact")
def fact(query: bodies.FactQuery, opened: Newest, session_cache: Sessions) -> bodies.Fact:
    return bodies.fact(
        session_cache.track(opened.session, query.fact_text, regex=query.regex, agent=query.agent)
    )


@router.post("/divergence")
def divergence(query: bodies.DivergenceQuery, session_cache: Sessions) -> DivergenceResult:
    a, b = (session_cache.newest(id).session for id in (query.session_a_id, query.session_b_id))
    return session_cache.compared(a, b).result

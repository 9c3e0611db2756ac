"""Whole results, for programs."""

from fastapi import APIRouter
from fastapi.responses import Response

from context_time_machine.analysis.divergence.results import DivergenceResult
from context_time_machine.analysis.files import listing
from context_time_machine.analysis.profile.analyzer import TokenAnalyzer
from context_time_machine.analysis.session.reconstructor import ContextReconstructor
from context_time_machine.web import bodies
from context_time_machine.web.dependencies import Newest, ThePage, TheShelf
from context_time_machine.web.responses import PlainRoute, long_json_response

router = APIRouter(prefix="/api", route_class=PlainRoute)


@router.get("/session/{id}/profile", response_model=bodies.Profile)
def profile(reading: Newest) -> Response:
    return long_json_response(bodies.profile(TokenAnalyzer().analyze_session(reading.session)))


@router.get("/session/{id}/turn/{n}")
def turn(n: int, reading: Newest, page: ThePage) -> bodies.TurnContext:
    """`offset` and `count` choose among the messages."""
    return bodies.turn_context(ContextReconstructor().reconstruct(reading.session, n), page)


@router.get("/session/{id}/files")
def files(reading: Newest, page: ThePage, step: int | None = None, diff: bool = False) -> bodies.Files:
    """What each step changed in the workspace. `offset` and `count` choose among the changes."""
    changes = listing.files(reading.session, step=step)
    return bodies.Files([each.to_dict(diff=diff) for each in page.of(changes)], len(changes), changes.notes)


@router.post("/session/{id}/fact")
def fact(query: bodies.FactQuery, reading: Newest, session_cache: TheShelf) -> bodies.Fact:
    return bodies.fact(
        session_cache.track(reading.session, query.fact_text, regex=query.regex, agent=query.agent)
    )


@router.post("/divergence")
def divergence(query: bodies.DivergenceQuery, session_cache: TheShelf) -> DivergenceResult:
    a, b = (session_cache.newest(each).session for each in (query.session_a_id, query.session_b_id))
    return session_cache.pairing(a, b).result

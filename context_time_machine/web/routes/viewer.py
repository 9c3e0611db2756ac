"""The viewer's panels. These routes change with it, and are no part of the public API."""

from fastapi import APIRouter

from context_time_machine.reports.context import ContextPanel, ContextRow, Outline
from context_time_machine.reports.context_items import LONGEST_TEXT
from context_time_machine.reports.divergence import DivergencePanel, SidePage
from context_time_machine.reports.facts import FactPanel, fact_panel
from context_time_machine.reports.files import DiffPage, FilesPanel, diff_page, files_panel
from context_time_machine.reports.fork import LostPage, lost_before
from context_time_machine.reports.steps import RawExchange, raw_exchange
from context_time_machine.reports.timeline import Overview, StepRow, step_rows
from context_time_machine.web.bodies import FactQuery
from context_time_machine.web.dependencies import Shown, ThePage, TheShelf
from context_time_machine.web.responses import PlainRoute

router = APIRouter(prefix="/api/viewer", route_class=PlainRoute, tags=["viewer"])


@router.get("/{id}/overview")
def overview(reading: Shown) -> Overview:
    return reading.overview()


@router.get("/{id}/steps")
def steps(reading: Shown, page: ThePage) -> list[StepRow]:
    return step_rows(reading.session, page.of(reading.session.turns))


@router.get("/{id}/context/{n}")
def context(n: int, reading: Shown, message: int | None = None) -> ContextPanel:
    return Outline(reading.survey(), n).panel(message)


@router.get("/{id}/context/{n}/rows")
def context_rows(n: int, reading: Shown, page: ThePage, whole: bool = False) -> list[ContextRow]:
    return Outline(reading.survey(), n).rows(page, None if whole else LONGEST_TEXT)


@router.get("/{id}/context/{n}/raw")
def raw_request(n: int, reading: Shown) -> RawExchange:
    return raw_exchange(reading.session.turn(n))


@router.get("/{id}/files/{n}")
def step_files(n: int, reading: Shown, page: ThePage) -> FilesPanel:
    return files_panel(reading.session, n, page)


@router.get("/{id}/files/{n}/{place}")
def file_diff(n: int, place: int, reading: Shown, page: ThePage) -> DiffPage:
    return diff_page(reading.session, n, place, page)


@router.get("/{id}/lost/{n}")
def lost_messages(n: int, reading: Shown, page: ThePage, search: str = "") -> LostPage:
    return lost_before(reading.survey(), n, search, page)


@router.post("/{id}/fact")
def fact_life(query: FactQuery, reading: Shown, session_cache: TheShelf) -> FactPanel:
    result = session_cache.track(reading.session, query.fact_text, regex=query.regex, agent=query.agent)
    return fact_panel(result, reading.session)


@router.get("/{a}/versus/{b}")
def versus(a: str, b: str, session_cache: TheShelf) -> DivergencePanel:
    return session_cache.pairing(session_cache.shown(a).session, session_cache.shown(b).session).panel()


@router.get("/{a}/versus/{b}/{n}")
def side_by_side(
    a: str, b: str, n: int, session_cache: TheShelf, page: ThePage, unfolded: bool = False
) -> SidePage:
    return session_cache.pairing(session_cache.shown(a).session, session_cache.shown(b).session).sides(
        n, page, unfolded=unfolded
    )

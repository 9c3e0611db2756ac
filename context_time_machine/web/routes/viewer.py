"""The viewer's panels. These routes change with it, and are no part of the public API."""

from fastapi import APIRouter

from context_time_machine.reports.context import ContextPanel, ContextRow, Outline
from context_time_machine.reports.context_items import LONGEST_TEXT
from context_time_machine.reports.divergence import DivergencePanel, SidePage
from context_time_machine.reports.facts import FactPanel, fact_panel
from context_time_machine.reports.files import DiffPage, FilesPanel, diff_page, files_panel
from context_time_machine.reports.forks.draft import LostPage, lost_before
from context_time_machine.reports.steps import RawExchange, raw_exchange
from context_time_machine.reports.timeline import Overview, StepRow, step_rows
from context_time_machine.web.bodies import FactQuery
from context_time_machine.web.dependencies import RequestedPage, Sessions, Shown
from context_time_machine.web.responses import PlainRoute

router = APIRouter(prefix="/api/viewer", route_class=PlainRoute, tags=["viewer"])


@router.get("/{id}/overview")
def overview(opened: Shown) -> Overview:
    return opened.overview()


@router.get("/{id}/steps")
def steps(opened: Shown, page: RequestedPage) -> list[StepRow]:
    return step_rows(opened.session, page.of(opened.session.turns))


@router.get("/{id}/context/{n}")
def context(n: int, opened: Shown, message: int | None = None) -> ContextPanel:
    return Outline(opened.scan(), n).panel(message)


@router.get("/{id}/context/{n}/rows")
def context_rows(n: int, opened: Shown, page: RequestedPage, whole: bool = False) -> list[ContextRow]:
    return Outline(opened.scan(), n).rows(page, None if whole else LONGEST_TEXT)


@router.get("/{id}/context/{n}/raw")
def raw_request(n: int, opened: Shown) -> RawExchange:
    return raw_exchange(opened.session.turn(n))


@router.get("/{id}/files/{n}")
def step_files(n: int, opened: Shown, page: RequestedPage) -> FilesPanel:
    return files_panel(opened.session, n, page)


@router.get("/{id}/files/{n}/{place}")
def file_diff(n: int, place: int, opened: Shown, page: RequestedPage) -> DiffPage:
    return diff_page(opened.session, n, place, page)


@router.get("/{id}/lost/{n}")
def lost_messages(n: int, opened: Shown, page: RequestedPage, search: str = "") -> LostPage:
    return lost_before(opened.scan(), n, search, page)


@router.post("/{id}/fact")
def fact_life(query: FactQuery, opened: Shown, session_cache: Sessions) -> FactPanel:
    result = session_cache.track(opened.session, query.fact_text, regex=query.regex, agent=query.agent)
    return fact_panel(result, opened.session)


@router.get("/{a}/versus/{b}")
def versus(a: str, b: str, session_cache: Sessions) -> DivergencePanel:
    return session_cache.compared(session_cache.shown(a).session, session_cache.shown(b).session).panel()


@router.get("/{a}/versus/{b}/{n}")
def side_by_side(
    a: str, b: str, n: int, session_cache: Sessions, page: RequestedPage, unfolded: bool = False
) -> SidePage:
    compared = session_cache.compared(session_cache.shown(a).session, session_cache.shown(b).session)
    return compared.sides(n, page, unfolded=unfolded)

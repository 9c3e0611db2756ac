"""Forks, which spend money and run code."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Request

from context_time_machine.operations.fork_jobs import ForkJobs, JobStatus
from context_time_machine.operations.fork_request import ForkOrder
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.draft_lines import DraftLine
from context_time_machine.reports.panels.fork import DraftPanel, check_order, draft_panel, lines_of
from context_time_machine.web.dependencies import SessionId, ThePage, TheShelf
from context_time_machine.web.responses import PlainRoute

router = APIRouter(prefix="/api", route_class=PlainRoute)


@dataclass(frozen=True)
class MessageText:
    text: str


async def _jobs(request: Request) -> ForkJobs:
    jobs: ForkJobs = request.app.state.jobs
    return jobs


Jobs = Annotated[ForkJobs, Depends(_jobs)]


@router.post("/session/{id}/fork", status_code=202)
def start_fork(id: SessionId, order: ForkOrder, session_cache: TheShelf, jobs: Jobs) -> JobStatus:
    draft = _edited(id, order, session_cache)
    check_order(draft, order, session_cache.root)
    return jobs.start(draft.session.path, order, session_cache.root).status()


@router.get("/forks")
def running_forks(jobs: Jobs) -> list[JobStatus]:
    return jobs.running()


@router.get("/fork/{job_id}")
def fork_status(job_id: str, jobs: Jobs) -> JobStatus:
    return jobs.find(job_id).status()


@router.post("/fork/{job_id}/stop")
def stop_fork(job_id: str, jobs: Jobs) -> JobStatus:
    jobs.find(job_id).stop()
    return jobs.find(job_id).status()


@router.post("/viewer/{id}/draft", tags=["viewer"])
def draft(id: SessionId, order: ForkOrder, session_cache: TheShelf) -> DraftPanel:
    return draft_panel(_edited(id, order, session_cache), order, session_cache.root)


@router.post("/viewer/{id}/draft/lines", tags=["viewer"])
def draft_lines(id: SessionId, order: ForkOrder, session_cache: TheShelf, page: ThePage) -> list[DraftLine]:
    return lines_of(_edited(id, order, session_cache), page)


@router.post("/viewer/{id}/draft/text/{position}", tags=["viewer"])
def draft_text(id: SessionId, position: int, order: ForkOrder, session_cache: TheShelf) -> MessageText:
    return MessageText(_edited(id, order, session_cache).editor.text_at(position))


def _edited(id: str, order: ForkOrder, session_cache: TheShelf) -> Draft:
    return order.applied_to(session_cache.newest(id).draft_at(order.step))

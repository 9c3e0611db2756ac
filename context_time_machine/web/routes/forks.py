"""Forks, which spend money and run code."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, Request
from pydantic import ConfigDict, with_config

from context_time_machine.common.errors import BadInput
from context_time_machine.history.edits import parse_edit
from context_time_machine.operations import fork
from context_time_machine.operations.fork import ForkRequest
from context_time_machine.operations.jobs import Jobs, OperationJob, State
from context_time_machine.records.format.layout import records_folder
from context_time_machine.replay.fork.draft import DraftLine
from context_time_machine.replay.fork.result import ForkResult
from context_time_machine.reports.forks.draft import DraftPanel, draft_panel, lines_of
from context_time_machine.web.dependencies import RequestedPage, SessionId, Sessions
from context_time_machine.web.responses import PlainRoute

router = APIRouter(prefix="/api", route_class=PlainRoute)

T = TypeVar("T", bound=type)


def _exact_body(title: str) -> Callable[[T], T]:
    """`title` is its name in the schema, from which clients are generated."""

    def decorate(body: T) -> T:
        body.__name__ = body.__qualname__ = title
        # A misspelt field that was passed over would start, and pay for, another fork than the one meant.
        return with_config(ConfigDict(extra="forbid"))(body)

    return decorate


@_exact_body("OrderedEdit")
@dataclass(frozen=True)
class EditBody:
    """For `set`, `path` is a JSON path into the request and `text` is the value as JSON."""

    kind: Literal["system", "model", "set", "edit", "drop", "insert", "restore", "tool_result"]
    position: int | None = None
    text: str | None = None
    role: str | None = None
    step: int | None = None
    call_id: str | None = None
    path: str | None = None


# The part of a `ForkRequest` that a client may give: no command, file or key of its choosing.
@_exact_body("ForkOrder")
@dataclass(frozen=True)
class ForkBody:
    """The fields mean what the flags of `timemachine fork` do."""

    step: int
    edits: list[EditBody] = field(default_factory=list)
    direct: bool = False
    provider: str | None = None
    base_url: str | None = None
    max_steps: int = ForkRequest.max_steps
    name: str | None = None
    allow_masks: bool = False
    trust: bool = False


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    job_id: str
    parent: str
    step: int
    state: State
    # The new record, from when it is begun. One in which nothing ran for real is not kept.
    session_id: str | None
    # The end of what the agent's program has printed.
    output: str
    error: str | None = None
    result: ForkResult | None = None


@dataclass(frozen=True)
class MessageText:
    text: str


async def _jobs(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


ServerJobs = Annotated[Jobs, Depends(_jobs)]


@router.post("/session/{id}/fork", status_code=202)
def start_fork(id: SessionId, body: ForkBody, session_cache: Sessions, jobs: ServerJobs) -> JobStatus:
    request = _request(id, body, session_cache)
    session = fork.plan(request).fork.draft.session
    return _status(jobs.start(replace(request, record=session.path)))


@router.get("/forks")
def running_forks(jobs: ServerJobs) -> list[JobStatus]:
    return list(map(_status, jobs.running(ForkRequest)))


@router.get("/fork/{job_id}")
def fork_status(job_id: str, jobs: ServerJobs) -> JobStatus:
    return _status(jobs.find(job_id, ForkRequest))


@router.post("/fork/{job_id}/stop")
def stop_fork(job_id: str, jobs: ServerJobs) -> JobStatus:
    job = jobs.find(job_id, ForkRequest)
    job.cancel()
    return _status(job)


@router.post("/viewer/{id}/draft", tags=["viewer"])
def draft(id: SessionId, body: ForkBody, session_cache: Sessions) -> DraftPanel:
    request, asked = _request(id, body, session_cache), []
    edited, plan, problem = request.draft(), None, None

    def confirm(what: str) -> bool:
        asked.append(what)
        return body.trust

    try:
        planned = fork.plan(replace(request, record=edited, edits=(), trust=False), confirm).fork
        warnings, plan = planned.cautions, planned.description
    except BadInput as error:
        warnings, problem = edited.notes(), error.worded("json")
    return draft_panel(edited, warnings, plan=plan, problem=problem, distrust=next(iter(asked), None))


@router.post("/viewer/{id}/draft/lines", tags=["viewer"])
def draft_lines(
    id: SessionId, body: ForkBody, session_cache: Sessions, page: RequestedPage
) -> list[DraftLine]:
    return lines_of(_request(id, body, session_cache).draft(), page)


@router.post("/viewer/{id}/draft/text/{position}", tags=["viewer"])
def draft_text(id: SessionId, position: int, body: ForkBody, session_cache: Sessions) -> MessageText:
    return MessageText(_request(id, body, session_cache).draft().editor.text_at(position))


def _request(id: str, body: ForkBody, session_cache: Sessions) -> ForkRequest:
    # A form leaves a field empty to mean its default.
    options = {name: value for name, value in vars(body).items() if value != ""}
    options["edits"] = [parse_edit(vars(edit)) for edit in body.edits]
    return ForkRequest(record=session_cache.newest(id).draft_at(body.step), dir=session_cache.root, **options)


def _status(job: OperationJob) -> JobStatus:
    report = job.report()
    result: ForkResult | None = report.result
    begun = report.progress.record if report.progress else None
    is_kept = begun and (report.state == "running" or (records_folder(job.request.dir) / begun).is_dir())
    return JobStatus(
        job_id=job.id,
        parent=job.request.record.name,
        step=job.request.step,
        state=report.state,
        session_id=result.id if result else begun if is_kept else None,
        output=report.output,
        error=report.error,
        result=result and replace(result, notes=[*filter(None, [result.stopped]), *result.notes]),
    )

"""The FastAPI application. Run as a module, it prints the schema from which the viewer's types are made."""

import json
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import Response
from fastapi.security import HTTPBearer
from pydantic import TypeAdapter

from context_time_machine._version import __version__
from context_time_machine.operations.jobs import Jobs
from context_time_machine.reports.export.offline import OfflineReport
from context_time_machine.reports.export.page import TITLE
from context_time_machine.web.bodies import About
from context_time_machine.web.guard import Access, RequestGuard
from context_time_machine.web.responses import (
    Problem,
    explain_errors,
    json_response,
    page_response,
    wants_page,
)
from context_time_machine.web.routes import analysis, forks, sessions, viewer
from context_time_machine.web.session_cache import SessionCache

_DESCRIPTION = "Record an LLM agent, travel to any step, and see exactly what the model saw."


def create_app(root: Path, access: Access) -> FastAPI:
    app = _routes()
    app.state.session_cache, app.state.jobs, app.state.access = SessionCache(root), Jobs(), access
    app.add_middleware(RequestGuard, access=access)
    explain_errors(app)
    return app


def _routes() -> FastAPI:
    app = FastAPI(
        title=TITLE,
        lifespan=_lifespan,
        version=__version__,
        description=_DESCRIPTION,
        # Those two pages load their scripts from the network.
        docs_url=None,
        redoc_url=None,
        # This only tells the schema. `RequestGuard` asks for the token.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": Problem, "description": "The cause, and the fix."}},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
    )
    app.get("/", response_model=About)(about)
    for module in (sessions, analysis, forks, viewer):
        app.include_router(module.router)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    threading.Thread(target=app.state.session_cache.warm_up, daemon=True).start()
    yield
    # After SIGTERM this is the last of our code to run.
    app.state.jobs.close()


def about(request: Request) -> Response:
    """A browser gets the viewer."""
    return page_response() if wants_page(request) else json_response(About(TITLE, __version__, _DESCRIPTION))


def _viewer_schema() -> dict[str, Any]:
    """The API's, and what an exported page holds."""
    schema = _routes().openapi()
    report = TypeAdapter(OfflineReport).json_schema(ref_template="#/components/schemas/{model}")
    known = schema["components"]["schemas"]
    schema["components"]["schemas"] = report.pop("$defs") | {"OfflineReport": report} | known
    return schema | {"info": schema["info"] | {"version": ""}}


if __name__ == "__main__":
    print(json.dumps(_viewer_schema()))

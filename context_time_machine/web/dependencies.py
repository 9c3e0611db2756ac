"""What handlers are given: the server's state, and the parameters that several routes share."""

from typing import Annotated, Literal

from fastapi import Depends, Path, Query, Request

from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.reports.blocks import Page
from context_time_machine.web.session_cache import OpenSession, SessionCache

# Never `module:function`, which would run code of the client's choosing.
StrategyName = Literal["oldest-first", "sliding-window", "local-global"]
SessionId = Annotated[
    str, Path(description="An id, a name (its newest session), the start of either, or `last`.")
]


async def _session_cache(request: Request) -> SessionCache:
    session_cache: SessionCache = request.app.state.session_cache
    return session_cache


async def _limits(
    limit: Annotated[
        int | None, Query(gt=0, le=10**12, description="Simulate eviction down to so many tokens.")
    ] = None,
    strategy: StrategyName | None = None,
) -> Limits:
    return Limits.checked(limit, strategy, None)


async def _page(
    offset: Annotated[int, Query(ge=0)] = 0,
    count: Annotated[int | None, Query(ge=0, description="By default, all that follow.")] = None,
) -> Page:
    return Page(offset, count)


Sessions = Annotated[SessionCache, Depends(_session_cache)]
RequestedLimits = Annotated[Limits, Depends(_limits)]
RequestedPage = Annotated[Page, Depends(_page)]


def _newest(id: SessionId, session_cache: Sessions, limits: RequestedLimits) -> OpenSession:
    return session_cache.newest(id, limits)


def _shown(id: SessionId, session_cache: Sessions, limits: RequestedLimits) -> OpenSession:
    return session_cache.shown(id, limits)


Newest = Annotated[OpenSession, Depends(_newest)]
Shown = Annotated[OpenSession, Depends(_shown)]

"""Decide whether an outgoing request is recorded, and where."""

import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from context_time_machine.providers.endpoints import Endpoint, classify, confirm, is_sdk_request
from context_time_machine.recorder.core.active import report_unattributed_call
from context_time_machine.recorder.core.credentials import Headers, lower_case
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.core.steps import Attempt
from context_time_machine.recorder.http.exchange import MAX_BODY_BYTES, Exchange, Forked

RETRY_COUNT = b"x-stainless-retry-count"


@dataclass(frozen=True, slots=True)
class LikelyProviderCall:
    """A request that its path, or an earlier redirect, makes a likely call to a provider."""

    url: str
    # Without those that change with every attempt.
    headers: Headers
    from_sdk: bool
    is_retry: bool
    endpoint: Endpoint
    redirect_of: Attempt | None


def consider(request: Any, scope: Scope) -> LikelyProviderCall | None:
    """`request` is an httpx or httpx2 request. Its body is not touched."""
    raw, url, recording = tuple(request.headers.raw), str(request.url), scope.recording
    # Apart from this header, a client's requests look alike, and so are read once.
    if raw and raw[-1][0] == b"Content-Length":
        raw = raw[:-1]
    redirect_of = recording.steps.follow_redirect(url) if recording else None
    candidate = _candidate(request.method, url, raw, redirect_of)
    if candidate is None and recording is not None:
        recording.last_ignored_host = request.url.host
    return candidate


@lru_cache(maxsize=32)
def _candidate(
    method: str, url: str, raw: tuple[tuple[bytes, bytes], ...], redirect_of: Attempt | None
) -> LikelyProviderCall | None:
    headers = lower_case(raw)
    headers.pop(b"content-length", None)
    from_sdk, is_retry = is_sdk_request(headers), headers.pop(RETRY_COUNT, b"0") != b"0"
    endpoint = classify(method, url, from_sdk)
    if redirect_of is not None:
        endpoint = Endpoint(redirect_of.api, generates=redirect_of.step is not None)
    return LikelyProviderCall(url, headers, from_sdk, is_retry, endpoint, redirect_of) if endpoint else None


def decompressed(body: bytes, headers: Headers) -> bytes:
    is_compressed = headers.get(b"content-encoding") in (b"gzip", b"deflate")
    return zlib.decompress(body, zlib.MAX_WBITS | 32) if is_compressed else body


def confirmed(candidate: LikelyProviderCall, body: bytes | None) -> Endpoint | None:
    """None if the body shows that the request is not what its path suggests."""
    if candidate.redirect_of:
        return candidate.endpoint
    return confirm(candidate.endpoint, body or b"", candidate.from_sdk)


def start_exchange(
    candidate: LikelyProviderCall,
    endpoint: Endpoint,
    scope: Scope,
    method: str,
    body: bytes | None,
    forked: Forked,
) -> Exchange | None:
    attempt, recording = candidate.redirect_of, scope.recording
    if recording is None:
        if endpoint.generates:
            report_unattributed_call()
        return None
    if recording.open_calls:
        # The agent has moved on, perhaps from a stream that it will never close.
        recording.checkpoint_open_calls()
    attempt = attempt or recording.steps.begin(
        endpoint.api, endpoint.generates, body or b"", candidate.is_retry, forked.step
    )
    if attempt.step is not None and scope.tool is not None:
        scope.tool.holding.note_step()
    if attempt.step is None:
        recording.made_other_calls = True
        if body and len(body) > MAX_BODY_BYTES:
            body = None
    polls = recording.steps.background.get(endpoint.fetches) if endpoint.fetches else None
    exchange = Exchange(recording, attempt, polls, forked)
    exchange.begin(scope, method, recording.credentials.request(candidate.url, candidate.headers), body)
    return exchange

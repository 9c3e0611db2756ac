"""Decide whether an outgoing request is recorded, and where."""

import zlib
from typing import Any, NamedTuple

from context_time_machine.providers.endpoints import Endpoint, classify, confirm, is_sdk_request
from context_time_machine.recorder.credentials import Headers, lower_case
from context_time_machine.recorder.exchange import MAX_BODY_BYTES, UNFORKED, Exchange, Forked
from context_time_machine.recorder.recording import report_unattributed
from context_time_machine.recorder.scope import Scope
from context_time_machine.recorder.steps import Attempt

RETRY_COUNT = b"x-stainless-retry-count"


class Candidate(NamedTuple):
    """A request that its path, or an earlier redirect, makes a likely call to a provider."""

    scope: Scope
    url: str
    headers: Headers
    from_sdk: bool
    endpoint: Endpoint
    redirect_of: Attempt | None


def consider(request: Any, scope: Scope) -> Candidate | None:
    """`request` is an httpx or httpx2 request. Its body is not touched."""
    headers = lower_case(request.headers.raw)
    from_sdk = is_sdk_request(headers)
    url = str(request.url)
    endpoint = classify(request.method, url, from_sdk)
    redirect_of = scope.recording.steps.follow_redirect(url) if scope.recording else None
    if redirect_of is not None:
        endpoint = Endpoint(redirect_of.api, generates=redirect_of.step is not None)
    if endpoint is not None:
        return Candidate(scope, url, headers, from_sdk, endpoint, redirect_of)
    if scope.recording is not None:
        scope.recording.last_ignored_host = request.url.host
    return None


def decompressed(body: bytes, headers: Headers) -> bytes:
    is_compressed = headers.get(b"content-encoding") in (b"gzip", b"deflate")
    return zlib.decompress(body, zlib.MAX_WBITS | 32) if is_compressed else body


def start_exchange(
    candidate: Candidate, method: str, body: bytes | None, forked: Forked = UNFORKED
) -> Exchange | None:
    scope, url, headers, from_sdk, endpoint, redirect_of = candidate
    body = body and decompressed(body, headers)
    confirmed = endpoint if redirect_of else confirm(endpoint, body or b"", from_sdk)
    recording = scope.recording
    if confirmed is None:
        return None
    if recording is None:
        if confirmed.generates:
            report_unattributed("a model call")
        return None
    if confirmed.unsupported:
        recording.report_missed(
            "unsupported",
            f"calls to {confirmed.unsupported} are not recorded; use its OpenAI-compatible endpoint",
        )
        return None
    # The agent has moved on, perhaps from a stream that it will never close.
    recording.checkpoint_open_calls()
    is_retry = headers.pop(RETRY_COUNT, b"0") != b"0"
    attempt = redirect_of or recording.steps.begin(
        confirmed.api, confirmed.generates, body or b"", is_retry, forked.step
    )
    if attempt.step is None:
        recording.made_other_calls = True
        if body and len(body) > MAX_BODY_BYTES:
            body = None
    exchange = Exchange(recording, attempt, recording.steps.background.get(confirmed.fetches or ""), forked)
    headers.pop(b"content-length", None)
    exchange.begin(scope, method, recording.credentials.request(url, headers), body)
    return exchange

"""The requests of aiohttp. A served one gets a connection to nowhere, and the library does the rest."""

import sys
from typing import Any

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.recorder.core.faults import guarded
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.players import EffectRequest, Served
from context_time_machine.recorder.effects.effect import Effect, NotingFailure, begin
from context_time_machine.recorder.effects.replies import (
    EffectReply,
    as_on_the_wire,
    ask_to_send,
    list_status,
    listed_request,
)
from context_time_machine.recorder.system_calls.listing import Covering, Described, begin_listing

_SECONDS_TO_READ = 30

# By the id of a connection, and of a response's reader. Each is held so that its id cannot be reused.
_unanswered: BoundedDict[int, tuple[Any, Effect]] = BoundedDict(4096)
_unread: BoundedDict[int, tuple[Any, EffectReply]] = BoundedDict(4096)


class _Nowhere:
    """A transport."""

    def __init__(self) -> None:
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True

    def is_closing(self) -> bool:
        return self._is_closed

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return default

    def get_write_buffer_size(self) -> int:
        return 0

    def write(self, *data: Any) -> None:
        pass

    abort = close
    writelines = pause_reading = resume_reading = write


async def _request_hook(wrapped: Hook, session: Any, args: Any, kwargs: Any) -> Any:
    def describe() -> Described:
        given = dict(zip(("method", "str_or_url"), args, strict=False)) | kwargs
        url = session._build_url(given["str_or_url"])
        if parameters := given.get("params"):
            url = url.with_query([*url.query.items(), *url.with_query(parameters).query.items()])
        return listed_request(given["method"], url)

    with Covering(pending := begin_listing(describe)):
        return list_status(pending, await wrapped(*args, **kwargs))


async def _connect_hook(wrapped: Hook, connector: Any, args: Any, kwargs: Any) -> Any:
    request = args[0] if args else kwargs["req"]

    def describe() -> EffectRequest | None:
        body = getattr(request.body, "_value", request.body)
        return ask_to_send(request.method, str(request.url), request.headers.items(), body)

    # The listing of system calls covers a whole request, of which this is a part.
    effect = begin(describe, may_be_covered=True)
    if isinstance(effect, Served):
        await effect.wait_async()
        protocol = connector._factory()
        protocol.connection_made(_Nowhere())
        # It is kept until there is a parser.
        protocol._tail = as_on_the_wire(effect)
        if effect.result.get("is_cut"):
            connector._loop.call_later(_SECONDS_TO_READ, _hang_up, protocol)
        make = sys.modules["aiohttp.connector"].Connection
        return make(connector, request.connection_key, protocol, connector._loop)
    with NotingFailure(effect):
        connection = await wrapped(*args, **kwargs)
    if effect:
        _unanswered.put(id(connection), (connection, effect))
    return connection


def _hang_up(protocol: Any) -> None:
    """An agent that reads more than it did would wait for ever."""
    if protocol.transport is not None:
        protocol.connection_lost(None)


async def _start_hook(wrapped: Hook, response: Any, args: Any, kwargs: Any) -> Any:
    _, effect = _unanswered.pop(id(args[0] if args else kwargs["connection"]), (None, None))
    with NotingFailure(effect):
        result = await wrapped(*args, **kwargs)
    if effect:
        reply = EffectReply(effect, response.status, response.reason or "", response.raw_headers, None)
        if reply.is_encoded and not getattr(response._session, "auto_decompress", True):
            effect.give_up()
        _unread.put(id(response.content), (response.content, reply))
        _end_if_read(response.content)
    return result


def _end_if_read(reader: Any, *, is_closed: bool = False) -> None:
    if id(reader) in _unread and (is_closed or reader.at_eof()):
        _unread.pop(id(reader))[1].end(is_whole=reader.at_eof())


def _chunk_hook(wrapped: Hook, reader: Any, args: Any, kwargs: Any) -> Any:
    """Every way of reading comes through here."""
    data = wrapped(*args, **kwargs)
    if entry := _unread.get(id(reader)):
        entry[1].add(data)
        _end_if_read(reader)
    return data


def _eof_hook(wrapped: Hook, reader: Any, args: Any, kwargs: Any) -> Any:
    result = wrapped(*args, **kwargs)
    # It may be called from inside a read whose data has not been noted yet.
    if id(reader) in _unread:
        reader._loop.call_soon(guarded, None, _end_if_read, reader)
    return result


def _release_hook(wrapped: Hook, response: Any, args: Any, kwargs: Any) -> Any:
    _end_if_read(response.content, is_closed=True)
    return wrapped(*args, **kwargs)


PATCH_POINTS = (
    PatchPoint("aiohttp.client", "ClientSession", "_request", lambda _: _request_hook),
    PatchPoint("aiohttp.connector", "BaseConnector", "connect", lambda _: _connect_hook),
    PatchPoint("aiohttp.client_reqrep", "ClientResponse", "start", lambda _: _start_hook),
    PatchPoint("aiohttp.client_reqrep", "ClientResponse", "release", lambda _: _release_hook),
    PatchPoint("aiohttp.client_reqrep", "ClientResponse", "close", lambda _: _release_hook),
    PatchPoint("aiohttp.streams", "StreamReader", "_read_nowait_chunk", lambda _: _chunk_hook),
    PatchPoint("aiohttp.streams", "StreamReader", "feed_eof", lambda _: _eof_hook),
)

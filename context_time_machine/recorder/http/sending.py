"""Requests on their way out: whether each is new, and whether it is a model call that cannot be recorded.

A user's transport may pass one to another client, where it must not count again. A recording notes a call
that it misses, and a player decides on it.
"""

from abc import abstractmethod

from context_time_machine.providers.endpoints import is_same_operation, path_and_query
from context_time_machine.providers.model_calls import model_api
from context_time_machine.recorder.core.active import (
    playback_scope,
    recording_scope,
    report_unattributed_call,
)
from context_time_machine.recorder.core.guards import address_of, live_guard
from context_time_machine.recorder.core.variables import Variable
from context_time_machine.recorder.http.messages import Handler, HttpRequest

_USUAL_FIX = "make them through the openai or anthropic SDK, or in a function that has @tm.tool"


class SendWatcher(Handler):
    """Handles what goes out beneath a client's transport, which may send one request many times."""

    @abstractmethod
    def note_unreadable_send(self) -> None:
        """The request is about to go through a library with no adapter. Raises to refuse it."""


# The recorded request that is being sent, and whether it may be rewritten on the way.
being_sent: Variable[tuple[HttpRequest, bool] | None] = Variable("timemachine_being_sent", default=None)
# The URL of one that is not recorded, and has been looked at.
inspected_url: Variable[str | None] = Variable("timemachine_inspected_url", default=None)
# Set while a metered call is being sent.
send_watcher: Variable[SendWatcher | None] = Variable("timemachine_send_watcher", default=None)


def is_sending_to_provider() -> bool:
    return being_sent.get() is not None


def url_being_sent() -> str | None:
    sending = being_sent.get()
    return sending[0].url if sending else None


def is_same_path(url: str, other: str | None) -> bool:
    return other is not None and path_and_query(url)[0] == path_and_query(other)[0]


def is_forwarded(request: HttpRequest) -> bool:
    """The same call again. A transport that runs an app in this process makes other calls, which count."""
    if (sending := being_sent.get()) is None:
        return False
    outer, may_be_rewritten = sending
    if (
        may_be_rewritten
        and outer.caller.id == request.caller.id
        and is_same_operation(request.url, outer.url)
    ):
        return True
    # A forwarded request may have been rebuilt around the same unread stream.
    if request.stream is not None and request.stream is outer.stream:
        return True
    return request.content == outer.content and bool(request.content or request.url == outer.url)


def inspect_unrecorded(request: HttpRequest) -> bool:
    """Notes or refuses a model call. Says whether a client that it is sent through need not look again."""
    if request.adapter.is_in_process or is_same_path(request.url, inspected_url.get()):
        return False
    return inspect_request(request.method, request.url, request.content) or request.content is not None


def inspect_request(method: str, url: str, body: bytes | None, address: str | None = None) -> bool:
    """Call before sending a request that is not recorded. Says whether it is a model call, or refuses it.

    `address` is host:port, where `url` is only a path.
    """
    api = model_api(method, url, body)
    if api is not None:
        meet_unrecordable(f"calls to {api}")
    elif guard := live_guard():
        guard.check_method(method, url, address or address_of(url), body)
    return api is not None


def meet_unrecordable(calls: str, fix: str = _USUAL_FIX) -> None:
    """One of these `calls` is about to be made. The phrase is stored unmasked, so it holds no user's text."""
    if playing := playback_scope():
        player, scope = playing
        recording = player.check_unrecordable_call(calls, fix, scope)
    else:
        scope = recording_scope()
        if scope.recording is None:
            report_unattributed_call()
            return
        recording = scope.recording
    recording.note_missed_call(calls, fix, scope.labels())

"""The request on its way out. A user's transport may pass it to another client, where it is not new."""

from abc import abstractmethod

from context_time_machine.providers.endpoints import is_same_operation, path_and_query
from context_time_machine.recorder.core.missed_calls import inspect_request
from context_time_machine.recorder.core.variables import Variable
from context_time_machine.recorder.http.messages import Handler, HttpRequest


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

"""Turns recording on and off inside a process on standby, as its clients ask."""

import _thread
import json
import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from context_time_machine.common.errors import BadInput
from context_time_machine.recorder.attach.channel import PROTOCOL, Channel

if TYPE_CHECKING:
    from context_time_machine.recorder.attach.attachment import Attachment

MAX_SECONDS_FOR_CALLS = 60

_SECONDS_FOR_A_REQUEST = 5
_SECONDS_FOR_LOADING = 5


def not_attached(pid: int) -> BadInput:
    return BadInput(f"process {pid} is not attached; start recording it with `timemachine record {pid}`")


class Switch:
    def __init__(self) -> None:
        self.defaults: dict[str, Any] = {}
        # Held while a request is carried out.
        self.turn = _thread.allocate_lock()
        self._loading = _thread.allocate_lock()
        self._attachment: Attachment | None = None

    def before_fork(self) -> None:
        """A child would wait for ever to import a module that our thread was halfway through."""
        if self._loading.acquire(timeout=_SECONDS_FOR_LOADING):
            self._loading.release()

    def after_fork(self) -> None:
        self.turn, self._loading = _thread.allocate_lock(), _thread.allocate_lock()

    def serve(self, client: Channel) -> None:
        if client.peer()[1] != os.geteuid():
            client.send(error=f"process {os.getpid()} is another user's; attach as that user")
            return
        # A client sends nothing until it is greeted, so one that gave up waiting leaves no request behind.
        client.send(protocol=PROTOCOL, defaults=self.defaults)
        request = client.receive(_SECONDS_FOR_A_REQUEST)
        with self.turn:
            try:
                if request.get("do") == "start":
                    attachment = self._start(request)
                    client.send(record=str(attachment.path), blocks=attachment.blocks_under_way())
                elif request.get("do") == "stop":
                    self._stop(client)
            except BadInput as error:
                client.send(error=str(error))

    def start_from_file(self, path: str) -> None:
        """Whoever removes the file has the request: this process to act on, or a client to cancel."""
        # A client that is still there repeats its request, and so learns of a refusal.
        with suppress(OSError, ValueError):
            with open(path, "rb") as file:
                request = json.loads(file.readline())
            os.unlink(path)
            self._start(request)

    def end_with_process(self) -> None:
        if attachment := self._attachment:
            attachment.end_with_process()

    def _start(self, request: dict[str, Any]) -> "Attachment":
        pid = os.getpid()
        if self._attachment is None:
            try:
                with self._loading:
                    from context_time_machine.recorder.attach.attachment import begin

                    self._attachment = begin(request["options"], request["token"])
            except BadInput:
                raise
            except Exception as error:
                raise BadInput(
                    f"process {pid} cannot load the recorder ({error!r}); "
                    f"install context-time-machine for {sys.executable}, and start it again"
                ) from None
        elif self._attachment.token != request["token"]:
            raise BadInput(
                f"process {pid} is already attached, as {self._attachment.path.name}; "
                f"end that with `timemachine record {pid} --stop`"
            )
        return self._attachment

    def _stop(self, client: Channel) -> None:
        attachment = self._attachment
        if attachment is None:
            raise not_attached(os.getpid())
        attachment.take_no_more()
        deadline = time.monotonic() + MAX_SECONDS_FOR_CALLS
        try:
            client.send(record=str(attachment.path), in_flight=attachment.calls_in_flight())
            while attachment.calls_in_flight() and time.monotonic() < deadline:
                # Any word from the client, or its leaving, ends the wait.
                with suppress(TimeoutError):
                    client.receive(0.02)
                    break
        finally:
            attachment.end()
            self._attachment = None
        client.send(why_empty=attachment.why_empty())

"""Step numbers. The SDK's retries and redirects are further attempts at one step, not new steps."""

import threading
from typing import NamedTuple

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.providers.family import Endpoint
from context_time_machine.records.format.payloads import digest


class Attempt(NamedTuple):
    step: int | None
    number: int
    endpoint: Endpoint


class StepCounter:
    def __init__(self) -> None:
        self.count = 0
        self._lock = threading.RLock()
        self._failed: BoundedDict[tuple[int, bytes], Attempt] = BoundedDict(4096)
        self._redirected: BoundedDict[tuple[int, str], Attempt] = BoundedDict(4096)
        # Replies still being generated in the background, by id.
        self.background: BoundedDict[str, int] = BoundedDict(4096)
        # The names that `@tm.tool` or a framework has answered to, and that need no plain tool.
        self.declared_tools: set[bytes] = set()

    def begin(
        self, endpoint: Endpoint, caller: int, body: bytes, is_retry: bool, step: int | None
    ) -> Attempt:
        """`step` is a new step's number, where that is not simply the next."""
        with self._lock:
            if is_retry and (failed := self._failed.pop((caller, digest(body)), None)):
                return failed._replace(number=failed.number + 1)
            if not endpoint.generates:
                return Attempt(None, 1, endpoint)
            self.count += 1
            return Attempt(step or self.count, 1, endpoint)

    def follow_redirect(self, caller: int, url: str) -> Attempt | None:
        earlier = self._redirected.pop((caller, url), None)
        return earlier and earlier._replace(number=earlier.number + 1)

    def may_be_retried(self, attempt: Attempt, caller: int, body: bytes) -> None:
        self._failed.put((caller, digest(body)), attempt)

    def was_redirected(self, attempt: Attempt, caller: int, url: str) -> None:
        self._redirected.put((caller, url), attempt)

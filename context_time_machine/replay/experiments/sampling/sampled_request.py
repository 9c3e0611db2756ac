"""One request, sent many times."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.replay.experiments.sampling import failures
from context_time_machine.replay.experiments.sampling.checks import Check, Reply
from context_time_machine.replay.experiments.sampling.failures import SampleFailure
from context_time_machine.replay.experiments.sampling.sample_cache import SampleCache
from context_time_machine.replay.experiments.sampling.scheduler import Subject
from context_time_machine.replay.experiments.sampling.statistics import PassCount
from context_time_machine.replay.fork.connection import Connection, ReplyFailed
from context_time_machine.replay.fork.resending import Resender
from context_time_machine.replay.metering.account import Stop


class Capped(BaseException):
    """What the meter raises for a sample. An SDK would take an ordinary exception for a lost connection."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop


@dataclass(frozen=True)
class SamplerConfig:
    """What the requests of one experiment share."""

    resender: Resender
    sample_cache: SampleCache
    check: Check
    # Opens the connection, or gives the one that is open.
    connection: Callable[[], Connection]


class SampledRequest(Subject):
    def __init__(
        self, config: SamplerConfig, key: str, request: Json, estimate: Callable[[], float | None]
    ) -> None:
        """`request` still has its masks. `estimate` gives the cost of one sample, if that is known."""
        super().__init__()
        self._config, self._key, self._request, self.estimate = config, key, request, estimate
        self._sendable = config.resender.revealed(request)
        self._lock = threading.Lock()
        # Replies in order of arrival, those from earlier runs first, and the verdicts on the ones used.
        cached = config.sample_cache.entries(key)
        self._replies = [entry for entry in cached if isinstance(entry.get("response"), dict)]
        self.kept = len(self._replies)
        self.judged: list[tuple[str, bool]] = []

    @property
    def tally(self) -> PassCount:
        return PassCount(sum(passed for _, passed in self.judged), len(self.judged))

    @property
    def unused(self) -> int:
        return len(self._replies) - len(self.judged)

    def use(self, count: int) -> PassCount:
        """Judge up to so many more replies."""
        before, known_secrets = self.tally, self._config.resender.known_secrets
        for entry in self._replies[len(self.judged) : len(self.judged) + count]:
            body = entry.get("whole") or jsonio.loads(
                known_secrets.reveal_json(jsonio.dumps(entry["response"]))
            )
            reply = Reply.read(self._config.resender.api, body)
            self.judged.append((known_secrets.mask(reply.spoken), self._config.check.passes(reply)))
        return PassCount(self.tally.passes - before.passes, self.tally.samples - before.samples)

    def prepare(self) -> None:
        self._config.connection()

    def draw(self) -> SampleFailure | None:
        config, known_secrets = self._config, self._config.resender.known_secrets
        try:
            response = config.connection().send(self._sendable)
            reply = Reply.read(config.resender.api, response)
            if failures.has_broken_off(reply, self._request):
                raise ReplyFailed(failures.BROKE_OFF)
        except Capped as refusal:
            return failures.of_stop(refusal.stop)
        except Exception as error:
            failure = failures.of_exception(error)
            return failure._replace(message=known_secrets.mask(failure.message))
        entry = {"response": jsonio.loads(known_secrets.mask_json(jsonio.dumps(response)))}
        with self._lock:
            config.sample_cache.add(self._key, entry)
            self._replies.append(entry | {"whole": response})
        return None

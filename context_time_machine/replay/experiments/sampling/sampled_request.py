"""One request, sent many times."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.replay.experiments.judge.checker import Checker
from context_time_machine.replay.experiments.sampling import failures
from context_time_machine.replay.experiments.sampling.checks import Reply
from context_time_machine.replay.experiments.sampling.failures import Capped, SampleFailure
from context_time_machine.replay.experiments.sampling.sample_cache import SampleCache
from context_time_machine.replay.experiments.sampling.scheduler import Subject
from context_time_machine.replay.experiments.sampling.statistics import PassCount
from context_time_machine.replay.fork.connection import Connection, ReplyFailed
from context_time_machine.replay.fork.resending import Resender

# From so many replies with no verdict, a request that has more of those than of others is given up.
_MANY_UNSURE = 3


@dataclass(frozen=True)
class SamplerConfig:
    """What the requests of one experiment share."""

    resender: Resender
    sample_cache: SampleCache
    checker: Checker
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
        self.unsure: list[Reply] = []

    @property
    def tally(self) -> PassCount:
        return PassCount(sum(passed for _, passed in self.judged), len(self.judged))

    @property
    def unused(self) -> int:
        return len(self._replies) - len(self.judged) - len(self.unsure)

    @property
    def is_mostly_unsure(self) -> bool:
        return len(self.unsure) >= _MANY_UNSURE and len(self.unsure) > len(self.judged)

    def upcoming(self, count: int) -> Iterator[Reply]:
        """Up to so many of the unused replies."""
        known_secrets, start = self._config.resender.known_secrets, len(self.judged) + len(self.unsure)
        for entry in self._replies[start : start + count]:
            body = entry.get("whole") or jsonio.loads(
                known_secrets.reveal_json(jsonio.dumps(entry["response"]))
            )
            yield Reply.read(self._config.resender.api, body)

    def use(self, count: int) -> PassCount:
        """Judge up to so many more replies."""
        before, checker = self.tally, self._config.checker
        for reply in self.upcoming(count):
            if checker.awaits(reply):
                break
            if (passed := checker.verdict(reply)) is None:
                self.unsure.append(reply)
            else:
                self.judged.append((self._config.resender.known_secrets.mask(reply.spoken), passed))
        if self.is_mostly_unsure:
            self.error = f"most of its replies have no verdict, since {checker.why_unsure(self.unsure[-1])}"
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

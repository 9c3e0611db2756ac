"""Put questions to the judge, within a scheduler's budget. Each is paid for once."""

import os
import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from urllib.parse import urlsplit

from context_time_machine.analysis.session.session import Session
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES, token_bounds
from context_time_machine.providers.billing import Pass, counts_of
from context_time_machine.providers.conversion import Portable, PortableMessage
from context_time_machine.providers.neutral import Role, Usage
from context_time_machine.providers.shapes import without
from context_time_machine.records.masking.credential_fields import names_a_credential
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.destination import without_credentials, without_login
from context_time_machine.replay.experiments.judge.answers import without_thinking
from context_time_machine.replay.experiments.judge.options import JudgeOptions
from context_time_machine.replay.experiments.judge.route import judge_target
from context_time_machine.replay.experiments.sampling import failures
from context_time_machine.replay.experiments.sampling.checks import Reply
from context_time_machine.replay.experiments.sampling.failures import Capped, SampleFailure
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler, Subject
from context_time_machine.replay.experiments.sampling.spending import expected_cost, require_bound
from context_time_machine.replay.fork.connection import Connection, ReplyFailed
from context_time_machine.replay.metering.ceiling import MeteredCall
from context_time_machine.replay.metering.meter import Meter
from context_time_machine.replay.metering.rates import listing_of
from context_time_machine.replay.options import RouteOptions
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets

# Local servers often give a model no more, and cut a longer request without a word.
ASSUMED_WINDOW = 4096

# A listed window may include the reply, or need a feature that we do not turn on.
_LARGEST_LISTED_WINDOW = 128_000
# In tokens, for a model that answers at once and for one that thinks first.
_LONGEST_ANSWER, _LONGEST_THOUGHT = 4096, 16_384
_USUAL_ANSWER, _USUAL_THOUGHT = 150, 1500
# A smaller count of input tokens is more likely a placeholder than a window.
_LEAST_CUT_TO = 1024
_WORD = re.compile(r"[A-Za-z']+")


class JudgeQuestion(Subject):
    def __init__(self, judge: "Judge", key: str, instructions: str, text: str, kept: Json | None) -> None:
        super().__init__()
        self._judge, self.key, self.instructions, self.text = judge, key, instructions, text
        # What came of it, as the cache keeps it.
        self._outcome = kept
        self.was_kept = kept is not None

    @property
    def is_open(self) -> bool:
        return self._outcome is None and self.error is None

    @property
    def answer(self) -> str | None:
        """None unless a whole one came."""
        return (self._outcome or {}).get("answer")

    @property
    def is_too_long(self) -> bool:
        return "too_long" in (self._outcome or {})

    @property
    def why_unread(self) -> str:
        """For one whose answer was of no use."""
        if self._outcome is None:
            return f"the judge's call failed: {self.error}" if self.error else "the judge was not asked"
        if self.is_too_long:
            return "it is too long for the judge"
        return "the judge's answer " + ("was cut off" if self.answer is None else "could not be read")

    def prepare(self) -> None:
        _ = self._judge.connection

    def draw(self) -> SampleFailure | None:
        outcome = self._judge.send(self)
        if isinstance(outcome, SampleFailure):
            return outcome
        self._outcome = outcome
        return None


class Judge:
    """Making one sends nothing. It is offered no tool, and is given masks in place of secrets."""

    def __init__(
        self,
        scheduler: Scheduler,
        session: Session,
        options: JudgeOptions,
        route: RouteOptions,
        confirm: Confirm | None,
    ) -> None:
        self.model, self._scheduler = options.model, scheduler
        self._cache, self._questions = scheduler.cache_of(session.session_id), dict[str, JudgeQuestion]()
        self.secrets = KnownSecrets.of(session.record)
        target = judge_target(session, options, route, confirm)
        self._target = replace(target, query=self.secrets.reveal_value(target.query))
        self._family = FAMILIES[target.api]
        self._learn_secrets(route)
        self.url = without_credentials(without_login(target.base_url))
        self.where = f"the judge {self.model} at {self.url}"
        listed = listing_of(scheduler.account, self.model, target.base_url).window
        self.is_window_assumed = not (options.window or listed)
        window = options.window or min(listed or ASSUMED_WINDOW, _LARGEST_LISTED_WINDOW)
        self._thinks = token_bounds.may_reason_unseen(self.model, {})
        self._first_limit = min(window // 4, _LONGEST_THOUGHT if self._thinks else _LONGEST_ANSWER)
        # The tokens that a question may take.
        self.room = window - self._first_limit
        # The field and the tokens of the limit on an answer. What the server says may change them.
        self._limit = self._family.limit_field(self.model, self._request("", "?")), self._first_limit
        self._may_raise_limit = True
        request = self._limited(self._request("", "?"), self._limit)
        require_bound(
            scheduler.account, MeteredCall("the judge's call", target.base_url, target.api, request)
        )

    @property
    def cautions(self) -> list[str]:
        lacks_key = self._target.key_variable is None and urlsplit(self.url).scheme == "https"
        return [f"No key is sent to {self.url}; --judge-api-key-env names one."] * lacks_key

    def question(self, instructions: str, text: str) -> JudgeQuestion:
        """`text` has its masks already."""
        server = self._target.api, self._target.base_url, self.model
        key = self._cache.key("judge", *server, self._first_limit, instructions, text)
        if key not in self._questions:
            if self._scheduler.budget.fresh:
                self._cache.forget(key)
            kept = next(iter(self._cache.entries(key)), None)
            self._questions[key] = JudgeQuestion(self, key, instructions, text, kept)
        return self._questions[key]

    def ask(self, questions: Iterable[JudgeQuestion]) -> None:
        """Raises Halted."""
        self._scheduler.collect(question for question in dict.fromkeys(questions) if question.is_open)

    def cost_of(self, input_tokens: float) -> float | None:
        usage = Usage(round(input_tokens), _USUAL_THOUGHT if self._thinks else _USUAL_ANSWER)
        passes = [Pass(counts_of(usage, {}))]
        return expected_cost(self._scheduler.account, self.model, self._target.base_url, {}, passes)

    @cached_property
    def connection(self) -> Connection:
        connection = Connection(self._target, Meter(self._scheduler.account, Capped))
        return self._scheduler.resources.enter_context(closing(connection))

    def send(self, question: JudgeQuestion) -> Json | SampleFailure:
        """One call. Whatever would only come out the same again is kept."""
        limit = self._limit
        request = self._limited(self._request(question.instructions, question.text), limit)
        try:
            reply = Reply.read(self._family.name, self.connection.send(request))
            if failures.has_broken_off(reply, request):
                raise ReplyFailed(failures.BROKE_OFF)
        except Capped as refusal:
            return failures.of_stop(refusal.stop)
        except Exception as error:
            outcome = self._after_failure(failures.of_exception(error), limit)
        else:
            outcome = self._after_reply(reply, question, limit)
        if not isinstance(outcome, SampleFailure):
            self._cache.add(question.key, outcome)
        return outcome

    def _after_failure(self, failure: SampleFailure, limit: tuple[str, int]) -> Json | SampleFailure:
        message = f"{self.secrets.mask(failure.message)} (from {self.where})"
        if failure.kind == "rejected" and (
            accepted := token_bounds.acceptable_limit(failure.message, *limit)
        ):
            self._limit, self._may_raise_limit = accepted, self._may_raise_limit and accepted[1] == limit[1]
            return SampleFailure("limited", message, 0)
        # Some servers give an overflow the status of a passing fault. A call that "took too long" is none.
        may_overflow = failure.kind == "rejected" or (
            failure.kind == "passing" and "context" in failure.message
        )
        if may_overflow and failures.is_about_length(failure.message):
            return {"too_long": True}
        return failure._replace(message=message)

    def _after_reply(
        self, reply: Reply, question: JudgeQuestion, limit: tuple[str, int]
    ) -> Json | SampleFailure:
        usage, answer = self._family.read_usage(reply.response), without_thinking(reply.text)
        # Each word is at least a token, so a server that counts fewer has dropped some.
        if usage and _LEAST_CUT_TO <= usage.input_tokens < 0.9 * len(_WORD.findall(question.text)):
            return {"too_long": True}
        if not self._family.reached_limit(reply.response):
            return {"answer": self.secrets.mask(answer)}
        if not answer and self._may_raise_limit and limit[1] < _LONGEST_THOUGHT:
            self._limit = limit[0], _LONGEST_THOUGHT
            return SampleFailure("limited", f"{self.where} spent its whole reply on thinking", 0)
        return {"cut_off": True}

    def _request(self, instructions: str, text: str) -> Json:
        """It sets no temperature and no format, since many models and servers refuse those."""
        portable = Portable(self.model, instructions, [PortableMessage(Role.USER, [text])])
        return without(self._family.converter().convert(portable)[0], *self._family.limit_fields)

    def _limited(self, request: Json, limit: tuple[str, int]) -> Json:
        return request | token_bounds.limited_to(self._family, request, limit[1], limit[0])

    def _learn_secrets(self, route: RouteOptions) -> None:
        """A log may hold a key unmasked, and a server may repeat one in an error."""
        usual = (name for vendor in FAMILIES.vendors for name in vendor.key_variables)
        keys = [os.environ.get(name or "") for name in (self._target.key_variable, route.api_key_env, *usual)]
        keys += [value for name, value in route.destination.headers.items() if names_a_credential(name)]
        for key in filter(None, keys):
            self.secrets.mask_credential(key)

"""Turn the sets of changes that a search asks about into samples."""

import math

from context_time_machine.analysis.profile.costs import output_tokens
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import Edit
from context_time_machine.replay.experiments.blame.confirmation import Confirmation
from context_time_machine.replay.experiments.blame.search import TooLarge
from context_time_machine.replay.experiments.changes import RestorableChange, culprits_of, edits_of
from context_time_machine.replay.experiments.sampling.failures import is_about_length
from context_time_machine.replay.experiments.sampling.sampled_request import SampledRequest
from context_time_machine.replay.experiments.sampling.statistics import PassCount
from context_time_machine.replay.experiments.sampling.step_sampler import (
    Experiment,
    StepSampler,
    experiment_from,
)

_SEARCH, _CONFIRMATION = "search", "confirmation"


class Probes:
    def __init__(self, sampler: StepSampler, changes: list[RestorableChange]) -> None:
        self._sampler = sampler
        self.control = sampler.request_with()
        self.changes = list(dict.fromkeys(changes))
        # How many tokens may be added to the request.
        self.room = self._room_in_the_window()
        self._untried: set[frozenset[RestorableChange]] = set()
        self._refusal = ""
        self._requests: dict[tuple[frozenset[RestorableChange], str], SampledRequest] = {}

    def edits(self, changes: list[RestorableChange]) -> list[Edit]:
        # However it was reached, one set must give one request.
        chosen, draft = set(changes), self._sampler.draft
        return edits_of(
            [change for change in self.changes if change in chosen], draft.turn.api, draft.request_before
        )

    def sample_control(self, count: int) -> PassCount:
        return self._draw(self.control, count, "sampling the control")

    def sample(self, changes: list[RestorableChange]) -> PassCount:
        tokens = sum(change.tokens for change in changes)
        # A single message is still worth a try, since the window is only known from a list.
        if tokens > self.room and len(changes) > 1:
            raise TooLarge
        try:
            sampled = self._request_with(changes)
        except BadInput as error:
            refusal = error.worded("flag")
        else:
            tally = self._draw(sampled, 1, f"trying {plural(len(changes), 'change')}")
            if sampled.error is None:
                return tally
            refusal = sampled.error
        if is_about_length(refusal):
            self.room = min(self.room, tokens - 1)
        if len(changes) > 1 and tokens > 0:
            raise TooLarge
        self._untried.add(frozenset(changes))
        self._refusal = refusal
        return PassCount()

    def sample_afresh(self, changes: list[RestorableChange], count: int) -> PassCount:
        try:
            sampled = self._request_with(changes, _CONFIRMATION)
        except BadInput:
            return PassCount()
        return self._draw(sampled, count, "confirming")

    def experiments(self, found: Confirmation[RestorableChange] | None) -> list[Experiment]:
        """The control, and the fresh samples that confirmed the changes."""
        control = experiment_from("control", "unchanged", self.control)
        if found is None:
            return [control]
        fixed, count = self._request_with(found.changes, _CONFIRMATION), len(culprits_of(found.changes))
        edits, skip = self.edits(found.changes), len(fixed.judged) - found.fixed.samples
        description = f"with {plural(count, 'change')}"
        return [
            control,
            experiment_from("fixed", description, fixed, edits, found.p_value, helps=True, skip=skip),
        ]

    def about_the_untried(self) -> list[str]:
        if not self._untried:
            return []
        return [
            f"{plural(len(self._untried), 'set')} of changes could not be tried; the last: {self._refusal}"
        ]

    def _request_with(self, changes: list[RestorableChange], pool: str = "") -> SampledRequest:
        if (key := (frozenset(changes), pool)) not in self._requests:
            sampled = self._sampler.request_with(
                self.edits(changes), sum(change.tokens for change in changes), pool
            )
            # Changes that change nothing must not use up the control's samples.
            self._requests[key] = self._request_with(changes, _SEARCH) if sampled is self.control else sampled
        return self._requests[key]

    def _draw(self, sampled: SampledRequest, count: int, activity: str) -> PassCount:
        """A reply that a judge is unsure about is no sample, so another takes its place."""
        self._sampler.scheduler.activity, tally = activity, PassCount()
        while tally.samples < count and sampled.error is None:
            tally = tally.plus(*self._sampler.sample([sampled], count - tally.samples))
        return tally

    def _room_in_the_window(self) -> float:
        """Some servers cut a request that is too long, instead of refusing it."""
        window, turn = self._sampler.draft.turn.window, self._sampler.draft.turn
        if window.source == "assumed" or turn.simulation or self._sampler.draft.editor.overlay.model:
            return math.inf
        return max(0, window.tokens - turn.total_tokens - 2 * output_tokens(turn))

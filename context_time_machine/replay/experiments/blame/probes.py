"""Turn the sets of changes that a search asks about into samples."""

import math

from context_time_machine.analysis.profile.costs import output_tokens
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import Edit
from context_time_machine.replay.experiments.blame.search import Confirmation, TooLarge
from context_time_machine.replay.experiments.changes import RestorableChange, edits_of
from context_time_machine.replay.experiments.sampling.failures import is_about_length
from context_time_machine.replay.experiments.sampling.sampled_request import SampledRequest
from context_time_machine.replay.experiments.sampling.statistics import PassCount
from context_time_machine.replay.experiments.sampling.step_sampler import (
    Experiment,
    StepSampler,
    experiment_from,
)

_CONFIRMATION = "confirmation"


class Probes:
    def __init__(self, sampler: StepSampler, changes: list[RestorableChange], samples: int) -> None:
        """`samples` is how many of each side a confirmation takes at a time."""
        self._sampler, self._samples = sampler, samples
        self.changes = list(dict.fromkeys(changes))
        # How many tokens may be added to the request.
        self.room = self._room_in_the_window()
        self._untried: set[frozenset[RestorableChange]] = set()
        self._refusal = ""
        # The requests of the latest confirmation, with how many samples each had before it.
        self._fresh: tuple[list[RestorableChange], list[tuple[SampledRequest, int]]] | None = None

    def edits(self, changes: list[RestorableChange]) -> list[Edit]:
        return edits_of(changes, self._sampler.draft.turn.api, self._sampler.draft.request_before)

    def _request_with(self, changes: list[RestorableChange], pool: str = "") -> SampledRequest:
        # However it was reached, one set must give one request.
        chosen = set(changes)
        ordered = [change for change in self.changes if change in chosen]
        return self._sampler.request_with(self.edits(ordered), sum(change.tokens for change in changes), pool)

    def sample(self, changes: list[RestorableChange], count: int) -> PassCount:
        tokens = sum(change.tokens for change in changes)
        self._sampler.scheduler.activity = f"trying {plural(len(changes), 'change')}"
        # A single message is still worth a try, since the window is only known from a list.
        if tokens > self.room and len(changes) > 1:
            raise TooLarge
        try:
            sampled = self._request_with(changes)
        except BadInput as error:
            refusal = error.worded("flag")
        else:
            (tally,) = self._sampler.sample([sampled], count)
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

    def compare(self, changes: list[RestorableChange]) -> tuple[PassCount, PassCount]:
        self._sampler.scheduler.activity = "confirming"
        requests = [self._request_with([], _CONFIRMATION), self._request_with(changes, _CONFIRMATION)]
        if self._fresh is None or self._fresh[0] is not changes:
            self._fresh = changes, [(sampled, len(sampled.judged)) for sampled in requests]
        control, fixed = self._sampler.sample(requests, self._samples)
        return control, fixed

    def experiments(self, found: Confirmation[RestorableChange]) -> list[Experiment]:
        """The fresh samples behind the latest confirmation."""
        assert self._fresh
        (control, controls_before), (fixed, fixed_before) = self._fresh[1]
        description, edits = f"with {plural(len(found.changes), 'change')}", self.edits(found.changes)
        return [
            experiment_from("control", "unchanged", control, skip=controls_before),
            experiment_from("fixed", description, fixed, edits, found.p_value, helps=True, skip=fixed_before),
        ]

    def about_the_untried(self) -> list[str]:
        if not self._untried:
            return []
        return [
            f"{plural(len(self._untried), 'set')} of changes could not be tried; the last: {self._refusal}"
        ]

    def _room_in_the_window(self) -> float:
        """Some servers cut a request that is too long, instead of refusing it."""
        window, turn = self._sampler.draft.turn.window, self._sampler.draft.turn
        if window.source == "assumed" or turn.simulation or self._sampler.draft.editor.overlay.model:
            return math.inf
        return max(0, window.tokens - turn.total_tokens - 2 * output_tokens(turn))

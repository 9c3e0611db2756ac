"""Whether two messages, or two contexts, differ materially, only in wording, or not at all."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import compress
from operator import is_not

from context_time_machine.analysis.divergence.rewording import is_rewording
from context_time_machine.analysis.divergence.run import ComparedStep, ContextElement
from context_time_machine.analysis.divergence.timestamps import RunClock, without_run_times
from context_time_machine.analysis.local_models.meaning import Meaning


class Gap(IntEnum):
    NONE = 0
    WORDING = 1
    MATERIAL = 2


class SamenessJudge:
    """Every method takes A's side first."""

    def __init__(self, clocks: tuple[RunClock, RunClock], meaning: Meaning, threshold: float) -> None:
        self._clocks = clocks
        self._meaning = meaning
        self._threshold = threshold
        self._gaps: dict[tuple[ContextElement, ContextElement], Gap] = {}
        self.ignored_times: dict[tuple[str, str], None] = {}

    def messages(self, a: ContextElement, b: ContextElement) -> Gap:
        if a is b:
            return Gap.NONE
        if (a, b) not in self._gaps:
            self._gaps[a, b] = self._gap(a, b)
        return self._gaps[a, b]

    def lists(self, a: Sequence[ContextElement], b: Sequence[ContextElement]) -> Gap:
        if len(a) != len(b):
            return Gap.MATERIAL
        worst = Gap.NONE
        for pair in compress(zip(a, b, strict=True), map(is_not, a, b)) if a != b else ():
            if (worst := max(worst, self.messages(*pair))) is Gap.MATERIAL:
                break
        return worst

    def settings(self, a: ComparedStep, b: ComparedStep) -> Gap:
        if a.parameters.keys() != b.parameters.keys():
            return Gap.MATERIAL
        ours, theirs = ([*step.parameters.values(), *(said for _, said in step.tools)] for step in (a, b))
        return self.lists(ours, theirs)

    def without_run_times(self, a: str, b: str) -> str:
        return without_run_times(a, b, self._clocks, self.ignored_times)

    def _gap(self, a: ContextElement, b: ContextElement) -> Gap:
        if a.role != b.role or a.actions != self.without_run_times(a.actions, b.actions):
            return Gap.MATERIAL
        prose = self.without_run_times(a.prose, b.prose)
        if a.prose == prose:
            return Gap.NONE if a.thinking == b.thinking else Gap.WORDING
        # A prompt or a tool's result is the same on every run unless something changed it.
        is_free = a.role in ("user", "assistant")
        return (
            Gap.WORDING
            if is_free and is_rewording(a.prose, prose, self._meaning, self._threshold)
            else Gap.MATERIAL
        )

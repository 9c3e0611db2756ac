"""Pass rates, their intervals, and the exact test between two of them."""

import math
from typing import NamedTuple

LEVEL = 0.05
# A step that passes this often as it is has no fault to explain.
USUALLY = 0.7

_Z = 1.959964


class PassCount(NamedTuple):
    passes: int = 0
    samples: int = 0

    def plus(self, other: "PassCount") -> "PassCount":
        return PassCount(self.passes + other.passes, self.samples + other.samples)

    @property
    def rate(self) -> float | None:
        return self.passes / self.samples if self.samples else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's, at 95%."""
        if not self.samples:
            return None
        passes, samples = self
        middle = (passes + _Z**2 / 2) / (samples + _Z**2)
        reach = _Z * math.sqrt(passes * (samples - passes) / samples + _Z**2 / 4) / (samples + _Z**2)
        return round(max(0.0, middle - reach), 4), round(min(1.0, middle + reach), 4)

    def log_likelihood(self, rate: float) -> float:
        return self.passes * math.log(rate) + (self.samples - self.passes) * math.log(1 - rate)

    def __str__(self) -> str:
        return f"{self.passes} of {self.samples}"


def p_better(one: PassCount, other: PassCount) -> float:
    """Fisher's exact test: the chance that `one` would lead by this much if the two were alike."""
    passes = one.passes + other.passes
    ways = sum(
        math.comb(one.samples, own) * math.comb(other.samples, passes - own)
        for own in range(one.passes, min(one.samples, passes) + 1)
    )
    return ways / math.comb(one.samples + other.samples, passes)


def p_different(one: PassCount, other: PassCount) -> float:
    return min(1.0, 2 * p_better(one, other), 2 * p_better(other, one))


def significant(p_values: list[float]) -> list[bool]:
    """Holm's method: trying several things must not make a chance winner likelier."""
    found = [False] * len(p_values)
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[at] * (len(p_values) - rank) >= LEVEL:
            break
        found[at] = True
    return found


def spell_p(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}" if p_value < 0.1 else f"{p_value:.2f}"


def p_phrase(p_value: float) -> str:
    return f"p {'' if p_value < 0.001 else '= '}{spell_p(p_value)}"

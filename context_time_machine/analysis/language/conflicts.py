"""How a passage that is about the same thing as a claim says something else."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Conflict:
    """`value` and `negation` contradict the claim. The other kinds leave it open."""

    kind: Literal["value", "negation", "unsaid", "planned", "asked"]
    expected: str | None = None
    found: str | None = None
    # The claim's term that is in dispute.
    key: str | None = None
    is_alone: bool = True
    # The wording leaves no doubt, so the entailment model is not asked.
    is_certain: bool = False

    @property
    def contradicts(self) -> bool:
        return self.kind in ("value", "negation")

"""A move, and the words that it was made without."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from context_time_machine.analysis.suspects.findings import Evidence, Finding, Repair
from context_time_machine.analysis.suspects.missing.held import Told
from context_time_machine.analysis.suspects.missing.moves import Move
from context_time_machine.analysis.suspects.missing.rules import Rule

# Whether a message's rule, or with None its value, could matter to the move's agent.
Counts = Callable[[Told, Rule | None], bool]


class Need(NamedTuple):
    kind: Literal["instruction", "fact"]
    move: Move
    told: Told
    quote: str
    weight: float
    # It follows the move's name, and comes before "an instruction" or "a message".
    clause: str
    evidence: list[Evidence]

    def finding(self, kind: str, fate: str, source: str, repair: Repair) -> Finding:
        """`fate` says what became of the words: "left the context at step 3"."""
        move, what = self.move, "an instruction" if self.kind == "instruction" else "a message"
        return Finding(
            step=move.step.number,
            kind=kind,
            summary=f"{move.who} {self.clause} {what} that {fate}.",
            evidence=[Evidence(self.told.step, source, self.quote), *self.evidence],
            weight=self.weight,
            tool=move.action.name if move.action else None,
            repairs=[repair],
        )

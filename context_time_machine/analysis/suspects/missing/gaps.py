"""An output, and the words that it was made without."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from context_time_machine.analysis.suspects.findings import Evidence, Finding, Repair
from context_time_machine.analysis.suspects.missing.current_context import GivenMessage
from context_time_machine.analysis.suspects.missing.model_outputs import ModelOutput
from context_time_machine.analysis.suspects.missing.rules import Rule

# Whether a message's rule, or with None its value, could matter to the output's agent.
Applies = Callable[[GivenMessage, Rule | None], bool]


class ContextGap(NamedTuple):
    kind: Literal["instruction", "fact"]
    output: ModelOutput
    given: GivenMessage
    quote: str
    weight: float
    # It follows the output's name, and comes before "an instruction" or "a message".
    clause: str
    evidence: list[Evidence]

    def finding(self, kind: str, fate: str, source: str, repair: Repair) -> Finding:
        """`fate` says what became of the words: "left the context at step 3"."""
        output, what = self.output, "an instruction" if self.kind == "instruction" else "a message"
        return Finding(
            step=output.step.number,
            kind=kind,
            summary=f"{output.who} {self.clause} {what} that {fate}.",
            evidence=[Evidence(self.given.step, source, self.quote), *self.evidence],
            weight=self.weight,
            tool=output.action.name if output.action else None,
            repairs=[repair],
        )

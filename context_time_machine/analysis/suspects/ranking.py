"""Put the steps that have findings in order."""

from collections import Counter
from collections.abc import Iterable
from math import prod

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.findings import Finding, Suspect
from context_time_machine.analysis.suspects.run_view import speaker_of

# A finding of this weight is one that runs which went well seldom have.
STANDS_OUT = 0.5
# Heavier findings come from good runs or a judge, and lead however many signs another step has.
MOST_FROM_ONE_RUN = 0.8


def rank(session: Session, findings: Iterable[Finding]) -> list[Suspect]:
    """One suspect for each step that has a finding, the likeliest first. Of two equals, the earlier leads."""
    by_step: dict[int, list[Finding]] = {}
    for finding in sorted(findings, key=lambda found: (found.step, -found.weight)):
        by_step.setdefault(finding.step, []).append(finding)
    suspects, steps_with = [], Counter[str]()
    for step, found in by_step.items():
        turn, strongest = session.turn(step), found[0].weight
        # Ten findings of one kind say no more of a step than the strongest does.
        weights = {finding.kind: finding.weight for finding in reversed(found)}
        steps_with.update(weights.keys())
        # An ordinary sign says less each time that the run shows it again.
        shares = (
            weight if weight >= STANDS_OUT else weight / steps_with[kind] for kind, weight in weights.items()
        )
        together = MOST_FROM_ONE_RUN * (1 - prod(1 - share for share in shares))
        suspects.append(
            Suspect(
                step=step,
                agent=speaker_of(turn, turn.reply),
                score=strongest if strongest > MOST_FROM_ONE_RUN else together,
                stands_out=strongest >= STANDS_OUT,
                findings=tuple(found),
            )
        )
    return sorted(suspects, key=lambda suspect: (not suspect.stands_out, -suspect.score))

"""What the experiments of a diagnosis proved, and the counts behind that."""

from collections.abc import Iterator

from context_time_machine.common.wording import plural, squeeze, step_ranges
from context_time_machine.replay.experiments.changes import Culprit
from context_time_machine.replay.experiments.diagnose.result import ForkTally, Proof
from context_time_machine.replay.experiments.sampling.statistics import p_phrase
from context_time_machine.reports.blocks import ASIDE, CAUTION, STRONG, Block, Wrapped

_TALLIES_SHOWN = 4


def quoted(text: str) -> str:
    """Marks around JSON, or around other marks, would only hide where the text begins and ends."""
    text = text.strip()
    return text if '"' in text else f'"{text}"'


def cause_lines(culprits: list[Culprit], most: int | None, rows: int | None) -> Iterator[Block]:
    shown = culprits[:most]
    for place, culprit in enumerate(shown):
        label = f"Cause, part {place + 1} of {len(culprits)}: " if culprits[1:] else "Cause: "
        yield Wrapped([(label, STRONG), _what_is_wrong(culprit)], rows, hanging=3)
        yield Wrapped([(quoted(culprit.content), CAUTION)], rows, indent=5, hanging=1)
        if culprit.replacement is not None:
            whose = "the good run has: " if culprit.record else "the fix has: "
            yield Wrapped([(whose, ASIDE), quoted(culprit.replacement)], rows, indent=5, hanging=2)


def _what_is_wrong(culprit: Culprit) -> str:
    what = "this" if culprit.name else f"this {squeeze(culprit.role, 24)} message"
    place = squeeze(culprit.place, 80)
    if culprit.action == "restore" and culprit.left_at is not None:
        return f"{what} left the context at step {culprit.left_at} ({place})."
    if culprit.action in ("restore", "add"):
        return f"the context lacks {what} ({place})."
    return f"the context holds {what} ({place})."


def count_lines(proof: Proof, rows: int | None) -> Iterator[Block]:
    """With `rows`, only what the conclusion does not say."""
    if proof.step_check and not (proof.check and rows):
        yield Wrapped(
            [(f"A good reply at the step would {proof.step_check.rstrip('.')}.", ASIDE)], rows, hanging=3
        )
    if tallies := [tally for tally in proof.fork_points if tally.samples]:
        shown = tallies if rows is None else _nearest(tallies, proof)
        yield Wrapped([(_about_forks(tallies, shown), ASIDE)], rows, hanging=3)
    if rows is not None:
        return
    for test in proof.confirmations:
        sides = (f"{side.description} {side.passes}/{side.samples}" for side in (test.better, test.worse))
        yield Wrapped(
            [(f"Fresh samples: {', against '.join(sides)} ({p_phrase(test.p_value)}).", ASIDE)], hanging=3
        )
    for tried in proof.experiments:
        counts = f"{tried.passes}/{tried.samples}"
        yield Wrapped([(f"The step alone, {tried.name} ({tried.description}): {counts}.", ASIDE)], hanging=3)


def _about_forks(tallies: list[ForkTally], shown: list[ForkTally]) -> str:
    if not any(tally.passes for tally in tallies):
        judged = " with a verdict" * any(tally.uncounted for tally in tallies)
        tries, steps = sum(tally.samples for tally in tallies), [tally.step for tally in tallies]
        return f"No unchanged fork{judged} passed, of {tries:,} from {step_ranges(steps)}."
    counts = ", ".join(f"{tally.passes} of {tally.samples} from step {tally.step}" for tally in shown)
    more = f" (and {plural(len(tallies) - len(shown), 'more step')})" * (len(shown) < len(tallies))
    return f"Unchanged forks that passed: {counts}{more}."


def _nearest(tallies: list[ForkTally], proof: Proof) -> list[ForkTally]:
    centre = proof.decisive_step or (proof.step_range[0] if proof.step_range else 0)
    nearest = sorted(tallies, key=lambda tally: abs(tally.step - centre))[:_TALLIES_SHOWN]
    return [tally for tally in tallies if tally in nearest]

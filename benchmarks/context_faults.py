"""How often the detectors of context faults find a planted fault, and how often they raise a false alarm.

The model that wrote the detectors wrote the stories too. Only the runs from tau-bench are real.

Usage: python benchmarks/context_faults.py [--split development] [--wrong]
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from itertools import chain

from context_cases.real_runs import real_cases
from context_cases.scripts import PlantedCase
from context_cases.stories import story_cases

import context_time_machine as tm
from context_time_machine.analysis.suspects.detectors import (
    cut_off,
    duplicated_history,
    handoffs,
    lost_context,
    orphans,
    repeated_work,
)
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.ranking import STANDS_OUT
from context_time_machine.analysis.suspects.run_view import RunView

_DETECTORS = (
    lost_context.lost_context,
    handoffs.handoffs,
    repeated_work.repeated_work,
    duplicated_history.duplicated_history,
    orphans.orphans,
    cut_off.cut_off_replies,
    cut_off.server_truncation,
)
_COLUMNS = ("cases", "found", "only listed", "missed", "false alarm")


def context_findings(session: tm.Session) -> list[Finding]:
    run = RunView(session)
    return [finding for detector in _DETECTORS for finding in detector(run)]


def verdict(case: PlantedCase, findings: list[Finding]) -> str:
    """A fault is found if a finding at its step stands out. A weaker one is only listed."""
    weight = max((found.weight for found in findings if case.step in (None, found.step)), default=0)
    if weight >= STANDS_OUT:
        return "found" if case.step else "false alarm"
    return "only listed" if weight else "missed" if case.step else "quiet"


def tally(cases: Iterable[PlantedCase], *, prints_wrong: bool = False) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = {}
    for case in cases:
        findings = context_findings(case.script.session())
        outcome = verdict(case, findings)
        counts.setdefault(case.group, Counter()).update(["cases", outcome])
        if prints_wrong and outcome not in ("found", "quiet"):
            print(f"{outcome}: {case.group}: {case.note}")
            for found in findings:
                print(
                    f"    {found.step}: {found.summary}", *(each.quote for each in found.evidence), sep=" | "
                )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["held_out", "development"], default="held_out")
    parser.add_argument("--wrong", action="store_true", help="print each case that went wrong")
    options = parser.parse_args()
    seed = 1 if options.split == "development" else 2
    counts = tally(chain(story_cases(options.split, seed), real_cases(seed)), prints_wrong=options.wrong)
    width = max(map(len, counts))
    print("".ljust(width), *_COLUMNS, sep="  ")
    for group, count in counts.items():
        print(group.ljust(width), *(str(count[name]).rjust(len(name)) for name in _COLUMNS), sep="  ")


if __name__ == "__main__":
    main()

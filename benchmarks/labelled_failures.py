"""How `diagnose` ranks the steps of failed runs offline, what it says of passing runs, and its speed.

The detectors were tuned on the odd-numbered files of each set. The even-numbered ones are held out.

Usage: python benchmarks/labelled_failures.py [ranking] [passing] [speed] [--steps N ...]
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import long_run
from measuring import print_table
from public_runs import TAU_BENCH, data_folder, runs_in

import context_time_machine as tm
from context_time_machine.analysis.suspects.detection import detect
from context_time_machine.analysis.suspects.findings import Suspect
from context_time_machine.analysis.suspects.ranking import STANDS_OUT, rank
from context_time_machine.replay.experiments.sampling.statistics import PassCount


@dataclass(frozen=True)
class Case:
    source: str
    is_held_out: bool
    labelled_step: int
    step_count: int
    ranked: list[int]


def suspects_of(session: tm.Session) -> list[Suspect]:
    return rank(session, detect(session).findings)


def cases(*, with_held_out: bool = True) -> Iterator[Case]:
    folder = data_folder() / "failures"
    for label in json.loads((folder / "labels.json").read_text()):
        path = Path(folder, label["file"])
        is_held_out = int(path.stem) % 2 == 0
        if with_held_out or not is_held_out:
            session = tm.load(path)
            step = session.turn(label["step"]).turn_number
            ranked = [suspect.step for suspect in suspects_of(session)]
            yield Case(path.parent.name, is_held_out, step, session.turn_count, ranked)


def hits(group: Sequence[Case], within: int) -> PassCount:
    return PassCount(sum(case.labelled_step in case.ranked[:within] for case in group), len(group))


def ranking_rows() -> Iterator[list[str]]:
    every = list(cases())
    tuned = [case for case in every if not case.is_held_out]
    # The baseline names the same steps in every run: those that the tuning half labels most often.
    usual = [step for step, _ in Counter(case.labelled_step for case in tuned).most_common(3)]
    groups = {"all": every, "tuned on": tuned, "held out": [case for case in every if case.is_held_out]}
    for source in sorted({case.source for case in every}):
        groups[source] = [case for case in every if case.source == source]
        groups[f"{source}, held out"] = [case for case in groups[source] if case.is_held_out]
    yield ["labelled step", "runs", "first", "top three", "chance", f"always steps {usual}"]
    for name, group in groups.items():
        chance = (sum(min(1, within / case.step_count) for case in group) for within in (1, 3))
        fixed = (sum(case.labelled_step in usual[:within] for case in group) for within in (1, 3))
        baselines = (" / ".join(f"{n / len(group):.0%}" for n in counts) for counts in (chance, fixed))
        yield [name, str(len(group)), *(_share(hits(group, within)) for within in (1, 3)), *baselines]


def _share(count: PassCount) -> str:
    low, high = count.interval or (0, 1)
    return f"{count.passes} = {count.rate:.1%} ({low:.0%} to {high:.0%})"


def tau_bench_counts(*, passed: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for session in runs_in(TAU_BENCH):
        if session.outcome and session.outcome.passed is passed:
            found = detect(session).findings
            striking = sum(finding.weight >= STANDS_OUT for finding in found)
            counts.update(
                {
                    "runs": 1,
                    "findings": len(found),
                    "that stand out": striking,
                    "runs with one that does": int(striking > 0),
                    "runs with no finding": int(not found),
                }
            )
    return counts


def passing_rows() -> Iterator[list[str]]:
    passed, failed = tau_bench_counts(passed=True), tau_bench_counts(passed=False)
    yield ["tau-bench", *passed]
    yield ["passed", *map(str, passed.values())]
    yield ["failed", *(str(failed[name]) for name in passed)]


def speed_rows(sizes: Sequence[int]) -> Iterator[list[str]]:
    works: dict[str, Callable[[tm.Session], object]] = {
        "suspects": suspects_of,
        "profile": tm.TokenAnalyzer().analyze_session,
    }
    yield ["CPU seconds, with loading", *works]
    for steps in sizes:
        with tempfile.TemporaryDirectory() as store:
            record = long_run.record(steps, store, "long")["id"]
            row = [f"{steps:,} steps"]
            for work in works.values():
                started = time.process_time()
                work(tm.load(record, dir=store))
                row.append(f"{time.process_time() - started:.2f}")
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="ranking, passing or speed; all by default")
    parser.add_argument("--steps", type=int, nargs="+", default=[1000, 2000], help="the long runs' sizes")
    options = parser.parse_args()
    parts = {"ranking": ranking_rows(), "passing": passing_rows(), "speed": speed_rows(options.steps)}
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        print_table(name.title(), list(parts[name]))


if __name__ == "__main__":
    main()

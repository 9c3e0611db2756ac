"""Fact tracking and divergence on real runs: the default method beside the cosine baseline.

Usage: python benchmarks/facts_and_divergence.py [--split development] [facts] [divergence] [speed]
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import divergence_cases
from fact_cases import Split, conversation_cases, quoted_cases, statement_cases
from fact_speed import speed_rows
from measuring import print_table
from public_runs import session_of

import context_time_machine as tm

_STATUSES = ("present", "unsure", "altered", "absent")


def fact_rows(split: Split) -> Iterator[list[str]]:
    default = tm.FactTracker()
    others = [tm.FactTracker(embedding_model="none"), tm.FactTracker(method="cosine")]
    yield ["", "cases", *_STATUSES, "present, no model", "present, baseline"]
    for cases in (quoted_cases, statement_cases, conversation_cases):
        counts: dict[str, Counter[str | int]] = {}
        for case in cases(split):
            session, count = session_of(case.context), counts.setdefault(case.kind, Counter())
            entry = default.track(session, case.fact).presence_entries[0]
            count.update(["cases", "present" if entry.is_present else entry.status])
            for column, tracker in enumerate(others):
                count[column] += tracker.track(session, case.fact).presence_entries[0].is_present
        for kind, count in counts.items():
            shares = (f"{count[column] / count['cases']:.1%}" for column in (*_STATUSES, 0, 1))
            yield [f"{cases.__name__.removesuffix('_cases')}: {kind}", str(count["cases"]), *shares]


def divergence_rows(split: Split) -> Iterator[list[str]]:
    default, baseline = tm.DivergenceFinder(), tm.DivergenceFinder(method="cosine")
    counts: dict[str, Counter[str]] = {}
    for case in divergence_cases.cases(seed=1 if split == "development" else 2):
        ours, theirs = default.find(case.a, case.b), baseline.find(case.a, case.b)
        step, step_b, cause = case.expected or (None, None, None)
        for kind in (case.kind, *["all planted changes"] * bool(case.expected)):
            counts.setdefault(kind, Counter()).update(
                cases=1,
                default=int((ours.divergence_turn, ours.divergence_turn_b) == (step, step_b)),
                cause=int(ours.cause == cause),
                baseline=int(theirs.divergence_turn == step),
            )
    counts["all planted changes"] = counts.pop("all planted changes")
    yield ["right step, or rightly none", "cases", "default", "its cause", "baseline"]
    for kind, count in counts.items():
        shares = (f"{count[name] / count['cases']:.1%}" for name in ("default", "cause", "baseline"))
        yield [kind, str(count["cases"]), *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="facts, divergence or speed; all by default")
    parser.add_argument("--split", choices=["held_out", "development"], default="held_out")
    options = parser.parse_args()
    parts: dict[str, Callable[[], Iterator[list[str]]]] = {
        "facts": partial(fact_rows, options.split),
        "divergence": partial(divergence_rows, options.split),
        "speed": speed_rows,
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        print_table(name.title(), list(parts[name]()))


if __name__ == "__main__":
    main()

"""What `timemachine load` costs for ten times the steps, and for a 500 MB transcript."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measuring import TIMEMACHINE, Cost, Figure, cost_of, report
from transcripts import FORMATS, write_transcript

MOST_MEGABYTES = 300
MOST_GROWTH = 12

_SHAPES = {
    "turns": "windows, compactions, agents, image",
    "claude_code": "Claude Code, with sidechains",
    "messages": "a history that only grows",
}
_LINES: dict[str, dict[str, int]] = {
    "short lines": {"page_bytes": 200, "image_bytes": 1000},
    "1 MB results": {"page_bytes": 1_000_000},
}
# A line of these holds a whole context, or ten steps, so its pages are smaller.
_PAGES_A_LINE = {
    "conversations": 10,
    **dict.fromkeys(("turns", "request_log", "langsmith", "langfuse", "otel"), 50),
}


@dataclass(frozen=True)
class _Import:
    cost: Cost
    steps: int
    file_bytes: int
    stored_bytes: int


def _imported(format: str, **size: Any) -> _Import:
    with tempfile.TemporaryDirectory() as folder:
        file, store = Path(folder, "run.jsonl"), Path(folder, "store")
        steps = write_transcript(file, format=format, **size)
        cost = cost_of([*TIMEMACHINE, "load", "--file", file, "--dir", store, "--json"])
        if (loaded := sum(row["steps"] for row in json.loads(cost.output))) < steps:
            raise RuntimeError(f"only {loaded:,} of {steps:,} steps of {format} were imported")
        stored = sum(each.stat().st_size for each in store.rglob("*.json*"))
        return _Import(cost, steps, file.stat().st_size, stored)


def _memory(name: str, done: _Import) -> Figure:
    peak = done.cost.peak_megabytes
    what = f"{done.file_bytes / 1e6:,.0f} MB, {done.steps:,} steps, {done.cost.cpu_seconds:.0f} CPU-s"
    return Figure(name, f"{peak:.0f} MB ({what})", f"at most {MOST_MEGABYTES} MB", peak <= MOST_MEGABYTES)


def _growth(name: str, before: float, after: float, unit: str) -> Figure:
    value = f"{after / before:.1f}x ({before:.1f} to {after:.1f} {unit})"
    return Figure(name, value, f"at most {MOST_GROWTH}x", after <= MOST_GROWTH * before)


def _tenfold(steps: int) -> Iterator[Figure]:
    for format, shape in _SHAPES.items():
        short, long = (_imported(format, steps=each) for each in (steps, 10 * steps))
        yield Figure(f"import of {steps:,} and {10 * steps:,} steps", shape)
        yield _growth("  time", short.cost.cpu_seconds, long.cost.cpu_seconds, "CPU-s")
        yield _growth("  disk", short.stored_bytes / 1e6, long.stored_bytes / 1e6, "MB")
        yield _memory("  peak memory", long)


def _streamed(megabytes: float, formats: Iterable[str]) -> Iterator[Figure]:
    for format in formats:
        for name, sizes in _LINES.items():
            page_bytes = sizes["page_bytes"]
            if format in _PAGES_A_LINE:
                name = "short messages" if page_bytes < 1000 else "1 MB lines"
                page_bytes = max(
                    1000 if format == "conversations" else 200, page_bytes // _PAGES_A_LINE[format]
                )
            done = _imported(format, megabytes=megabytes, **sizes | {"page_bytes": page_bytes})
            yield _memory(f"import of {format}, {name}", done)


def figures(quick: bool) -> Iterator[Figure]:
    yield from _tenfold(10 if quick else 1000)
    yield from _streamed(2 if quick else 500, ["claude_code"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run at small sizes")
    parser.add_argument(
        "--formats", nargs="*", choices=FORMATS, help="only the 500 MB figure, for these or all"
    )
    options = parser.parse_args()
    if options.formats is None:
        sys.exit(report(figures(options.quick)) > 0)
    sys.exit(report(_streamed(2 if options.quick else 500, options.formats or FORMATS)) > 0)

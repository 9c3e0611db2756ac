"""Kill the recorder, cut its records, fill its disk, read and delete at the wrong moment, and fuzz.

Each figure counts the faults found, and is followed by the first few of them.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from unittest.mock import patch

from fault_cases.bench import LONG, Bench, Tally
from fault_cases.cutting import cut
from fault_cases.deleting import delete_while_it_reads
from fault_cases.record_fuzz import fuzz_records
from fault_cases.recording import delete_while_it_records, fill_the_disk, kill, read_while_it_writes
from fault_cases.stream_fuzz import fuzz_streams
from measuring import Figure, report

_FAULTS_SHOWN = 5


def _campaign(bench: Bench, seed: int, quick: bool) -> Iterator[tuple[str, str, Callable[[], Tally]]]:
    """Each part's name, what it checks, and how to run it."""

    def size(full: int, small: int) -> int:
        return small if quick else full

    long, disk = size(LONG, 12), "a small tmpfs" if bench.has_small_disk else "a limit on file size"
    yield "kill -9", "finished steps", lambda: kill(bench, seed, size(200, 5), size(2, 0))
    yield "cut at a random byte", "surviving steps", lambda: cut(bench, seed, 12, size(210, 7))
    yield f"cut, {long} steps", "surviving steps", lambda: cut(bench, seed + 1, long, size(28, 7))
    yield f"full disk ({disk})", "steps", lambda: fill_the_disk(bench, seed, size(40, 2), size(1, 0))
    yield "read while it writes", "finished steps", lambda: read_while_it_writes(bench, seed, size(LONG, 3))
    yield "delete while it reads", "outcomes", lambda: delete_while_it_reads(bench, seed, 8, size(12, 1))
    yield (
        f"delete while it reads, {long} steps",
        "outcomes",
        lambda: delete_while_it_reads(bench, seed, long, size(3, 1), ("session", "JSON export")),
    )
    yield "delete while it records", "steps", lambda: delete_while_it_records(bench, seed, size(5, 1))
    yield "fuzzed records", "uses", lambda: fuzz_records(bench, seed, size(200, 6), uses_each=6)
    yield "fuzzed streams", "steps", lambda: fuzz_streams(bench.new_folder(), seed, size(600, 20))


def figures(quick: bool, seed: int = 0, only: str = "") -> Iterator[Figure]:
    with closing(Bench()) as bench:
        # No embedding model, and nothing left in the user's own folders.
        homes = {
            name: str(bench.new_folder()) for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME", "HF_HUB_CACHE")
        }
        with patch.dict(os.environ, homes, TIMEMACHINE_OFFLINE="1"):
            for name, checked, run in _campaign(bench, seed, quick):
                if only in name:
                    tally = run()
                    value = f"{len(tally.faults)} faults in {tally.cases} cases ({tally.checked:,} {checked})"
                    yield Figure(name, value, "no fault", not tally.faults)
                    yield from (Figure("", fault) for fault in tally.faults[:_FAULTS_SHOWN])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few cases of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the parts whose name holds this text")
    options = parser.parse_args()
    sys.exit(bool(report(figures(options.quick, options.seed, options.only))))

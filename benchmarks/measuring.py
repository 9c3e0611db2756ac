"""What the benchmarks share: a figure beside its target, and the cost of a command."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

TIMEMACHINE = (sys.executable, "-m", "context_time_machine")

# A child's peak memory begins at its parent's, so each command is started from a process this small.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Figure:
    """`met` is None for a figure that is only reported."""

    name: str
    value: str
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str


def cost_of(command: Sequence[object], typed: str = "") -> Cost:
    """Runs the command to its end, with `typed` as its input. It must succeed."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launcher, input=typed, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr}")
    seconds, cpu_seconds, peak = map(float, done.stderr.splitlines()[-1].split())
    return Cost(seconds, cpu_seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), done.stdout)


def report(figures: Iterable[Figure], *, with_targets: bool = True) -> int:
    """Prints each figure as it comes. Returns how many missed their target."""
    missed = 0
    for figure in figures:
        verdict = {None: "", True: "met", False: "MISSED"}[figure.met]
        target = f"[{figure.target}: {verdict}]" if figure.target and with_targets else ""
        print(f"  {figure.name:<48} {figure.value}  {target}".rstrip(), flush=True)
        missed += with_targets and figure.met is False
    return missed


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}")
    for label, *cells in rows:
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ", flush=True)

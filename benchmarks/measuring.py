"""What the benchmarks share: a figure beside its target, and the cost of a command."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

TIMEMACHINE = (sys.executable, "-m", "context_time_machine")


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
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as errors:
        given.write(typed)
        given.seek(0)
        started = time.perf_counter()
        with subprocess.Popen(
            list(map(str, command)), stdin=given, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{errors.read()}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, output)


def report(figures: Iterable[Figure], *, with_targets: bool = True) -> int:
    """Prints each figure as it comes. Returns how many missed their target."""
    missed = 0
    for figure in figures:
        verdict = {None: "", True: "met", False: "MISSED"}[figure.met]
        target = f"[{figure.target}: {verdict}]" if figure.target and with_targets else ""
        print(f"  {figure.name:<48} {figure.value}  {target}".rstrip(), flush=True)
        missed += with_targets and figure.met is False
    return missed

"""What each command costs on a run of 10,000 steps, beside the same run at 1,000 and 100."""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx
from long_run import FACT
from measuring import TIMEMACHINE, Cost, Figure, cost_of
from standard_workload import instant_server

MOST_GROWTH = 12
MOST_MEGABYTES = 300
MOST_MOVE_SECONDS = 0.020

_NO_MODEL = ("--embedding-model", "none")


class _Runs:
    """Run `aN` has N steps. `bN` is the same until its last tenth."""

    def __init__(self, store: str, sizes: tuple[int, int, int]) -> None:
        self.store = store
        self.short, self.medium, self.long = sizes

    def record(self, name: str, steps: int, *options: object) -> dict[str, Any]:
        script = Path(__file__).with_name("long_run.py")
        command = [sys.executable, script, steps, "--dir", self.store, "--name", f"{name}{steps}", *options]
        said: dict[str, Any] = json.loads(cost_of(command).output)
        files = Path(self.store, "records", said["id"]).rglob("*")
        return said | {"megabytes": sum(each.stat().st_size for each in files if each.is_file()) / 1e6}

    def cost(self, *arguments: object, typed: str = "") -> Cost:
        return cost_of([*TIMEMACHINE, *arguments, "--dir", self.store], typed)


def _growth(name: str, small: float, large: float, unit: str) -> Figure:
    value = f"{small:.1f} → {large:.1f} {unit} = {large / small:.1f}x"
    return Figure(name, value, f"at most {MOST_GROWTH}x", large <= MOST_GROWTH * small)


def _memory(name: str, cost: Cost) -> Figure:
    value = f"{cost.peak_megabytes:.0f} MB, in {cost.seconds:.1f} s"
    return Figure(
        f"{name}: memory", value, f"at most {MOST_MEGABYTES} MB", cost.peak_megabytes <= MOST_MEGABYTES
    )


def _recording(runs: _Runs) -> Iterator[Figure]:
    _, medium, long = (runs.record("a", steps) for steps in (runs.short, runs.medium, runs.long))
    yield _growth("recording: time", medium["seconds"], long["seconds"], "s")
    yield _growth("recording: disk", medium["megabytes"], long["megabytes"], "MB")
    held = list(long["megabytes_held"].values())
    earlier, later = max(held[:5]), max(held[5:])
    value = f"{earlier:.0f} MB in the first half, {later:.0f} MB in the second"
    yield Figure("recording: the agent's memory", value, "within 10%", later <= 1.1 * earlier)


def _analysis(runs: _Runs) -> Iterator[Figure]:
    for steps in (runs.medium, runs.long):
        runs.record("b", steps, "--parts-at", steps * 9 // 10)
    commands = {
        "profile": ("profile", "a{}"),
        "diagnose": ("diagnose", "a{}"),
        "fact": ("fact", "-s", "a{}", "-f", FACT, *_NO_MODEL),
        "diverge": ("diverge", "--session-a", "a{}", "--session-b", "b{}", *_NO_MODEL),
    }
    for name, words in commands.items():
        medium, long = (runs.cost(*(word.format(n) for word in words)) for n in (runs.medium, runs.long))
        yield _growth(f"{name}: time", medium.seconds, long.seconds, "s")
        yield _memory(name, long)


def _opening(runs: _Runs, repeats: int) -> Iterator[Figure]:
    for name, command in (("show", "show"), ("opening the shell", "replay")):
        pairs = [[runs.cost(command, f"a{n}") for n in (runs.short, runs.long)] for _ in range(repeats)]
        short, long = (statistics.median(each.seconds for each in side) for side in zip(*pairs, strict=True))
        value = f"{short:.2f} s at {runs.short:,} steps → {long:.2f} s = {long / short:.2f}x"
        yield Figure(f"{name}: time", value, "at most 2x", long <= 2 * short)
        yield _memory(name, pairs[-1][1])


def _moves(runs: _Runs, jumps: int) -> Figure:
    """From a command's line going into the shell's pipe to its answer coming out."""
    rng, times = random.Random(0), []
    command = [*TIMEMACHINE, "replay", f"a{runs.long}", "--dir", runs.store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        assert shell.stdin and shell.stdout
        shell.stdout.readline()
        for _ in range(jumps):
            for move in (
                f"step {rng.randint(2, runs.long - 1)}",
                "next",
                "next",
                "next",
                "step-next",
                "prev",
            ):
                started = time.perf_counter()
                print(move, file=shell.stdin, flush=True)
                shell.stdout.readline()
                assert shell.stdout.readline().startswith("[event ")
                times.append(time.perf_counter() - started)
        shell.stdin.close()
    high = statistics.quantiles(times, n=100)[-1]
    value = "median {:.1f} ms, 99% within {:.1f}, worst {:.1f}".format(
        *(1000 * each for each in (statistics.median(times), high, max(times)))
    )
    return Figure("a move in the shell", value, "under 20 ms", max(times) < MOST_MOVE_SECONDS)


def _other_commands(runs: _Runs) -> Iterator[Figure]:
    run, step = f"a{runs.long}", runs.long - 3
    yield _memory("diff", runs.cost("diff", run, 1, step))
    yield _memory(
        "timeline, info and search", runs.cost("replay", run, typed="timeline\ninfo\nsearch $500\n")
    )
    for format in ("json", "markdown", "html"):
        output = Path(runs.store, f"export.{format}")
        yield _memory(f"export as {format}", runs.cost("export", run, "--format", format, "-o", output))
    yield _memory("rerun", runs.cost("rerun", run))
    with instant_server() as url, patch.dict(os.environ, OPENAI_API_KEY="sk-benchmark-0123456789abcdef"):
        live = ("--step", step, "--base-url", url)
        # No reply passes, so there is something to search for.
        check = ("--expect-not-tool", "read_page", "--max-calls", 30, "--yes")
        yield _memory("why", runs.cost("why", run, *live, *check, "-f", FACT, *_NO_MODEL))
        yield _memory("blame", runs.cost("blame", run, *live, *check))
        yield _memory("fork", runs.cost("fork", run, *live, "--direct", "--system", "Be brief."))


def _serving(runs: _Runs) -> Iterator[Figure]:
    command = [*TIMEMACHINE, "serve", "--no-browser", "--port", "0", "--dir", runs.store]
    started, run = time.perf_counter(), f"a{runs.long}"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url, token = re.findall(r"(http://[^/]+)/\?token=(\S+)", server.stdout.readline())[0]
            headers = {"authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False) as client:
                while not client.get(f"/api/viewer/{run}/overview").json()["is_whole"]:
                    time.sleep(0.5)
                client.get(f"/api/viewer/{run}/context/{runs.long}").raise_for_status()
                client.get(f"/api/session/{run}/profile").raise_for_status()
            if (status := Path(f"/proc/{server.pid}/status")).exists():
                peak = int(re.findall(r"VmHWM:\s+(\d+)", status.read_text())[0]) * 1024 / 1e6
                yield _memory("serve", Cost(time.perf_counter() - started, 0, peak, ""))
        finally:
            server.terminate()


def figures(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as store:
        runs = _Runs(store, (10, 10, 40) if quick else (100, 1000, 10_000))
        yield from _recording(runs)
        yield from _opening(runs, 1 if quick else 7)
        yield _moves(runs, 5 if quick else 200)
        yield from _serving(runs)
        yield from _analysis(runs)
        yield from _other_commands(runs)

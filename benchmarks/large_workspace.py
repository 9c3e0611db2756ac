"""Snapshots and private copies in a repository of 5,000 files, each beside what git takes for the like."""

import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import chdir, closing, contextmanager, redirect_stderr
from pathlib import Path
from statistics import median

from measuring import Figure
from openai import OpenAI
from standard_workload import KEY, instant_server

import context_time_machine as tm
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.launch.mounted_copy import MountedCopy
from context_time_machine.replay.launch.moved_copy import MovedCopy
from context_time_machine.replay.launch.origin import Origin

_FILES_IN_A_FOLDER = 25


def figures(quick: bool) -> Iterator[Figure]:
    count, rounds = (100, 3) if quick else (5000, 41)
    with tempfile.TemporaryDirectory() as scratch, _in_a_repository(Path(scratch, "project"), count) as files:
        size = sum(file.stat().st_size for file in files)
        yield Figure(
            f"The first snapshot of {count:,} files, {size / 1e6:.0f} MB", f"{_seconds(_record):.2f} s"
        )
        yield from _changing_steps(files, rounds)
        yield _plain_steps(rounds)
        yield _copies(Path(scratch), rounds // 4 + 1)


@contextmanager
def _in_a_repository(folder: Path, count: int) -> Iterator[list[Path]]:
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwypvbgk", k=rng.randint(2, 9))) for _ in range(2000)]
    lines = ["    {} = {}({}, {})\n".format(*rng.choices(words, k=4)) for _ in range(20_000)]
    files = [
        folder / f"package{each // 500}" / f"part{each // _FILES_IN_A_FOLDER}" / f"module{each}.py"
        for each in range(count)
    ]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("def work():\n" + "".join(rng.choices(lines, k=rng.randint(20, 250))))
    with chdir(folder):
        _git("init")
        _git("add", ".")
        _git("commit", "--message", "Start")
        # As a clone's are.
        _git("repack", "-ad")
        yield files


def _git(*arguments: object) -> None:
    settings = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
    environment = {"PATH": os.environ["PATH"], "HOME": os.devnull}
    subprocess.run(["git", *settings, *map(str, arguments)], env=environment, capture_output=True, check=True)


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


@tm.tool
def _append(path: str) -> None:
    with open(path, "a") as file:
        file.write("    pass\n")


def _record() -> Path:
    """Quietly, since the recorder remarks on a run that calls no model."""
    with redirect_stderr(None), tm.record() as run:
        tm.now()
    return run.path


def _stored_bytes() -> int:
    return sum(file.stat().st_size for file in Path(".timemachine/workspace-objects").glob("??/*"))


def _changing_steps(files: list[Path], rounds: int) -> Iterator[Figure]:
    """The whole of the recorded tool is counted, and not only its snapshot."""
    ours, gits, before = [], [], _stored_bytes()
    # Until then git reads a file that is as new as its index.
    time.sleep(1)
    _git("status")
    with redirect_stderr(None), tm.record():
        for file in random.Random(0).sample(files, rounds):
            ours.append(_seconds(_append, str(file)))
            gits.append(_seconds(_git, "--no-optional-locks", "status", "--porcelain"))
    ratio = median(ours) / median(gits)
    value = f"{median(ours) * 1e3:.2f} ms, {ratio:.2f}x git status"
    yield Figure("A tool that changes one file", value, "1.5x", ratio <= 1.5)
    growth = (_stored_bytes() - before) / rounds
    yield Figure("What that adds to the store", f"{growth / 1e3:.1f} KB", "10 KB", growth <= 10e3)


def _plain_steps(rounds: int) -> Figure:
    """Two recordings take turns, a step each. One of them takes snapshots."""
    times: dict[bool, list[float]] = {True: [], False: []}
    with instant_server() as url, OpenAI(base_url=url, api_key=KEY) as client:

        def step() -> None:
            client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "Go on."}])

        def steps(takes_snapshots: bool) -> Generator[float, None, None]:
            with tm.record(workspace=takes_snapshots):
                while True:
                    yield _seconds(step)

        with closing(steps(True)) as watched, closing(steps(False)) as unwatched:
            for turn in range(40 * rounds):
                takes_snapshots = turn % 4 in (1, 2)
                times[takes_snapshots].append(next(watched if takes_snapshots else unwatched))
    added, bare = median(times[True]) - median(times[False]), median(times[False])
    value = f"{added * 1e3:+.3f} ms on {bare * 1e3:.2f} ms"
    return Figure("A step that runs no tool", value, "within 2%, which is noise", added <= 0.02 * bare)


def _copies(scratch: Path, rounds: int) -> Figure:
    record = Record(_record())

    def copy(private: Path) -> None:
        origin = Origin.of(record, os.getcwd())
        kind = MountedCopy if MountedCopy.is_possible(origin) else MovedCopy
        workspace = kind(origin, str(private), command=["true"])
        subprocess.run(workspace.command(["true"]), cwd=workspace.start_in, check=True)

    ours, gits = [], []
    for each in range(rounds):
        ours.append(_seconds(copy, scratch / f"copy{each}"))
        gits.append(_seconds(_git, "worktree", "add", "--detach", scratch / f"worktree{each}"))
    ratio = median(ours) / median(gits)
    return Figure("A private copy", f"{median(ours):.2f} s, {ratio:.2f}x git worktree add", "1x", ratio <= 1)

"""What recording costs on the standard workload, beside four other recorders, and how long a replay takes.

The first run installs the peers from PyPI into .venv-peers.
"""

import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from contenders import CONTENDERS, OUR_RERUN, OURS, SDK_ALONE, UNRECORDED, VCRPY_REPLAY
from measuring import Figure
from standard_workload import STEPS
from taking_turns import Answer, Heat, heat

_MOST_ADDED_SHARE = 0.05
_MOST_OF_A_PEERS_TIME = 0.25
_MOST_DISK_RATIO = 3
_MOST_RERUN_RATIO = 1.1
_UNFELT_SECONDS = 0.001


@dataclass(frozen=True)
class _Plan:
    # Who is in each round, beside the unrecorded agent. The first has every recorder.
    rounds: list[list[str]]
    replay_rounds: list[list[str]]
    steps: int
    steps_before_kill: int


_PEERS = [name for name, each in CONTENDERS.items() if each.is_peer and not each.replays]
# The other peers cost so much more that one round places them.
# These then run by themselves, since a peer that writes 200 KB a step also slows whoever comes after it.
_PAIRS = [[OURS], ["rewind-agent"], [OURS], ["backspin"], [OURS]] * 2
_REPLAYS = [SDK_ALONE, OUR_RERUN]
_FULL = _Plan([[OURS, *_PEERS], *_PAIRS], [[*_REPLAYS, VCRPY_REPLAY], *[_REPLAYS] * 2], STEPS, 40)
_QUICK = _Plan([[OURS]], [_REPLAYS], 10, 4)


@dataclass(frozen=True)
class _Run:
    opening: Answer
    steps: list[Answer]
    closing: Answer

    def total(self, measure: str) -> float:
        return sum(step[measure] for step in self.steps)

    @property
    def step_seconds(self) -> float:
        return (self.opening["seconds"] + self.total("seconds")) / len(self.steps)

    @property
    def step_cpu(self) -> float:
        return self.closing["cpu"] / len(self.steps)

    @property
    def seconds(self) -> float:
        return self.opening["seconds"] + self.total("seconds") + self.closing["seconds"]


def _folders(root: Path, names: list[str]) -> dict[str, Path]:
    return {name: root / name for name in (UNRECORDED, *names)}


def _begin(running: Heat, steps: int) -> tuple[dict[str, Answer], list[dict[str, Answer]]]:
    return running.in_turn("open"), [running.in_turn("step") for _ in range(steps)]


def _run(running: Heat, steps: int) -> dict[str, _Run]:
    opening, turns = _begin(running, steps)
    closing = running.in_turn("close")
    return {name: _Run(opening[name], [turn[name] for turn in turns], closing[name]) for name in opening}


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:+.2f} ms"


def _figure(name: str, label: str, value: str, target: str, met: bool) -> Figure:
    """A target is for us alone."""
    return Figure(f"{label}: {name}", value, *((target, met) if name == OURS else ()))


def _kill_midway(running: Heat, steps: int) -> list[dict[str, Answer]]:
    """Kills each agent in the step that follows these."""
    _, turns = _begin(running, steps - 1)
    for entrant in running.entrants.values():
        # With no pause in between, in which a timer could save what a kill would have lost.
        entrant.ask("step")
        entrant.tell("step")
        time.sleep(0.002)
        entrant.kill()
    return turns


def _cost_figures(rounds: list[dict[str, _Run]], survivors: list[str]) -> Iterator[Figure]:
    """Each run is compared with the unrecorded one of its own round."""
    recorders = [name for name in CONTENDERS if name in rounds[0] and name != UNRECORDED]
    shares: defaultdict[str, list[float]] = defaultdict(list)
    cpu_shares: defaultdict[str, list[float]] = defaultdict(list)
    for runs in rounds:
        for name, run in runs.items():
            shares[name].append(run.step_seconds / runs[UNRECORDED].step_seconds - 1)
            cpu_shares[name].append(run.step_cpu / runs[UNRECORDED].step_cpu - 1)
    step = median(runs[UNRECORDED].step_seconds for runs in rounds)
    step_cpu = median(runs[UNRECORDED].step_cpu for runs in rounds)
    yield Figure("unrecorded step", f"{step * 1000:.1f} ms, {step_cpu * 1000:.1f} ms of CPU")
    for name in recorders:
        share, each = median(shares[name]), shares[name]
        spread = f" (rounds: {min(each):.1%} to {max(each):.1%})" if len(each) > 1 else ""
        value = f"{_ms(share * step)} = {share:.1%}{spread}"
        yield _figure(name, "added time", value, "at most 5%", share <= _MOST_ADDED_SHARE)
    crowded = shares[OURS][0]
    yield Figure("added time: ours, in the round with every peer", f"{crowded:.1%}")
    if survivors:
        fastest = min(survivors, key=lambda name: median(shares[name]))
        ours, theirs = median(shares[OURS]), median(shares[fastest])
        yield Figure(
            "against the fastest peer that survives kill -9",
            f"{ours / theirs:.2f} of {fastest}'s",
            "at most 0.25",
            ours <= _MOST_OF_A_PEERS_TIME * theirs,
        )
    lowest = min(recorders, key=lambda name: median(cpu_shares[name]))
    for name in recorders:
        closing = median(runs[name].closing["seconds"] for runs in rounds if name in runs)
        value = f"{_ms(median(cpu_shares[name]) * step_cpu)} a step; closing takes {closing:.3f} s"
        yield _figure(name, "added CPU", value, "the lowest", lowest == OURS)


def _disk_figures(root: Path, read: Mapping[str, Answer], steps: int, *, stream: bool) -> Iterator[Figure]:
    last_request = read[OURS]["last_request"]
    yield Figure("last request", f"{last_request / 1000:,.0f} KB")
    for name in read:
        files = [path.stat() for path in (root / name).rglob("*") if path.is_file()]
        size, blocks = sum(file.st_size for file in files), sum(file.st_blocks * 512 for file in files)
        value = (
            f"{size / 1000:,.0f} KB = {size / last_request:.2f}x; "
            f"in blocks {blocks / 1000:,.0f} KB = {blocks / last_request:.2f}x"
        )
        if stream:
            yield Figure(f"files: {name}", value)
        else:
            yield _figure(name, "files", value, "sizes at most 3x", size <= _MOST_DISK_RATIO * last_request)
    for name in read:
        whole = int(read[name]["steps"])
        yield _figure(name, "steps read back", f"{whole} of {steps}", "all", whole == steps)


def _replay_figures(rounds: list[dict[str, _Run]]) -> Iterator[Figure]:
    rerun = median(runs[OUR_RERUN].seconds for runs in rounds)
    yield Figure("our rerun", f"{rerun:.2f} s")
    to_building = median(runs[OUR_RERUN].seconds / runs[SDK_ALONE].total("until_built") for runs in rounds)
    to_sdk = median(runs[OUR_RERUN].seconds / runs[SDK_ALONE].total("seconds") for runs in rounds)
    yield Figure(
        "against the SDK building the requests",
        f"{to_building:.2f}x of {rerun / to_building:.2f} s",
        "at most 1.1x",
        to_building <= _MOST_RERUN_RATIO,
    )
    yield Figure("against that, and its reading the replies", f"{to_sdk:.2f}x of {rerun / to_sdk:.2f} s")
    if theirs := rounds[0].get(VCRPY_REPLAY):
        ratio = rounds[0][OUR_RERUN].seconds / theirs.seconds
        yield Figure(
            "against vcrpy's replay", f"{ratio:.2f}x of {rerun / ratio:.2f} s", "under 1x", ratio < 1
        )


def _figures(root: Path, plan: _Plan, *, stream: bool) -> Iterator[Figure]:
    path, recorders, finished = "/streamed" if stream else "", plan.rounds[0], plan.steps_before_kill
    with heat(_folders(root / "killed", recorders), path and f"{path}/paced") as running:
        turns = _kill_midway(running, finished)
    for name in recorders if stream else ():
        delay = median(turn[name]["until_reply"] - turn[UNRECORDED]["until_reply"] for turn in turns)
        yield _figure(name, "first chunk", _ms(delay), "under 1 ms", delay < _UNFELT_SECONDS)

    with heat(_folders(root, recorders), path) as running:
        rounds = [_run(running, plan.steps)]
        read, kept = running.read_back(root), running.read_back(root / "killed")
    survivors = [name for name in recorders if kept[name]["steps"] >= finished]
    for name in recorders:
        value = f"{min(kept[name]['steps'], finished)} of {finished} finished steps"
        yield _figure(name, "kept after kill -9", value, "all", name in survivors)
    yield from _disk_figures(root, {name: read[name] for name in recorders}, plan.steps, stream=stream)

    for seed, names in enumerate(plan.rounds[1:], 1):
        with heat(_folders(root / "again", names), path, seed) as running:
            rounds.append(_run(running, plan.steps))
        shutil.rmtree(root / "again")
    yield from _cost_figures(rounds, [name for name in survivors if name != OURS])

    replays = []
    for seed, names in enumerate(plan.replay_rounds):
        with heat({name: root / (CONTENDERS[name].replays or name) for name in names}, path, seed) as running:
            replays.append(_run(running, plan.steps))
    yield from _replay_figures(replays)


def figures(quick: bool) -> Iterator[Figure]:
    for stream in (False, True):
        yield Figure("Streamed" if stream else "Not streamed", "")
        with tempfile.TemporaryDirectory() as root:
            yield from _figures(Path(root), _QUICK if quick else _FULL, stream=stream)

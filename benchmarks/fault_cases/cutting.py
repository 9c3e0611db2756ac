"""Records cut short, as by a power loss or an interrupted copy.

The agent reports how long each file was after each step. A step's own data survived if no file was cut
below that, and its snapshot is whole.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import context_time_machine as tm
from context_time_machine.common.errors import BadInput, DamagedRecord
from fault_cases.bench import Bench, Run, Tally, require
from fault_cases.front_ends import command, command_json
from fault_cases.model import mark_of

LINE_FILES = ("events.jsonl", "messages.jsonl", "payloads.jsonl", "streams.jsonl")
TARGETS = (*LINE_FILES, "contexts", "metadata.json", "all")

# Of a long record, each cut has this many steps opened at random, and as many where the loss begins.
_SAMPLE = 12
_VERSION_BYTES = len('{\n "format_version": 1,\n')


class Specimen:
    """A whole record, which is cut where it lies, so that anything remembered about it goes stale."""

    def __init__(self, bench: Bench, run: Run) -> None:
        self._bench, self._store, self._folder = bench, run.store, run.folder
        session = tm.load(self._folder)
        bench.require_finished(session, run.told["step"], run.told["tool"])
        sizes = dict(run.told["sizes"])
        self._sizes = {turn.turn_number: sizes[mark_of(turn.request)] for turn in session.turns}
        self._snapshots = {step: f"contexts/step-{step:03d}.json" for step in self._sizes}
        names = (*LINE_FILES, "metadata.json", *self._snapshots.values())
        self._whole = {name: (self._folder / name).read_bytes() for name in names}

    def cut(self, rng: random.Random, target: str) -> int:
        """Returns how many surviving steps were opened."""
        snapshots = list(self._snapshots.values())
        names = {
            "contexts": [rng.choice(snapshots)],
            "all": [*LINE_FILES, *snapshots[rng.randrange(len(snapshots)) :][:20]],
        }.get(target, [target])
        # A file that lacks only its last newline has lost nothing.
        kept = {name: rng.randrange(len(self._whole[name]) - 1) for name in names}
        # Part of a version is refused, as any unknown version is.
        if kept.get("metadata.json", _VERSION_BYTES) < _VERSION_BYTES:
            kept["metadata.json"] = 0
        survivors = [
            step
            for step, sizes in self._sizes.items()
            if self._snapshots[step] not in kept
            and all(kept.get(name, sizes[name]) >= sizes[name] for name in LINE_FILES)
        ]
        with self._cut_to(kept, rng):
            return self._check(rng, survivors, kept)

    @contextmanager
    def _cut_to(self, kept: dict[str, int], rng: random.Random) -> Iterator[None]:
        # After a power loss, a file may have its full length and end in zeros.
        has_zeros = rng.random() < 0.25
        for name, size in kept.items():
            whole = self._whole[name]
            (self._folder / name).write_bytes(whole[:size].ljust(len(whole) * has_zeros, b"\0"))
            if name.startswith("contexts") and rng.random() < 0.3:
                (self._folder / name).unlink()
        try:
            yield
        finally:
            for name in kept:
                (self._folder / name).write_bytes(self._whole[name])

    def _check(self, rng: random.Random, survivors: list[int], kept: dict[str, int]) -> int:
        (listed,) = command_json(self._store, "sessions")
        session = tm.load(self._folder)
        if kept.keys() & {"events.jsonl", "metadata.json"}:
            require("completed" not in (session.status, listed["status"]), "it claims to be whole")
        steps = list(self._sizes)
        if len(steps) > 3 * _SAMPLE:
            edge = min(self._sizes.keys() - survivors, default=len(steps))
            steps = [*rng.sample(steps, _SAMPLE), *steps[max(0, edge - _SAMPLE // 2) :][:_SAMPLE]]
        for step in steps:
            try:
                mark = self._bench.true_mark(session.turn(step).to_dict())
                require(mark or step not in survivors, f"step {step} survived, but is not complete")
            except (DamagedRecord, BadInput) as error:
                require(step not in survivors, f"step {step} survived, but: {error}")
                require(_names_the_cause(str(error), kept), f"the cause is not named: {error}")
        for step in survivors[-1:]:
            command(self._store, "show", "last", "--step", step)
            shown = command(self._store, "replay", "last", typed=f"step {step}\ncontext")
            require("error: " not in shown, f"step {step} survived, but the shell says {shown[-200:]!r}")
        with suppress(DamagedRecord, BadInput):
            command(self._store, "show", "last")
        return len(set(steps).intersection(survivors))


def _names_the_cause(message: str, kept: dict[str, int]) -> bool:
    return any(cause in message for cause in (*(Path(name).name for name in kept), "incomplete"))


def cut(bench: Bench, seed: int, steps: int, cuts: int, targets: tuple[str, ...] = TARGETS) -> Tally:
    rng, tally = random.Random(seed), Tally()
    run = bench.start(steps=steps, seed=seed, threads=1 + seed % 2 * 2, tells_sizes=True, is_varied=True)
    specimen = Specimen(bench, run.wait())
    for number in range(cuts):
        target = targets[number % len(targets)]
        with tally.case(f"cut {number}, of {target}"):
            tally.checked += specimen.cut(random.Random(rng.random()), target)
    return tally

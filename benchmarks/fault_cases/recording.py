"""Faults that befall a run while it is recorded."""

import json
import random
import shutil
import time
from contextlib import suppress

import context_time_machine as tm
from fault_cases.bench import LONG, Bench, Run, Tally, require
from fault_cases.front_ends import Api, command, command_json


def kill(bench: Bench, seed: int, kills: int, long_kills: int = 0) -> Tally:
    """A fifth come while the record is created, and a fifth while it is closed."""
    rng, tally = random.Random(seed), Tally()
    told = bench.start(steps=2).wait().told
    calls = {"creating": told["created"][0], "closing": told["closed"][0]}
    for number in range(kills):
        phase = ("closing", "running", "creating", "running", "running")[number % 5]
        is_long = number < long_kills
        steps = LONG if is_long else 12 if phase == "running" else 3
        options = {"steps": steps, "seed": rng.getrandbits(32), "threads": rng.choice([1, 3])}
        with tally.case(f"kill {number}, while {phase}"):
            if phase == "running":
                run = bench.start(**options, lingers=True).until("created")
                run.until("step", rng.randrange(steps - 12, steps))
                time.sleep(rng.uniform(0, 0.01))
                run.kill()
            else:
                run = bench.start(**options, dies_while=phase, dies_at_call=rng.randrange(calls[phase]))
            tally.checked += _require_survival(bench, run.wait(), phase)
    return tally


def _require_survival(bench: Bench, run: Run, phase: str) -> int:
    listed = command_json(run.store, "sessions")
    if not listed and not run.told["created"]:
        return 0
    require(len(listed) == 1, "`sessions` does not list the record")
    statuses = ("incomplete",) if phase == "running" else ("incomplete", "completed")
    require(listed[0]["status"] in statuses, f"it is listed as {listed[0]['status']}: {listed[0]['problem']}")
    require(listed[0]["steps"] >= len(run.told["step"]), "`sessions` counts too few steps")
    return bench.require_finished(tm.load("last", dir=run.store), run.told["step"], run.told["tool"])


def fill_the_disk(bench: Bench, seed: int, runs: int, long_runs: int = 0) -> Tally:
    """Some disks are full from the start, and some to the end."""
    rng, tally = random.Random(seed), Tally()
    for number in range(runs):
        steps = LONG if number < long_runs else 10
        full_at = -1 if number % 5 == 3 else rng.randrange(steps - 6)
        freed_at = None if number % 5 == 4 else full_at + rng.randint(2, 5)
        room = rng.randrange(12_000)
        with tally.case(f"full disk {number}, from step {full_at + 1}, with room for {room} bytes"):
            run = bench.start(
                steps=steps, seed=rng.getrandbits(32), full_at=full_at, freed_at=freed_at, room=room
            )
            told = run.wait().told
            require(len(told["tool"]) == steps and told["closed"], "the agent did not go on")
            require(len(told["warning"]) <= 1, f"it warned more than once: {told['warning']}")
            session = tm.load("last", dir=run.store)
            safe = told["step"]
            if told["warning"]:
                safe = safe[: max(0, full_at)] + safe[steps if freed_at is None else freed_at :]
                require(session.metadata["gaps"] or session.status == "incomplete", "it claims to be whole")
            if told["warning"] and freed_at is not None:
                events = command(run.store, "replay", "last", typed="list all")
                require("events are missing" in events, "no event marks the gap")
            tally.checked += bench.require_finished(session, safe, safe)
            command(run.store, "profile", "last")
    return tally


def read_while_it_writes(bench: Bench, seed: int, steps: int) -> Tally:
    """The agent never waits for the reader. A case is one look through every front end."""
    rng, tally = random.Random(seed), Tally()
    for threads in (1, 3):
        run = bench.start(steps=steps, seed=rng.getrandbits(32), threads=threads, lingers=True)
        api, finished, total = Api(run.store), 0, steps // threads * threads
        while finished < total:
            finished = min(total, finished + rng.randint(1, max(2, steps // 8)))
            with tally.case(f"reading after {finished} steps in {threads} threads"):
                tally.checked += _look(bench, run.until("step", finished), api, rng)
        run.kill()
    return tally


def _look(bench: Bench, run: Run, api: Api, rng: random.Random) -> int:
    finished = len(run.told["step"])
    session = tm.load("last", dir=run.store)
    (listed,) = command_json(run.store, "sessions")
    require(listed["status"] == "recording", f"it is listed as {listed['status']}")
    require(listed["steps"] >= finished, "`sessions` counts too few steps")
    bench.true_mark(command_json(run.store, "show", "last"))
    turn = rng.choice([each for each in session.turns[-8:] if each.status == "complete"])
    require(bench.true_mark(command_json(run.store, "show", "last", "--step", turn.turn_number)), "not shown")
    command(run.store, "profile", "last")
    served = json.loads(api.ask(f"session/last/turn/{turn.turn_number}"))["messages"]
    same = [each["content"] for each in served] == [each.content for each in turn.messages]
    require(same, "the server shows other messages")
    api.ask(rng.choice(["sessions", "session/last/profile", "viewer/last/overview", "viewer/last/steps"]))
    # Last, since a session must stay true while its record grows.
    return bench.require_finished(session, run.told["step"], run.told["tool"])


def delete_while_it_records(bench: Bench, seed: int, runs: int) -> Tally:
    """Our commands refuse. `rm -r` cannot be refused, and the agent must go on."""
    rng, tally = random.Random(seed), Tally()
    for number in range(runs):
        with tally.case(f"deleting {number}, by our commands"):
            run = bench.start(steps=8, seed=number, lingers=True).until("step", rng.randint(1, 4))
            with suppress(tm.TimeMachineError):
                command(run.store, "delete", "last")
            command(run.store, "clear", "--yes")
            run.until("tool", 8).kill()
            tally.checked += _require_survival(bench, run, "running")
        with tally.case(f"deleting {number}, by rm -r"):
            run = bench.start(steps=24, seed=number, threads=rng.choice([1, 3])).until(
                "step", rng.randint(1, 4)
            )
            shutil.rmtree(rng.choice([run.store, run.folder]), ignore_errors=True)
            told = run.wait().told
            require(len(told["tool"]) == 24 and told["closed"], "the agent did not go on")
            require(len(told["warning"]) <= 1, f"it warned more than once: {told['warning']}")
            command(run.store, "sessions")
            command(run.store, "clear", "--yes")
    return tally

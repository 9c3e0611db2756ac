"""Start-up, a store of 5,000 records, and one question across some hundreds of them.

The stores are copies of runs recorded through the openai SDK, of 10 to 60 steps. Of each 20 records, one is
incomplete, two failed, two are forks, two are samples and three are child processes'. Every command is a new
process, and the store has no index to warm.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from long_run import FACT, page_text
from measuring import TIMEMACHINE, Cost, Figure, cost_of
from openai import OpenAI
from standard_workload import instant_server

import context_time_machine as tm

_LENGTHS = (10, 20, 30, 45, 60, 25, 15)
_DAYS = 60


def _record_originals(store: Path) -> list[Path]:
    """Each slides a window over its history, so the longer ones lose the fact."""

    @tm.tool
    def read_page(page: int) -> str:
        return page_text(page)

    paths = []
    with instant_server() as url, OpenAI(base_url=url, api_key="sk-benchmark-0123456789abcdef") as client:
        for number, steps in enumerate(_LENGTHS):
            system: Any = {"role": "system", "content": "You read a long report, a page at a time."}
            history: list[Any] = [{"role": "user", "content": f"Read on. {FACT}"}]
            with tm.record(f"agent-{number}", dir=store) as run:
                for _ in range(steps):
                    reply: Any = client.chat.completions.create(model="gpt-4o", messages=[system, *history])
                    call = reply.choices[0].message.tool_calls[0]
                    result = read_page(**json.loads(call.function.arguments))
                    history.append({"role": "assistant", "content": None, "tool_calls": [call.model_dump()]})
                    history.append({"role": "tool", "tool_call_id": call.id, "content": result})
                    history = history[-(30 + 4 * number) :]
            assert run.path is not None
            paths.append(run.path)
    return paths


def _fill(store: Path, originals: list[Path], count: int) -> Path:
    now, root = datetime.now(UTC), ""
    for number in range(count):
        original, kind = originals[number % len(originals)], number % 20
        started = now - timedelta(days=_DAYS * (count - number) / count)
        folder = store / "records" / f"{1000 + number}-{started:%Y%m%dT%H%M%S}"
        shutil.copytree(
            original, folder, copy_function=os.link, ignore=shutil.ignore_patterns("metadata.json")
        )
        metadata = json.loads((original / "metadata.json").read_text())
        ended = started + timedelta(seconds=40)
        metadata |= {"id": folder.name, "started_at": started.isoformat(), "ended_at": ended.isoformat()}
        if kind == 0:
            root = folder.name
        elif kind <= 3:
            metadata |= {"spawned_by": root, "block": None}
        elif kind <= 7:
            sample = {"variant": "edited", "number": kind - 5, "group": root} if kind > 5 else None
            metadata |= {"parent": root, "fork_step": 3, "sample": sample}
        elif kind <= 9:
            error = {"type": "builtins:ValueError", "message": "no", "traceback": "  File agent.py\n" * 40}
            metadata |= {"status": "failed", "error": error}
        elif kind == 10:
            metadata |= {"status": "recording", "ended_at": None, "events_bytes": 0, "totals": {}}
        (folder / "metadata.json").write_text(json.dumps(metadata, indent=1))
    return store


def _median(command: list[object], repeats: int) -> float:
    return statistics.median(cost_of(command).seconds for _ in range(repeats))


def _start_up(repeats: int) -> Iterator[Figure]:
    commands: dict[str, list[object]] = {
        "import openai": [sys.executable, "-c", "import openai"],
        "import context_time_machine": [sys.executable, "-c", "import context_time_machine"],
        "timemachine --help": [*TIMEMACHINE, "--help"],
    }
    # In turns, so that a machine's drift falls on all alike.
    rounds = [[cost_of(each).seconds for each in commands.values()] for _ in range(repeats)]
    openai, *ours = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("import openai", f"{openai:.2f} s")
    for name, seconds in zip(list(commands)[1:], ours, strict=True):
        yield Figure(
            name, f"{seconds:.3f} s, {seconds / openai:.0%} of that", "at most 25%", seconds <= openai / 4
        )


def _listing(store: Path, count: int, repeats: int) -> Iterator[Figure]:
    command: list[object] = [*TIMEMACHINE, "--dir", store]
    assert len(json.loads(cost_of([*command, "sessions", "--json"]).output)) == count
    for words in ("sessions", "sessions --json", "sessions --name agent-1 --since 7d"):
        seconds = _median([*command, *words.split()], repeats)
        yield Figure(f"{words}, {count:,} records", f"{seconds:.2f} s", "within 1 s", seconds <= 1)
    for words in ("delete last", "delete agent-3", f"clear --yes --older-than {_DAYS // 2}d", "clear --yes"):
        cost = cost_of([*command, *words.split(), "--json"])
        yield Figure(words, f"{cost.seconds:.2f} s, {len(json.loads(cost.output)['deleted']):,} removed")


def _across(store: Path, count: int) -> Iterator[Figure]:
    def figure(name: str, cost: Cost) -> Figure:
        return Figure(name, f"{cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB in the largest process")

    for name, words in {"fact": ["--fact", FACT], "profile": []}.items():
        command: list[object] = [*TIMEMACHINE, "--dir", store, name, "--all", "--forks", "--json", *words]
        # Any download, and the vectors of these few runs, are then behind both.
        cost_of([*command, "--since", f"{_DAYS * len(_LENGTHS) / count + 1:.1f}d"])
        alone, together = cost_of([*command, "--jobs", 1]), cost_of(command)
        assert alone.output == together.output
        assert json.loads(alone.output)["results"][0]["summary"]["runs"] == count
        yield figure(f"{name} --all, {count:,} records, one process", alone)
        yield figure(f"{name} --all, {count:,} records, by default", together)


def figures(quick: bool) -> Iterator[Figure]:
    listed, analysed, repeats = (100, 8, 1) if quick else (5000, 300, 5)
    yield from _start_up(repeats)
    with tempfile.TemporaryDirectory() as folder:
        originals = _record_originals(Path(folder, "originals"))
        yield from _listing(_fill(Path(folder, "listed"), originals, listed), listed, repeats)
        yield from _across(_fill(Path(folder, "analysed"), originals, analysed), analysed)

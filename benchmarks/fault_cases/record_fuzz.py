"""Damage one file of a real record, and use it in every way. Each gives a result or an error of ours."""

import base64
import random
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import context_time_machine as tm
from fault_cases.bench import Bench, Tally, require
from fault_cases.cutting import LINE_FILES
from fault_cases.front_ends import Api, command
from fault_cases.model import ROOT
from fault_cases.mutation import bounded, compact, mutated_bytes, mutated_json, parsed, shuffled

_FACT = "Refunds over $500 need a manager"
_SHELL = "info\ntimeline\nlist all\nsearch a\ntokens\nlimit 50\ncontext full\nlimit off\nsn\ndiff\n"
_RAW_FAILURE = re.compile(r"could not be read to its end: (?!Recursion)\w+Error\(.{0,80}")


def fuzz_records(bench: Bench, seed: int, cases: int, uses_each: int = 100) -> Tally:
    """Every step is opened each time, and `uses_each` of the other uses are drawn."""
    tally, store = Tally(), bench.new_folder()
    fresh = bench.start(steps=7, seed=1, is_varied=True).wait().folder
    originals = [fresh, fresh, *sorted((ROOT / "tests" / "fixtures").glob("format-*"))]
    for number, original in enumerate(originals):
        shutil.copytree(original, store / "records" / f"whole-{number}")
    for number in range(seed, seed + cases):
        rng, which = random.Random(number), number % len(originals)
        folder = shutil.copytree(originals[which], store / "records" / f"damaged-{number}")
        names = [_damage(rng, folder) for _ in range(rng.choice([1, 1, 2]))]
        uses = list(_uses(rng, store, folder.name, f"whole-{which}"))
        tally.cases += 1
        for name, use in [uses[0], *rng.sample(uses[1:], min(uses_each, len(uses) - 1))]:
            with tally.part(f"seed {number}, {' and '.join(names)}, {name}"), bounded():
                tally.checked += 1
                with suppress(tm.TimeMachineError):
                    hidden = _RAW_FAILURE.search(use())
                    require(not hidden, f"it shows {hidden and hidden[0]}")
        shutil.rmtree(folder)
    return tally


def _damage(rng: random.Random, folder: Path) -> str:
    snapshot = rng.choice(sorted(folder.glob("contexts/*"))).relative_to(folder)
    name = rng.choice([*LINE_FILES, "events.jsonl", "events.jsonl", "metadata.json", str(snapshot)])
    data, roll = (folder / name).read_bytes(), rng.random()
    lines = data.splitlines() if name in LINE_FILES else [data]
    if roll < 0.15 or not lines:
        data = mutated_bytes(rng, data)
    elif roll < 0.25:
        data = b"".join(line + b"\n" for line in shuffled(rng, lines))
    else:
        at = rng.randrange(len(lines))
        lines[at] = _mutated_line(rng, lines[at], lines)
        data = b"\n".join([*lines, b""])
    (folder / name).write_bytes(data)
    return name


def _mutated_line(rng: random.Random, line: bytes, lines: list[bytes]) -> bytes:
    fields = parsed(line)
    with suppress(TypeError, LookupError, ValueError, zlib.error):
        events = zlib.decompress(base64.b64decode(fields["zlib"])).split(b"data: ")
        if rng.random() < 0.8:
            at, relatives = rng.randrange(len(events)), [parsed(each.partition(b"\n")[0]) for each in events]
            # Padded, since a stream that is too short is refused before it is read.
            events[at] = (compact(mutated_json(rng, relatives[at], relatives)) + b"\n\n").rjust(
                len(events[at])
            )
            return compact(
                fields | {"zlib": base64.b64encode(zlib.compress(b"data: ".join(events))).decode()}
            )
    return compact(mutated_json(rng, fields, list(map(parsed, lines))))


def _open_every_step(store: Path, name: str) -> str:
    session = tm.load(name, dir=store)
    for turn in session.turns:
        with suppress(tm.TimeMachineError):
            turn.to_dict()
    for run in session.tool_runs:
        with suppress(tm.TimeMachineError):
            _ = run.arguments, run.result, run.yielded
    return str([session.metadata, session.notes, session.max_tokens, session.system_calls])


def _uses(rng: random.Random, store: Path, name: str, whole: str) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "every step", partial(_open_every_step, store, name)
    step = rng.choice([1, 2, 2, 3])
    for words in (
        ["sessions"],
        ["show", name, "--step", str(step)],
        ["profile", name],
        ["diff", name, "1", "2"],
        ["fact", "--session", name, "--fact", _FACT],
        ["diverge", "--session-a", whole, "--session-b", name],
    ):
        yield words[0], partial(command, store, *words, *rng.choice([[], [], ["--json"]]))
    for format in ("html", "md", "json"):
        flags = rng.choice([[], ["--redact", "manager"]])
        yield (
            f"export {format}",
            partial(command, store, "export", name, "-o", store / f"out.{format}", *flags),
        )
    typed = _SHELL + "goto 1\n" + "show\nnext\n" * 36 + f"fork {step}\nshow\ndrop 0\ncancel\n"
    yield "shell", partial(command, store, "replay", name, typed=typed)
    api = Api(store)
    panels = ("overview", "steps", f"context/{step}", f"context/{step}/rows", f"context/{step}/raw")
    for route in (
        "sessions",
        *(f"session/{name}/{each}" for each in ("profile", f"turn/{step}")),
        *(
            f"viewer/{name}/{each}"
            for each in (*panels, f"lost/{step}", f"versus/{whole}", f"versus/{whole}/0")
        ),
    ):
        yield route, partial(api.ask, route)
    yield "the fact route", partial(api.ask, f"viewer/{name}/fact", {"fact_text": _FACT})

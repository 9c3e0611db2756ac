"""A record that is deleted at a random moment of being read."""

import json
import random
import shutil
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import context_time_machine as tm
from fault_cases.bench import Bench, Tally, require
from fault_cases.front_ends import Api, command
from fault_cases.tripwire import Tripwire

_NAME = "doomed"
# The last two are for a record that went before it was found.
_CLEAR_ERRORS = ("was deleted", f"no record '{_NAME}'", "there is no session")


def _session(store: Path) -> str:
    session = tm.load(_NAME, dir=store)
    return json.dumps([turn.to_dict() for turn in session.turns[:: 1 + session.turn_count // 10]])


def _shell(store: Path) -> str:
    shown = command(store, "replay", _NAME, typed="step 2\ncontext\nstep 5\nshow\ndiff\ntimeline\nhelp")
    require("step-next" in shown, "the shell did not carry on")
    for line in shown.splitlines():
        if line.startswith("error: "):
            raise tm.TimeMachineError(line)
    return shown


def _server(store: Path) -> str:
    api = Api(store)
    try:
        answers = [api.ask(f"session/{_NAME}/{route}") for route in ("turn/2", "turn/5", "profile")]
        return "".join([*answers, api.ask(f"session/{_NAME}/export", {"format": "json"})])
    finally:
        api.ask("sessions")


def _export(format: str, store: Path, *flags: str) -> str:
    output = store / f"report.{format}"
    output.unlink(missing_ok=True)
    try:
        command(store, "export", _NAME, "--output", output, *flags)
    except tm.TimeMachineError:
        require(not output.exists(), "a failed export left a file")
        raise
    return output.read_text()


def _listing(store: Path) -> str:
    for each in tm.sessions(dir=store):
        require(each.status == "completed", f"it is listed as {each.status}: {each.problem}")
    return ""


READERS: dict[str, Callable[[Path], str]] = {
    "session": _session,
    "shell": _shell,
    "server": _server,
    "sessions": _listing,
    "profile": lambda store: command(store, "profile", _NAME),
    "JSON export": partial(_export, "json"),
    "masked export": lambda store: _export("json", store, "--redact", "manager"),
    "Markdown export": partial(_export, "md"),
    "HTML export": partial(_export, "html"),
}


def _delete(means: str, folder: Path, started: ExitStack) -> None:
    if means == "rm -r":
        # Not waited for, so that the reader may meet half a record.
        started.enter_context(subprocess.Popen(["rm", "-r", folder]))
    else:
        command(folder.parents[1], *means.split())


def delete_while_it_reads(
    bench: Bench, seed: int, steps: int, each: int, readers: tuple[str, ...] = tuple(READERS)
) -> Tally:
    rng, tally = random.Random(seed), Tally()
    original = bench.start(steps=steps, seed=seed, is_varied=True).wait().folder
    store = bench.new_folder()
    folder = store / "records" / _NAME

    def restore() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(original, folder)

    for name in readers:
        restore()
        whole = READERS[name](store)
        restore()
        with Tripwire(None, restore) as counted:
            READERS[name](store)
        for number in range(each):
            means, moment = (
                (f"delete {_NAME}", "rm -r", "clear --yes")[number % 3],
                rng.randrange(counted.calls),
            )
            restore()
            with tally.case(f"{means} under the {name}, at call {moment}"), ExitStack() as started:
                try:
                    with Tripwire(moment, partial(_delete, means, folder, started)):
                        result = READERS[name](store)
                    require(result == whole, "the result is not whole, and nothing says so")
                except tm.TimeMachineError as error:
                    require(any(map(str(error).__contains__, _CLEAR_ERRORS)), f"it says: {error}")
                tally.checked += 1
    return tally

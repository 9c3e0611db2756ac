"""What every case works with: the model, agents on demand, and a tally of what went wrong."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import IO, Any

import context_time_machine as tm
from fault_cases.job import Job
from fault_cases.model import Model, mark_of, text_for

# Past this many steps a record counts as long, and is read by other means.
LONG = 600

_WITH_A_SMALL_DISK = (
    *("unshare", "--map-root-user", "--mount", "sh", "-c"),
    'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"',
)


class Fault(Exception):
    """The product broke a promise."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Fault(otherwise)


@dataclass
class Tally:
    cases: int = 0
    # How many steps, or results, were looked at.
    checked: int = 0
    faults: list[str] = field(default_factory=list)

    @contextmanager
    def case(self, label: str) -> Iterator[None]:
        self.cases += 1
        with self.part(label):
            yield

    @contextmanager
    def part(self, label: str) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self.faults.append(f"{label}: {fault}")
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [each for each in frames if "context_time_machine" in Path(each.filename).parts] or frames
            place = " < ".join(f"{Path(each.filename).name}:{each.lineno}" for each in ours[:-4:-1])
            self.faults.append(f"{label}: {error!r:.200} at {place}")


class Run:
    """An agent at work. `told` holds what it has reported so far, by kind."""

    def __init__(self, job: Job, reports: IO[str]) -> None:
        self.job, self.store = job, Path(job.store)
        self.told: defaultdict[str, list[Any]] = defaultdict(list)
        self._reports = reports

    @property
    def folder(self) -> Path:
        (folder,) = self.store.glob("records/*/")
        return folder

    def until(self, kind: str, times: int = 1) -> "Run":
        while len(self.told[kind]) < times and not self.told["ended"]:
            heard, value = json.loads(self._reports.readline())
            self.told[heard].append(value)
        return self

    def wait(self) -> "Run":
        self.until("ended")
        require(not self.told["raised"], f"the agent met an error: {self.told['raised']}")
        return self

    def kill(self) -> None:
        if not self.until("pid").told["ended"]:
            os.kill(self.told["pid"][0], signal.SIGKILL)
        self.until("ended")


class Bench:
    """One agent runs at a time."""

    def __init__(self) -> None:
        with ExitStack() as opened:
            self._folder = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="faults-")))
            self._model = opened.enter_context(closing(Model()))
            self._numbers = count(1)
            mount = self.new_folder()
            mount.mkdir()
            launcher = (*_WITH_A_SMALL_DISK, str(mount))
            self.has_small_disk = bool(shutil.which("unshare")) and not (
                subprocess.run([*launcher, "true"], capture_output=True).returncode
            )
            command = [sys.executable, "-m", "fault_cases.agent", self._model.url]
            environment = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
            self._warm = opened.enter_context(
                subprocess.Popen(
                    [*launcher, *command, str(mount)] if self.has_small_disk else command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    cwd=Path(__file__).parents[1],
                    env=environment | {"XDG_STATE_HOME": str(self.new_folder())},
                )
            )
            assert self._warm.stdin and self._warm.stdout
            self._jobs, self._reports = self._warm.stdin, self._warm.stdout
            self._latest = Run(Job(store="", steps=0), self._reports).wait()
            self._opened = opened.pop_all()

    def close(self) -> None:
        with self._opened:
            self._latest.kill()

    def new_folder(self) -> Path:
        return self._folder / str(next(self._numbers))

    def start(self, **options: Any) -> Run:
        self._latest.kill()
        store = self.new_folder()
        job = Job(store=str(store), number=int(store.name), **options)
        print(json.dumps(asdict(job)), file=self._jobs, flush=True)
        self._latest = Run(job, self._reports)
        return self._latest

    def true_mark(self, step: dict[str, Any]) -> str | None:
        """A step must say nothing untrue. Returns its mark, if it is complete."""
        untruth = self._model.untruth_in(step)
        require(not untruth, f"step {step['step']} shows {untruth}")
        return mark_of(step["request"]) if step["status"] == "complete" else None

    def require_finished(self, session: tm.Session, steps: list[str], tools: list[str]) -> int:
        """Every step opens, and these steps and tool runs are whole. Returns how many those steps are."""
        complete = Counter(self.true_mark(turn.to_dict()) for turn in session.turns)
        for mark in steps:
            require(complete[mark] == 1, f"the finished step {mark} is there {complete[mark]} times")
        results = {run.arguments.get("mark"): run.result for run in session.tool_runs}
        for mark in tools:
            require(results.get(mark) == text_for(f"result {mark}", 400), f"the tool run {mark} is not whole")
        return len(steps)

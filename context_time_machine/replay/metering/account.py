"""What one command may spend and has spent, in a file that all its processes append to.

A call is allowed if it fits the caps at its own place in that file. Every reader works that out alike, so
there is no lock for a killed process to keep.
"""

import os
import shutil
import tempfile
import threading
import weakref
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import dollars, plural

# So many of the latest requests are remembered with their counts of tokens.
_MOST_COUNTED = 12
_ROUNDING = 1e-11

# A fork's own step, another of its steps, or a step in one of its child processes.
Step = Literal["own", "other", "child"]


class Caps(NamedTuple):
    calls: int | None = None
    dollars: float | None = None
    # The user's own, by model, with "*" for the rest.
    prices: dict[str, list[float]] | None = None

    @property
    def are_set(self) -> bool:
        return self.calls is not None or self.dollars is not None


class Stop(NamedTuple):
    """Why no more calls are made. `text` completes "It stopped"."""

    cause: Literal["steps", "cap", "unbounded", "limit_refused", "ended", "cancelled"]
    text: str
    is_in_a_child: bool = False


ENDED = Stop("ended", "since its run had ended")
CANCELLED = Stop("cancelled", "since it was cancelled")
HELD_BACK = Stop(
    "cap",
    "since the agent gave up on a call that --max-cost held back; raise the cap, or use --max-calls",
)


class Account:
    """Its attributes are as of the last `read`."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.caps = Caps()
        # The calls that were allowed, those of them that are under way, and the bills, all by id.
        self.calls: dict[str, Json] = {}
        self.under_way: dict[str, Json] = {}
        self.bills: dict[str, Json] = {}
        # Under a cap on cost: the most that all those calls can come to.
        self.committed = 0.0
        self.facts: dict[str, Any] = {}
        self.counted: deque[Json] = deque(maxlen=_MOST_COUNTED)
        self.stored: dict[str, int] = {}
        # By fork. The one under None holds for all.
        self._stops: dict[str | None, Stop] = {}
        self._steps: Counter[str | None] = Counter()
        self._past_own_step: set[str | None] = set()
        self._path, self._position = self.folder / "account.jsonl", 0
        self._lock = threading.Lock()
        self.read()

    @classmethod
    def create(cls, caps: Caps) -> "Account":
        folder = tempfile.mkdtemp(prefix="timemachine-")
        Path(folder, "account.jsonl").write_bytes(jsonio.dumps({"caps": list(caps)}) + b"\n")
        account = cls(folder)
        weakref.finalize(account, _remove, folder, os.getpid())
        return account

    def close(self) -> None:
        """A process that outlives the command can then make no call."""
        self.stop(None, ENDED)
        self.read()
        shutil.rmtree(self.folder, ignore_errors=True)

    def write(self, **line: Any) -> bool:
        """Whether it could. A call whose bill is lost keeps what it reserved."""
        # The first newline ends any line that was left half written.
        spelled = b"\n" + jsonio.dumps(line) + b"\n"
        with suppress(OSError), open(os.open(self._path, os.O_WRONLY | os.O_APPEND), "wb", 0) as file:
            return file.write(spelled) == len(spelled)
        return False

    def read(self) -> "Account":
        with self._lock:
            try:
                with self._path.open("rb") as file:
                    file.seek(self._position)
                    new = file.read()
            except FileNotFoundError:
                self._stops.setdefault(None, ENDED)
                return self
            whole = new[: new.rfind(b"\n") + 1]
            self._position += len(whole)
            for line in filter(None, whole.split(b"\n")):
                with suppress(ValueError):
                    self._take(jsonio.loads(line))
        return self

    def snapshot(self) -> tuple[list[Json], float]:
        """The calls under way and what is committed, both at one moment."""
        with self._lock:
            return list(self.under_way.values()), self.committed

    def learn(self, name: str, value: Any) -> None:
        self.facts[name] = value
        self.write(facts={name: value})

    def stop(self, fork: str | None, stop: Stop) -> None:
        self.write(stop=list(stop), fork=fork)

    def stop_of(self, fork: str | None) -> Stop | None:
        return self._stops.get(fork) or self._stops.get(None)

    def awaits_own_step(self, fork: str | None) -> bool:
        """Whatever its children do to --max-steps, a fork may make the step that it is about."""
        stop = self.stop_of(fork)
        return fork not in self._past_own_step and (stop is None or stop.cause == "steps")

    def obstacle(self, call: Json) -> Stop | None:
        """Why the call may not be made now."""
        fork, step, caps = call["fork"], call["step"], self.caps
        awaits_own = self.awaits_own_step(fork)
        stop = self.stop_of(fork)
        # Threads come in any order, so a step that fits may come after the one that did not.
        may_fit = stop and stop.cause == "steps" and step in ("own", "other")
        if stop and not may_fit and not (awaits_own and step != "child" and stop.is_in_a_child):
            return stop
        if step and self._steps[fork] + (step == "child" and awaits_own) >= call["max_steps"]:
            return at_max_steps(call["max_steps"])
        if caps.calls is not None and len(self.calls) >= caps.calls:
            return at_max_calls(caps)
        if caps.dollars is not None and self.committed + call["dollars"] > caps.dollars + _ROUNDING:
            return at_max_cost(self)
        return None

    def _take(self, line: Json) -> None:
        if "caps" in line:
            self.caps = Caps(*line["caps"])
        elif "stop" in line:
            self._stops.setdefault(line["fork"], Stop(*line["stop"]))
        elif "call" in line and self.obstacle(line) is None:
            self.calls[line["call"]] = self.under_way[line["call"]] = line
            self.committed += line["dollars"]
            self._steps[line["fork"]] += bool(line["step"])
            self._past_own_step.update([line["fork"]] if line["step"] == "own" else [])
        elif "bill" in line:
            self.bills[line["bill"]] = line
            self.committed += line["dollars"] - self.calls[line["bill"]]["dollars"]
        self.under_way.pop(line.get("bill") or line.get("in_background") or "", None)
        self.facts.update(line.get("facts", {}))
        self.stored.update(line.pop("stored", {}))
        if counted := line.pop("counted", None):
            self.counted.append(counted)


def at_max_steps(most: int) -> Stop:
    return Stop("steps", f"at its limit of {plural(most, 'live step')}; --max-steps raises it")


def at_max_calls(caps: Caps) -> Stop:
    return Stop("cap", f"at its limit of {plural(caps.calls or 0, 'call')} (--max-calls)")


def at_max_cost(account: Account, reason: str = "") -> Stop:
    cap = account.caps.dollars or 0
    if account.committed > cap + _ROUNDING:
        return Stop(
            "cap", f"since a call cost more than its request allowed, beyond {dollars(cap)} (--max-cost)"
        )
    return Stop("cap", f"before it could pass {dollars(cap)} (--max-cost){reason}")


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)

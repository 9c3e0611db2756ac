"""The recorded agent. A warm process forks one for each job on its input, and each reports on its output."""

import gc
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import context_time_machine as tm
from fault_cases.job import Job
from fault_cases.model import sdks, text_for
from fault_cases.tripwire import Tripwire

_WINDOW = 9
_PAGE = resource.getpagesize()


@dataclass
class Order:
    due: date
    price: Decimal
    tags: set[str]
    scan: bytes


def tell(kind: str, value: object = None) -> None:
    os.write(1, json.dumps([kind, value]).encode() + b"\n")


@tm.tool
def look_up(mark: str) -> str:
    return text_for(f"result {mark}", 400)


@tm.tool
def list_orders(count: int) -> Any:
    subprocess.run(["true"], check=True)
    for number in range(count):
        yield Order(date(2026, 1, 2), Decimal("1.5"), {"new"}, b"\xff"), {number: range(3)}, 2**70
    raise LookupError("no more orders")


class Disk:
    """A small tmpfs if this process has mounts of its own, and otherwise a limit on each file's size."""

    def __init__(self, mount: str | None) -> None:
        self.mount = mount
        self._limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(self, room: int, store: Path) -> None:
        if self.mount:
            space = os.statvfs(self.mount)
            # A tmpfs may run out a little sooner than it says, and then is full all the same.
            with suppress(OSError):
                Path(self.mount, "filler").write_bytes(bytes(max(0, space.f_bavail - room // _PAGE) * _PAGE))
        else:
            size = sum(path.stat().st_size for path in store.glob("records/*/events.jsonl"))
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + room // 8, self._limits[1]))

    def free(self) -> None:
        if self.mount:
            Path(self.mount, "filler").unlink(missing_ok=True)
        resource.setrlimit(resource.RLIMIT_FSIZE, self._limits)


def _converse(job: Job, lane: int, clients: dict[str, Any], before_step: Callable[[int], None]) -> None:
    rng = random.Random(f"{job.seed} {lane}")
    api, history = "", [{"role": "user", "content": "Refunds over $500 need a manager."}]
    for number in range(job.steps // job.threads):
        before_step(number)
        if number % 3 == 0:
            api = rng.choice(sdks.APIS)
        mark, is_streamed = f"mark-{job.number}-{lane}-{number}", rng.random() < 0.5
        history = [*history[-_WINDOW:], {"role": "user", "content": f"Look up {mark}"}]
        reply = sdks.ask(api, clients[api], history, stream=is_streamed)
        if is_streamed:
            list(reply)
        tell("step", mark)
        history.append({"role": "assistant", "content": look_up(mark)})
        tell("tool", mark)
        if job.is_varied and number == 1:
            with suppress(LookupError):
                list(list_orders(2))
        if job.tells_sizes:
            files = Path(job.store).glob("records/*/*.jsonl")
            tell("sizes", [mark, {path.name: path.stat().st_size for path in files}])


def _run(job: Job, clients: dict[str, Any], disk: Disk) -> None:
    store = Path(tempfile.mkdtemp(dir=disk.mount) if job.full_at is not None and disk.mount else job.store)

    def before_step(number: int) -> None:
        if number == job.full_at:
            disk.fill(job.room, store)
        elif number == job.freed_at:
            disk.free()

    def in_a_thread(lane: int) -> None:
        # Without names, a step may be shown with another thread's tool run, which its sizes leave out.
        with tm.agent(f"agent-{lane}") if job.tells_sizes else nullcontext():
            _converse(job, lane, clients, before_step)

    def tripwire(phase: str) -> Tripwire:
        nth = job.dies_at_call if job.dies_while == phase else None
        return Tripwire(nth, lambda: os.kill(os.getpid(), signal.SIGKILL))

    before_step(-1)
    with ExitStack() as recording:
        with tripwire("creating") as creating:
            recording.enter_context(tm.record("agent", dir=store))
        tell("created", creating.calls)
        if job.threads == 1:
            _converse(job, 0, clients, before_step)
        else:
            with ThreadPoolExecutor(job.threads) as pool:
                list(pool.map(in_a_thread, range(job.threads)))
        if job.lingers:
            # No job comes until it is killed, so this returns only if nobody is left to kill it.
            os.read(0, 1)
        with tripwire("closing") as closing:
            recording.close()
    disk.free()
    if store != Path(job.store):
        shutil.move(store, job.store)
    tell("closed", closing.calls)


class _Warnings:
    """Stands for stderr, which as a file would fill up with the rest of the disk."""

    def write(self, text: str) -> None:
        for line in filter(None, text.splitlines()):
            # A disk that is full may stop the snapshots and still have room for the steps.
            tell("no_snapshots" if "without snapshots" in line else "warning", line[:500])

    def flush(self) -> None:
        pass


def _serve(url: str, mount: str | None = None) -> None:
    clients = {api: sdks.client(api, SimpleNamespace(url=url)) for api in sdks.APIS}
    with tempfile.TemporaryDirectory() as store:
        _run(Job(store=store, steps=24), clients, Disk(None))
    # Children must not share a connection.
    clients = {api: sdks.client(api, SimpleNamespace(url=url)) for api in sdks.APIS}
    gc.freeze()
    tell("ended")
    child = 0
    for line in sys.stdin:
        # Reaped only now, so that its id stays its own for as long as it may be killed.
        if child:
            os.waitpid(child, 0)
        if not (child := os.fork()):
            try:
                tell("pid", os.getpid())
                sys.stderr = _Warnings()
                _run(Job(**json.loads(line)), clients, Disk(mount))
            except BaseException:
                tell("raised", traceback.format_exc()[-2000:])
            finally:
                os._exit(0)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        tell("ended")


if __name__ == "__main__":
    _serve(*sys.argv[1:])

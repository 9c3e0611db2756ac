"""How often `diagnose` names the step of a planted slip, at what cost, and how often it accuses without one.

Usage: python benchmarks/planted_slips.py [--cases N] [--real N] [--steps N] [--seed N] [KIND...]

Each case goes through the real search with simulated forks. With --real, the first N of each kind are also
recorded and diagnosed: a program on the openai SDK, forked against a model on loopback. A fork's fate comes
from its step and its number there, so both ways must make the same forks and name the same step.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import context_time_machine as tm
from context_time_machine.replay.callbacks import Callbacks
from context_time_machine.replay.experiments.diagnose.bisection import Bisection
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.diagnose.run import ProofRun
from context_time_machine.replay.experiments.sampling.checks import Check
from context_time_machine.replay.experiments.sampling.scheduler import Halted, Scheduler
from context_time_machine.replay.experiments.sampling.statistics import PassCount

Json = dict[str, Any]

# The pass rates of forks up to the slip, and after it.
SLIPS = {
    "slip": (0.6, 0),
    "misled": (0.6, 0),
    "slip to 10%": (0.6, 0.1),
    "slip to 20%": (0.6, 0.2),
    "from 90% to 30%": (0.9, 0.3),
    "from 30%": (0.3, 0),
}
NO_SLIP = ("passes", "never", "flaky", "seldom flaky", "decline", "steep decline", "high decline", "crashes")
_FLAKY = {"passes": 1, "flaky": 0.6, "seldom flaky": 0.15}
_PEERS_FORKS = 10

_AGENT = """\
import json, sys
from openai import DefaultHttpxClient, OpenAI
import context_time_machine as tm

@tm.tool
def book(account):
    return f"booked to {account}"

client = OpenAI(base_url=sys.argv[1], api_key="none", http_client=DefaultHttpxClient(trust_env=False))
tools = [{"type": "function", "function": {"name": "book", "parameters": {"type": "object"}}}]
messages = [{"role": "user", "content": "Book the invoices, and say whether the books balance."}]
while True:
    reply = client.chat.completions.create(model="planted", messages=messages, tools=tools)
    message = reply.choices[0].message
    messages.append(message.model_dump(exclude_none=True))
    if not message.tool_calls:
        break
    for call in message.tool_calls:
        result = book(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""


@dataclass
class Case:
    kind: str
    seed: int
    steps: int
    drawn: Counter[int | None] = field(default_factory=Counter)
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def slip(self) -> int | None:
        return random.Random(f"slip {self.seed}").randint(1, self.steps) if self.kind in SLIPS else None

    @property
    def suspicion(self) -> dict[int, float]:
        """To mislead, three other steps get all the weight that suspects can have."""
        others = [step for step in range(1, self.steps + 1) if step != self.slip]
        return dict.fromkeys(random.Random(self.seed).sample(others, 3), 1.0) if self.kind == "misled" else {}

    def rate(self, step: int | None) -> float:
        """Of a fork from the step. None is the recorded run, judged again."""
        if self.kind in _FLAKY or step is None:
            return _FLAKY.get(self.kind, 0)
        if self.slip:
            return SLIPS[self.kind][step > self.slip]
        left = (self.steps + 1 - step) / self.steps
        declines = {"decline": 0.6 * left, "steep decline": left, "high decline": 0.3 + 0.6 * left}
        return declines.get(self.kind, 0.6 * (self.kind == "crashes"))

    def crashes(self, step: int | None) -> bool:
        """The forks from some step on do, while the earlier ones pass at one rate."""
        return self.kind == "crashes" and (step or 0) >= random.Random(self.seed).randint(1, self.steps)

    def draw(self, step: int | None) -> bool:
        with self.lock:
            self.drawn[step] += 1
            return random.Random(f"{self.kind} {self.seed} {step} {self.drawn[step]}").random() < self.rate(
                step
            )


class Result(NamedTuple):
    named: int | None
    # Of the search and its confirmation.
    forks: int
    calls: int


def simulate(case: Case) -> Result:
    """Under the default cap on calls."""
    calls = {step: case.steps + 1 - step for step in range(1, case.steps + 1)}
    spent: list[int] = []

    def fork(steps: Sequence[int | None], count: int, pool: str) -> list[PassCount]:
        spent.extend(calls[step] for step in steps if step for _ in range(count))
        if sum(spent) > 100 * case.steps:
            raise Halted("at its cap")
        return [
            PassCount()
            if case.crashes(step)
            else PassCount(sum(case.draw(step) for _ in range(count)), count)
            for step in steps
        ]

    search = Bisection(calls, case.suspicion, fork)
    try:
        drop = search.drops[-1] if search.run() == "drop" else None
    except Halted:
        drop = None
    # Across steps that cannot be forked, `diagnose` gives a range.
    is_exact = drop and (drop.following or case.steps + 1) == drop.step + 1
    return Result(drop.step if drop and is_exact else None, len(spent), sum(spent))


class _Model(ThreadingHTTPServer):
    """A fork's first live reply draws its fate, which the ids of its tool calls then carry."""

    case: Case
    is_recording = True

    def answer(self, messages: list[Json]) -> Json:
        case, calls = self.case, [message["tool_calls"][0] for message in messages if "tool_calls" in message]
        step, fate = len(calls) + 1, calls[-1]["id"].split()[0] if calls else "recorded"
        if fate == "recorded" and not self.is_recording:
            fate = "crash" if case.crashes(step) else "good" if case.draw(step) else "bad"
        if step >= case.steps and fate != "crash":
            return {"role": "assistant", "content": f"The books are {fate}."}
        account = "suspense" if step == case.slip and fate != "good" else "payables"
        function = {"name": "book", "arguments": "{" if fate == "crash" else json.dumps({"account": account})}
        return {
            "role": "assistant",
            "tool_calls": [{"id": f"{fate} {step}", "type": "function", "function": function}],
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Model

    def do_POST(self) -> None:
        message = self.server.answer(
            json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        )
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        body = json.dumps({"id": "planted", "object": "chat.completion", "choices": [choice]}).encode()
        head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def run_for_real(case: Case) -> tuple[Result, int]:
    """With no suspects. The number is that of all calls, those of `blame` and of the fix included."""

    def balances(reply: str) -> bool:
        return case.draw(None) if "recorded" in reply else "good" in reply

    with tempfile.TemporaryDirectory() as folder, _Model(("127.0.0.1", 0), _Handler) as model:
        model.case, store, project = case, Path(folder, "store"), Path(folder, "project")
        threading.Thread(target=model.serve_forever, args=(0.01,), daemon=True).start()
        try:
            project.mkdir()
            (project / "agent.py").write_text(_AGENT)
            agent = [sys.executable, "agent.py", f"http://127.0.0.1:{model.server_port}/v1"]
            record = [sys.executable, "-m", "context_time_machine", "record", "--dir", str(store), "--"]
            subprocess.run([*record, *agent], cwd=project, check=True, capture_output=True)
            model.is_recording = False
            session, options = tm.load("last", dir=store), ProofOptions(check=Check(balances), dir=store)
            scheduler = Scheduler(replace(options, max_calls=options.calls_to_allow(session)), store)
            search = ProofRun(scheduler, session, options, [], [], None, None)
            with scheduler.running(search.quote(), Callbacks(consent=True)):
                proof = search.run([])
        finally:
            model.shutdown()
    forks = Counter({point.step: point.samples + point.uncounted for point in proof.fork_points})
    forks.subtract(
        {test.worse.step or 0: test.worse.samples for test in proof.confirmations if test.claim == "fix"}
    )
    calls = sum(count * (case.steps + 1 - step) for step, count in forks.items())
    return Result(proof.decisive_step, forks.total(), calls), len(scheduler.account.calls)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "kinds", nargs="*", metavar="KIND", help=", ".join([*SLIPS, *NO_SLIP]).replace("%", "%%")
    )
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--real", type=int, default=0)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if unknown := {*given.kinds} - {*SLIPS, *NO_SLIP}:
        parser.error(f"unknown kind {min(unknown)!r}")
    steps, seeds = given.steps, range(given.seed, given.seed + given.cases)
    peers_forks, peers_calls = _PEERS_FORKS * steps, _PEERS_FORKS * steps * (steps + 1) // 2
    print(f"Forking every step {_PEERS_FORKS} times takes {peers_forks} forks and {peers_calls:,} calls.")
    print(f"{'kind':<16} {'exact':>7} {'accused':>8} {'median forks':>14} {'median calls':>14}")
    for kind in given.kinds or [*SLIPS, *NO_SLIP]:
        cases = [Case(kind, seed, steps) for seed in seeds]
        results = list(map(simulate, cases))
        named = [
            result.named == case.slip for case, result in zip(cases, results, strict=True) if result.named
        ]
        exact = f"{sum(named) / len(cases):.1%}" if kind in SLIPS else "-"
        forks, calls = median(one.forks for one in results), median(one.calls for one in results)
        print(
            f"{kind:<16} {exact:>7} {named.count(False) / len(cases):>8.1%} "
            f"{forks:>8.0f} ({forks / peers_forks:>3.0%}) {calls:>8.0f} ({calls / peers_calls:>3.0%})",
            flush=True,
        )
        for case, simulated in zip(cases[: given.real if kind != "misled" else 0], results, strict=False):
            real, all_calls = run_for_real(Case(kind, case.seed, steps))
            agreement = "as simulated" if real == simulated else f"but simulated as {simulated}"
            print(
                f"  seed {case.seed}, slip {case.slip}: {real}, {agreement}; {all_calls} calls in all",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""How often `blame` names a planted cause, and how often it accuses a message when there is none.

Usage: python benchmarks/planted_causes.py [--cases N] [--messages N] [--noise SHARE] [--seed N] [KIND...]
"""

import argparse
import hashlib
import json
import random
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO
from statistics import median
from typing import Any, NamedTuple

from openai import DefaultHttpxClient, OpenAI

import context_time_machine as tm

Json = dict[str, Any]

RIGHT, WRONG = "Deploy to eu-west-1.", "Deploy to us-east-2."
KINDS = {
    "lost": "a needed message has left",
    "misleading": "a message misleads",
    "overriding": "a message overrides one that is needed",
    "two lost": "two needed messages have left",
    "lost and misleading": "one has left and another misleads",
    "overriding three": "a message overrides, and three are needed",
    "hand-off": "another agent had the needed message",
    "always wrong": "no cause; the model is wrong anyway",
    "bad luck": "no cause; the recorded reply was chance",
}
# For each kind, how many messages are needed and lost, needed and still there, and misleading.
_PLANTED = {
    "lost": (1, 0, 0),
    "misleading": (0, 0, 1),
    "overriding": (0, 1, 1),
    "two lost": (2, 0, 0),
    "lost and misleading": (1, 0, 1),
    "overriding three": (0, 3, 1),
    "hand-off": (1, 0, 0),
}


@dataclass
class Case:
    """The model is right if it is given all of `needed` and none of `misleading`, noise aside."""

    seed: str
    noise: float
    messages: list[Json]
    # How many of them, from the first, have left by the last step.
    lost: int
    needed: list[str]
    misleading: list[str]
    is_hopeless: bool
    # Whether the lost messages were another agent's, so that this one never had them.
    is_handed_off: bool
    asked: Counter[bytes] = field(default_factory=Counter)
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def causes(self) -> set[str]:
        gone = {each["content"] for each in self.messages[: self.lost]}
        return gone.intersection(self.needed).union(self.misleading)

    def answer(self, body: bytes) -> str:
        given = "\n".join(each["content"] for each in json.loads(body)["messages"])
        is_misled = any(each in given for each in self.misleading)
        is_right = all(each in given for each in self.needed) and not is_misled and not self.is_hopeless
        digest = hashlib.sha256(body).digest()
        with self.lock:
            self.asked[digest] += 1
            # Each answer has its own draw, whatever order concurrent requests arrive in.
            errs = random.Random(f"{self.seed} {digest.hex()} {self.asked[digest]}").random() < self.noise
        return RIGHT if is_right != errs else WRONG


class Result(NamedTuple):
    is_right: bool
    accuses_wrongly: bool
    calls: int


def make_case(kind: str, seed: int, size: int, noise: float) -> Case:
    rng = random.Random(f"{kind} {seed}")
    messages = [
        {
            "role": "assistant" if at % 2 else "user",
            "content": f"Note {at}: ticket {rng.randrange(10**6)} is open.",
        }
        for at in range(size)
    ]
    gone, there, misleading = _PLANTED.get(kind, (0, 0, 0))
    lost = 2 * rng.randint(1 if gone else 0, size // 2 - 3)
    before = rng.sample([each["content"] for each in messages[:lost]], gone)
    after = rng.sample([each["content"] for each in messages[lost:]], there + misleading)
    needed = [*before, *after[:there]]
    return Case(
        f"{kind} {seed}",
        noise,
        messages,
        lost,
        needed,
        after[there:],
        kind == "always wrong",
        kind == "hand-off",
    )


class Model(ThreadingHTTPServer):
    case: Case


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def do_POST(self) -> None:
        text = self.server.case.answer(self.rfile.read(int(self.headers["content-length"])))
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        body = json.dumps({"id": "noisy", "object": "chat.completion", "choices": [choice]}).encode()
        head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serving() -> Iterator[Model]:
    with Model(("127.0.0.1", 0), _Handler) as model:
        threading.Thread(target=model.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()


def run_case(model: Model, case: Case) -> Result:
    """Record the conversation and then its end, as an agent that trims would, and blame the latter."""
    model.case, url = case, f"http://127.0.0.1:{model.server_port}/v1"
    client = OpenAI(base_url=url, api_key="none", http_client=DefaultHttpxClient(trust_env=False))
    system = {"role": "system", "content": "You run deployments."}
    question = {"role": "user", "content": "Where do we deploy?"}
    with client, tempfile.TemporaryDirectory() as store, redirect_stderr(StringIO()):
        first = ("other", case.messages[: case.lost]) if case.is_handed_off else ("main", case.messages[:-1])
        with tm.record("case", dir=store, workspace=False):
            for agent, history in (first, ("main", [*case.messages[case.lost :], question])):
                messages: list[Any] = [system, *history]
                with tm.agent(agent):
                    client.chat.completions.create(model="noisy", messages=messages)
        before = case.asked.total()
        report = tm.blame("case", 2, expect="eu-west-1", yes=True, dir=store)
    named = {each.content for each in report.culprits}
    return Result(named == case.causes, bool(named - case.causes), case.asked.total() - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of: {', '.join(KINDS)}")
    parser.add_argument("--cases", type=int, default=200, help="of each kind")
    parser.add_argument("--messages", type=int, default=50)
    parser.add_argument("--noise", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=1000, help="of the first case")
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"no such kind: {', '.join(unknown)}")
    print(f"{'case':<44}{'right':>8}{'accuses wrongly':>17}{'median calls':>14}{'most':>6}")
    with serving() as model:
        for kind in options.kinds or KINDS:
            seeds = range(options.seed, options.seed + options.cases)
            results = [
                run_case(model, make_case(kind, seed, options.messages, options.noise)) for seed in seeds
            ]
            right, wrong, calls = zip(*results, strict=True)
            shares = f"{sum(right) / len(right):>8.1%}{sum(wrong) / len(wrong):>17.1%}"
            print(f"{KINDS[kind]:<44}{shares}{median(calls):>14.0f}{max(calls):>6}", flush=True)


if __name__ == "__main__":
    main()

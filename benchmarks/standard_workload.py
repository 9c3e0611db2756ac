"""What recording costs on the standard workload, in time and on disk, and how long its rerun takes.

The workload is a 200-step tool loop through the openai SDK against an instant loopback server. Its
request grows by 2 KB a step, to 410 KB. Usage: python benchmarks/standard_workload.py [--rounds N]
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from openai import DefaultHttpxClient, OpenAI

import context_time_machine as tm

STEPS = 200
# With the two messages around it, a page adds 2 KB to the request.
PAGE_BYTES = 1795
MAX_ADDED_SHARE = 0.05
MAX_DISK_RATIO = 3

_KEY = "sk-benchmark-0123456789abcdef"
_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
_TOOLS: Any = [
    {
        "type": "function",
        "function": {"name": "read_page", "description": "Read a page.", "parameters": _SCHEMA},
    }
]


def _make_pages() -> list[str]:
    """Distinct prose-like pages, so that nothing is saved by their being alike."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwypvbgk", k=rng.randint(2, 9))) for _ in range(5000)]
    lines = [" ".join(rng.choices(words, k=14)) + "." for _ in range(STEPS * 30)]
    return ["\n".join(lines[30 * page : 30 * page + 30])[:PAGE_BYTES] for page in range(STEPS)]


_PAGES = _make_pages()


def read_page(page: int) -> str:
    return _PAGES[page % STEPS]


def agent_steps(client: OpenAI, tool: Callable[..., str], *, stream: bool) -> Iterator[None]:
    """The agent, pausing after each step."""
    messages: list[Any] = [
        {"role": "system", "content": "You read a long report, one page at a time."},
        {"role": "user", "content": "Read the report to its end."},
    ]
    for _ in range(STEPS):
        call_id, arguments = (_ask_streamed if stream else _ask)(client, messages)
        function = {"name": "read_page", "arguments": arguments}
        call = {"id": call_id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": tool(**json.loads(arguments))})
        yield


def _ask(client: OpenAI, messages: list[Any]) -> tuple[str, str]:
    reply: Any = client.chat.completions.create(model="gpt-4o", messages=messages, tools=_TOOLS)
    call = reply.choices[0].message.tool_calls[0]
    return call.id, call.function.arguments


def _ask_streamed(client: OpenAI, messages: list[Any]) -> tuple[str, str]:
    chunks: Any = client.chat.completions.create(model="gpt-4o", messages=messages, tools=_TOOLS, stream=True)
    calls = [call for chunk in chunks for choice in chunk.choices for call in choice.delta.tool_calls or []]
    return calls[0].id, "".join(call.function.arguments for call in calls)


@contextmanager
def instant_server() -> Iterator[str]:
    script = Path(__file__).with_name("instant_server.py")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        finally:
            server.terminate()


def _time_pair(url: str, block: Callable[[], Any], *, stream: bool) -> tuple[float, float]:
    """Seconds a step, for a plain agent and for one inside the block.

    The two agents take turns, a step each. A shared machine's speed drifts by more than the cost
    being measured, and this way it drifts for both alike.
    """
    base_url = f"{url}/streamed" if stream else url
    # Pinned before recording begins, so that the unrecorded agent does not even pass through the hooks.
    unhooked: Any = DefaultHttpxClient()
    unhooked._transport_for_url = unhooked._transport_for_url
    unhooked._transport.handle_request = unhooked._transport.handle_request
    with (
        OpenAI(base_url=base_url, api_key=_KEY, http_client=unhooked) as plain_client,
        OpenAI(base_url=base_url, api_key=_KEY) as client,
    ):

        def steps_in_block() -> Iterator[None]:
            # Opening and closing the record are part of the cost.
            yield from block()(agent_steps)(client, tm.tool(read_page), stream=stream)

        agents = [
            agent_steps(plain_client, read_page, stream=stream),
            steps_in_block(),
        ]
        totals = [0.0, 0.0]
        for turn in range(STEPS + 1):
            for which in (turn % 2, 1 - turn % 2):
                started = time.perf_counter()
                next(agents[which], None)
                totals[which] += time.perf_counter() - started
    return totals[0] / STEPS, totals[1] / STEPS


def _audit_seconds(url: str, stream: bool) -> float:
    """What the audit hook adds to a plain step. Call it in a process that has not recorded yet."""

    def seconds_an_event() -> float:
        return min(timeit.repeat("id(0)", number=10_000, repeat=50)) / 10_000

    with tempfile.TemporaryDirectory() as folder:
        client = OpenAI(base_url=f"{url}/streamed" if stream else url, api_key=_KEY)
        without_hook = seconds_an_event()
        with tm.record(dir=folder):
            next(agent_steps(client, read_page, stream=stream))
            with_hook = seconds_an_event()
    events: list[str] = []
    sys.addaudithook(lambda event, arguments: events.append(event))
    list(agent_steps(client, read_page, stream=stream))
    return (with_hook - without_hook) * len(events) / STEPS


def measure(url: str, rounds: int, *, stream: bool) -> tuple[float, float, float]:
    """Prints the figures. Returns the added share of time, the disk ratio, and a rerun's time as a ratio."""
    with tempfile.TemporaryDirectory() as folder:
        # The first round only warms up.
        record = partial(tm.record, "standard", dir=folder)
        pairs = [_time_pair(url, record, stream=stream) for _ in range(rounds + 1)][1:]
        rerun = partial(tm.rerun, "standard", dir=folder)
        reruns = [_time_pair(url, rerun, stream=stream) for _ in range(rounds // 3 + 2)][1:]
        session = tm.load("standard", dir=folder)
        assert session.turn_count == len(session.tool_runs) == STEPS and not session.metadata["gaps"]
        last_request = len(json.dumps(session.turn(STEPS).request, separators=(",", ":")))
        files = [path.stat() for path in session.path.rglob("*") if path.is_file()]
    # An audit hook cannot be bypassed, so the plain agent paid for it too, and gets that back.
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        audit = fresh.submit(_audit_seconds, url, stream).result()
    pairs, reruns = ([(plain - audit, other) for plain, other in timed] for timed in (pairs, reruns))
    step = statistics.median(plain for plain, _ in pairs)
    shares = [recorded / plain - 1 for plain, recorded in pairs]
    share = statistics.median(shares)
    size, blocks = sum(file.st_size for file in files), sum(file.st_blocks * 512 for file in files)
    print(f"{'streamed' if stream else 'not streamed'} (median of {rounds} rounds)")
    print(f"  unrecorded step  {step * 1000:.1f} ms")
    spread = f"{min(shares):.1%} to {max(shares):.1%}"
    print(f"  recording adds   {share * step * 1000:.2f} ms = {share:.1%} ({spread})")
    print(f"  of that, audit   {audit * 1000:.3f} ms")
    print(f"  last request     {last_request / 1000:.0f} KB")
    print(f"  record's files   {size / 1000:.0f} KB = {size / last_request:.2f}x")
    print(f"  in disk blocks   {blocks / 1000:.0f} KB")
    ratios = [offline / live for live, offline in reruns]
    ratio = statistics.median(ratios)
    print(f"  a rerun takes    {ratio:.2f}x the live run ({min(ratios):.2f} to {max(ratios):.2f})")
    return share, size / last_request, ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="pairs of runs (default: 15)")
    rounds = max(1, parser.parse_args().rounds)
    with instant_server() as url:
        share, disk_ratio, rerun_ratio = measure(url, rounds, stream=False)
        streamed_rerun_ratio = measure(url, rounds, stream=True)[2]
    met = (
        share <= MAX_ADDED_SHARE
        and disk_ratio <= MAX_DISK_RATIO
        and max(rerun_ratio, streamed_rerun_ratio) < 1
    )
    verdict = "met" if met else "MISSED"
    print(f"targets ({MAX_ADDED_SHARE:.0%} and {MAX_DISK_RATIO}x not streamed; reruns under 1x): {verdict}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

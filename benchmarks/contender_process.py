"""One contender's agent, in a process of its own, since most recorders patch the whole process.

It says when it has warmed up. Then each line of JSON names a method of `_Agent`, and gets a line in answer.
Usage: contender_process.py NAME URL FOLDER
"""

import gc
import json
import os
import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from contenders import CONTENDERS, Contender, RepliesFromMemory
from openai import OpenAI
from standard_workload import KEY, agent_steps

_WARM_UP_STEPS = 3


def _cpu_seconds() -> float:
    """Of all its threads, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class _Agent:
    def __init__(self, contender: Contender, url: str, folder: Path) -> None:
        self._contender = contender
        self._url = url
        self._folder = folder
        self._block = ExitStack()

    def warm_up(self) -> None:
        """Imports are paid for once a process, and are no part of a step."""
        earlier = [CONTENDERS[self._contender.replays]] if self._contender.replays else []
        with tempfile.TemporaryDirectory() as folder:
            for contender in [*earlier, self._contender]:
                with self._new_client() as client, contender.run(client, Path(folder)) as tool:
                    list(islice(agent_steps(client, tool, stream="streamed" in self._url), _WARM_UP_STEPS))
        self._client = self._new_client()
        # Or what was imported would decide whether a full collection happens to fall inside the run.
        gc.collect()

    def open(self) -> dict[str, float]:
        self._cpu_at_start, started = _cpu_seconds(), time.perf_counter()
        tool = self._block.enter_context(self._contender.run(self._client, self._folder))
        self._steps = agent_steps(self._client, tool, stream="streamed" in self._url)
        return {"seconds": time.perf_counter() - started}

    def step(self) -> dict[str, float]:
        started = time.perf_counter()
        reply_began = next(self._steps)
        return {
            "seconds": time.perf_counter() - started,
            "until_reply": reply_began - started,
            "until_built": max(0, RepliesFromMemory.built_at - started),
        }

    def close(self) -> dict[str, float]:
        started = time.perf_counter()
        self._block.close()
        return {"seconds": time.perf_counter() - started, "cpu": _cpu_seconds() - self._cpu_at_start}

    def read_back(self, folder: str) -> dict[str, float]:
        """A step counts if it has every message of its request, and the tool call of its reply."""
        whole = largest = 0
        steps = self._contender.read_back(Path(folder))
        for step, (request, reply) in enumerate(steps, 1):
            whole += len(request["messages"]) == 2 * step and "read_page" in str(reply)
            largest = max(largest, len(json.dumps(request, separators=(",", ":"))))
        return {"steps": whole, "last_request": largest}

    def _new_client(self) -> OpenAI:
        return OpenAI(base_url=self._url, api_key=KEY, max_retries=0)


def main(name: str, url: str, folder: str) -> None:
    # Some peers print banners.
    with open(os.devnull, "w") as sys.stdout:
        agent = _Agent(CONTENDERS[name], url, Path(folder))
        agent.warm_up()
        print("{}", file=sys.__stdout__, flush=True)
        for line in sys.stdin:
            order, *arguments = json.loads(line)
            print(json.dumps(getattr(agent, order)(*arguments) or {}), file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

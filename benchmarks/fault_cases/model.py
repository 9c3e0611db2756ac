"""A loopback model that remembers every exchange, so that a record can be held to what really happened."""

import json
import random
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from context_time_machine.providers import FAMILIES

# The tests' server speaks all three APIs. It has no annotations, so it is kept from the type checker.
ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))
provider, replies, sdks = (import_module(f"tests.support.{each}") for each in ("provider", "replies", "sdks"))

_MARK = re.compile(r"mark-\d+-\d+-\d+")
_WORDS = ("refund", "order", "naïve", "日本", "😀", '"quoted"', "line\n", "back\\slash", "manager", "500")


def text_for(subject: str, most_words: int) -> str:
    rng = random.Random(subject)
    return " ".join(rng.choices(_WORDS, k=rng.randint(1, most_words)))


def mark_of(request: Any) -> str:
    """Each request ends with a mark of its own."""
    return str(_MARK.findall(json.dumps(request))[-1])


class _Exchange(NamedTuple):
    api: str
    request: Any
    reply: Any


class Model:
    def __init__(self) -> None:
        self._exchanges: dict[str, _Exchange] = {}
        self._server = provider.Provider()
        self._server.respond_to = self._respond
        self.url: str = self._server.url

    def close(self) -> None:
        self._server.stop()

    def untruth_in(self, step: dict[str, Any]) -> str | None:
        """Of a step as `show --json` gives it. One that does not claim to be complete may lack its reply."""
        truth = self._exchanges.get(mark_of(step["request"]))
        if truth is None:
            return "a reply that was never sent" if step["reply"] else None
        if step["request"] != truth.request:
            return "another request than was sent"
        if step["status"] != "complete":
            return None
        family, reply = FAMILIES[truth.api], step["response"]
        if truth.request["stream"]:
            is_same = all(read(reply) == read(truth.reply) for read in (family.read_reply, family.read_usage))
        else:
            is_same = reply == truth.reply
        return None if is_same else "another reply than was sent"

    def _respond(self, received: Any) -> Any:
        api, request = replies.api_of(received.path), received.json
        mark = mark_of(request)
        reply = replies.body(api, text_for(f"reply {mark}", 60), [("call_1", "look_up", {"mark": mark})])
        self._exchanges[mark] = _Exchange(api, request, reply)
        return provider.streamed(replies.sse(api, reply, 60)) if request["stream"] else provider.whole(reply)

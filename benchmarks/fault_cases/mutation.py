"""Seeded damage to bytes, to sequences and to JSON, and the bounds within which it must be read."""

import json
import random
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fault_cases.bench import Fault

_MOST_CPU_SECONDS = 20
_MOST_NEW_BYTES = 2 << 30
_ODD_VALUES: list[Any] = [
    *(None, True, False, -1, 0, 1, 2, 7, 2**31, 10**18, -(10**18), 10**400),
    *(1.5, 1e308, float("nan"), float("inf")),
    *("", "x", "\0", "\ud83d", "http://[", "[/bold]", "9" * 5000, "0001-01-01T00:00:00+23:00"),
    *("@payload:1", "@payload:2", "@payload:0", "@payload:999999"),
    *([], [[]], [None], [{}], ["x"], [[1, 10**18]], {}, {"type": []}, {"type": "text", "text": 1}),
    *({"$": 1}, {"$": []}, {"$": "json", "text": "["}, {"$": "int", "text": "f" * 5000}),
    *({"$": "range", "items": [0, 10**18]}, {"$": "Counter", "value": {"$": "range", "items": [10**18]}}),
    *({"$": "set", "items": {"$": "range", "items": [10**18]}}, {"$": "object", "type": 1, "fields": []}),
    json.loads("[" * 400 + "]" * 400),
]
_ODD_BYTES = (
    b"",
    b"\0",
    b"\n",
    b"\r",
    b"\n\n",
    b'"',
    b"\\",
    b"\xff",
    b"9",
    b"-",
    b"{",
    b"[" * 2000,
    bytes(12),
)


def mutated_bytes(rng: random.Random, data: bytes) -> bytes:
    start = rng.randrange(len(data) + 1)
    middle = rng.choice([rng.choice(_ODD_BYTES), rng.randbytes(1), data[rng.randrange(len(data) + 1) :][:40]])
    return data[:start] + middle + data[start + rng.choice([0, 1, 1, len(middle), 30, len(data)]) :]


def shuffled(rng: random.Random, items: list[Any]) -> list[Any]:
    """With one item lost, repeated or moved."""
    items = list(items)
    if items:
        item = items.pop(rng.randrange(len(items)))
        for _ in range(rng.choice([0, 1, 2, 5])):
            items.insert(rng.randint(0, len(items)), item)
    return items


def mutated_json(rng: random.Random, document: Any, relatives: Any) -> Any:
    """With one field dropped, changed or added. Names and values are also borrowed from `relatives`."""
    root = [json.loads(json.dumps(document))]
    places, borrowed = list(_places(root)), list(_places([relatives]))
    holder, key = rng.choice(places)
    lender, lent = rng.choice(borrowed)
    old, roll = holder[key], rng.random()
    new = json.loads(json.dumps(lender[lent] if rng.random() < 0.25 else rng.choice(_ODD_VALUES)))
    if roll < 0.15 and holder is not root:
        del holder[key]
    elif roll < 0.3 and isinstance(holder, dict) and isinstance(lent, str):
        holder[lent] = new
    elif roll < 0.6 and isinstance(old, str) and old.startswith("{") and (inner := parsed(old.encode())):
        holder[key] = compact(mutated_json(rng, inner, inner)).decode()
    elif roll < 0.6 and type(old) is int:
        holder[key] = old + rng.choice([-2, -1, 1, 2, 10**9])
    else:
        holder[key] = new
    return root[0]


def parsed(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _places(holder: Any, depth: int = 0) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list) and depth < 12:
            yield from _places(holder[key], depth + 1)


class _Overrun(BaseException):
    """No handler of the product's may take it."""


@contextmanager
def bounded() -> Iterator[None]:
    """Turns an endless loop or allocation into a fault."""

    def stop(*ignored: object) -> None:
        raise _Overrun

    limits, statm = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    if statm.exists() and limits[1] == resource.RLIM_INFINITY:
        held = int(statm.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + _MOST_NEW_BYTES, limits[1]))
    handler = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    try:
        yield
    except _Overrun:
        raise Fault("it does not end") from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)

"""Record streams, whole and damaged, in one chunk and in random ones. The chunks must change nothing."""

import json
import random
import struct
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx

import context_time_machine as tm
from context_time_machine.providers.framing import aws_events
from fault_cases.bench import Tally, require
from fault_cases.model import replies, text_for
from fault_cases.mutation import bounded, compact, mutated_bytes, mutated_json, shuffled

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "bedrock": "/model/claude-test/invoke-with-response-stream",
}
# Fields that the assemblers know, and a plain reply lacks.
_RARER = {
    "logprobs": {"content": [{"token": "a"}]},
    "delta": {
        "name": "f",
        "citation": {},
        "signature": "s",
        "partial_json": "{",
        "annotations": [],
        "text": "t",
    },
    "error": {"message": "overloaded"},
    "types": ["error", "response.failed", "response.reasoning_summary_text.delta", "thinking", "compaction"],
}
_COMPARED = ("status", "error", "usage", "response", "reply", "finish_reason")


def fuzz_streams(store: Path, seed: int, cases: int, kinds: tuple[str, ...] = tuple(PATHS)) -> Tally:
    tally = Tally()
    for number in range(seed, seed + cases):
        rng, kind = random.Random(number), kinds[number % len(kinds)]
        wire = _wire(rng, kind)
        with tally.case(f"seed {number}, {kind}"), bounded():
            steps = recorded_steps(store, kind, [[wire], _chunks(rng, wire, 3), _chunks(rng, wire, 200)])
            for name in _COMPARED:
                shown = {json.dumps(step[name]) for step in steps}
                require(len(shown) == 1, f"the chunks change its {name}: {[each[:80] for each in shown]}")
            tally.checked += len(steps)
    return tally


def recorded_steps(store: Path, kind: str, streams: list[list[bytes]]) -> list[dict[str, Any]]:
    """One step for each list of chunks, which must reach the agent as they are."""
    content_type = aws_events.AWS_EVENTS.content_types[0] if kind == "bedrock" else "text/event-stream"
    said = [{"role": "user", "content": "Hi"}]
    request = {"model": "m", "input" if kind == "responses" else "messages": said, "stream": True}
    if kind in ("anthropic", "bedrock"):
        request |= {"max_tokens": 9, "anthropic_version": "bedrock-2023-05-31"}
    waiting: Iterator[list[bytes]] = iter(streams)
    transport = httpx.MockTransport(
        lambda _: httpx.Response(200, headers={"content-type": content_type}, content=iter(next(waiting)))
    )
    with tm.record(dir=store) as run, httpx.Client(transport=transport) as client:
        for chunks in streams:
            received = client.post(f"http://localhost{PATHS[kind]}", json=request).content
            require(received == b"".join(chunks), "the agent got other bytes")
    session = tm.load(run.path)
    require(not session.metadata["gaps"], "the recorder failed, and left a gap")
    require(session.turn_count == len(streams), "a stream is not a step")
    steps = [turn.to_dict() for turn in session.turns]
    tm.delete(run.path, dir=store)
    return steps


def _wire(rng: random.Random, kind: str) -> bytes:
    api = "anthropic" if kind == "bedrock" else kind
    calls = [
        (f"call_{n}", "look_up", {"for": text_for(str(rng.random()), 3)}) for n in range(rng.randrange(3))
    ]
    events = replies.events(
        api, replies.body(api, text_for(str(rng.random()), 5), calls), rng.choice([4, 20])
    )
    for _ in range(rng.choice([0, 1, 1, 2, 6])):
        if rng.random() < 0.25:
            events = shuffled(rng, events)
        elif events:
            at = rng.randrange(len(events))
            events[at] = mutated_json(rng, events[at], rng.choice([events, _RARER]))
    pieces = [b"data: %b\n\n" % compact(event) for event in events] + [b"data: [DONE]\n\n"] * (api == "chat")
    if kind == "bedrock":
        pieces = aws_events.AWS_EVENTS.chunks(b"".join(pieces))
        if pieces and rng.random() < 0.2:
            at, lengths = rng.randrange(len(pieces)), rng.choices([0, 4, 16, 75, 2**32 - 1], k=2)
            pieces[at] = struct.pack(">II", *lengths) + pieces[at][8:]
    wire = b"".join(pieces)
    if kind != "bedrock":
        wire = wire.replace(b"\n", rng.choice([b"\n", b"\n", b"\r\n", b"\r"]))
    return mutated_bytes(rng, wire) if rng.random() < 0.3 else wire


def _chunks(rng: random.Random, wire: bytes, most: int) -> list[bytes]:
    """Half the cuts fall near the end of a line, where a splitter has the most to get wrong."""
    cuts = [rng.randint(0, len(wire)) for _ in range(most)]
    cuts = [max(0, wire.find(b"\n", at) + rng.randint(0, 2)) if rng.random() < 0.5 else at for at in cuts]
    return [wire[start:end] for start, end in pairwise(sorted({0, *cuts, len(wire)}))]

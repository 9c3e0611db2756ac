"""The recorders that are compared, each used as its own documentation shows.

Each imports its library when it is called, since ours and the peers are in different environments.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from instant_server import reply
from openai import OpenAI
from standard_workload import STEPS, read_page

REQUIREMENTS = (
    "backspin==0.5.1",
    "openinference-instrumentation-openai==0.1.81",
    "opentelemetry-sdk==1.46.2",
    "rewind-agent==0.17.1",
    "vcrpy==10.0.0",
)

Tool = Callable[..., str]
# A request's body and its reply, in any form.
Step = tuple[Any, Any]


@dataclass(frozen=True)
class Contender:
    """`run` surrounds the agent, keeps its data in the folder, and gives the tool for the agent to call."""

    run: Callable[[OpenAI, Path], AbstractContextManager[Tool]]
    read_back: Callable[[Path], Iterator[Step]] = lambda folder: iter(())
    is_peer: bool = False
    # One that replays begins with a folder that this contender has filled.
    replays: str | None = None


@contextmanager
def _unrecorded(client: OpenAI, folder: Path) -> Iterator[Tool]:
    yield read_page


class RepliesFromMemory:
    """Stands in for a client's transport, so that a step is the SDK's work alone."""

    # The `perf_counter` at which the latest request had been built.
    built_at = 0.0

    def __init__(self, client: OpenAI) -> None:
        self._library = library = import_module(type(client.base_url).__module__.partition(".")[0])
        body = type("Body", (list, library.SyncByteStream), {})
        replies = [reply(0, stream="streamed" in client.base_url.path) for _ in range(STEPS)]
        self._replies = iter([(content_type, body(chunks)) for content_type, chunks in replies])

    def handle_request(self, request: Any) -> Any:
        RepliesFromMemory.built_at = time.perf_counter()
        content_type, body = next(self._replies)
        return self._library.Response(200, headers={"content-type": content_type}, stream=body)

    def close(self) -> None:
        pass


@contextmanager
def _sdk_alone(client: OpenAI, folder: Path) -> Iterator[Tool]:
    http: Any = client._client
    http._transport = RepliesFromMemory(client)
    yield read_page


@contextmanager
def _ours(client: OpenAI, folder: Path, *, is_rerun: bool = False) -> Iterator[Tool]:
    import context_time_machine as tm

    with tm.rerun("standard", dir=folder) if is_rerun else tm.record("standard", dir=folder):
        yield tm.tool(read_page)


def _read_ours(folder: Path) -> Iterator[Step]:
    import context_time_machine as tm

    session = tm.load("standard", dir=folder)
    for step in range(1, session.turn_count + 1):
        turn = session.turn(step)
        yield turn.request, turn.response


@contextmanager
def _vcrpy(client: OpenAI, folder: Path, *, record_mode: str = "once") -> Iterator[Tool]:
    # Its default also matches on the port, which changes with every server.
    options = {"record_mode": record_mode, "match_on": ("method", "scheme", "host", "path", "query")}
    with import_module("vcr").use_cassette(str(folder / "standard.yaml"), **options):
        yield read_page


def _read_vcrpy(folder: Path) -> Iterator[Step]:
    cassette = import_module("vcr.cassette").Cassette.load(path=str(folder / "standard.yaml"))
    for request, response in zip(cassette.requests, cassette.responses, strict=True):
        yield json.loads(request.body), response["body"]["string"]


@contextmanager
def _rewind(client: OpenAI, folder: Path) -> Iterator[Tool]:
    os.environ["REWIND_DATA"] = str(folder)
    with import_module("rewind_agent").session("standard", mode="direct"):
        # Its tool decorator posts to a proxy, which direct mode does not have.
        yield read_page


def _read_rewind(folder: Path) -> Iterator[Step]:
    with closing(import_module("rewind_agent.store").Store(str(folder))) as store:
        timeline = store.get_root_timeline(store.get_session("latest")["id"])
        for step in store.get_steps(timeline["id"]):
            yield store.blobs.get_json(step["request_blob"]), store.blobs.get_json(step["response_blob"])


@contextmanager
def _backspin(client: OpenAI, folder: Path) -> Iterator[Tool]:
    with import_module("backspin").Recorder(str(folder), agent="standard") as recorder:
        recorder.capture_openai(client)
        yield recorder.tool(read_page)


def _read_backspin(folder: Path) -> Iterator[Step]:
    for event in _whole_lines(folder):
        if event["kind"] == "llm":
            yield event["request"], event.get("response")


@contextmanager
def _openinference(processor: str, client: OpenAI, folder: Path) -> Iterator[Tool]:
    export = import_module("opentelemetry.sdk.trace.export")
    instrumentor = import_module("openinference.instrumentation.openai").OpenAIInstrumentor()
    # OpenTelemetry's own keeps 128 attributes a span, and logs a warning for each further one.
    provider = import_module("openinference.instrumentation").TracerProvider()
    with (folder / "spans.jsonl").open("w") as file:
        exporter = export.ConsoleSpanExporter(
            out=file, formatter=lambda span: span.to_json(indent=None) + "\n"
        )
        provider.add_span_processor(getattr(export, processor)(exporter))
        instrumentor.instrument(tracer_provider=provider)
        yield provider.get_tracer("standard").tool(read_page)
        instrumentor.uninstrument()
        provider.shutdown()


def _read_openinference(folder: Path) -> Iterator[Step]:
    for span in _whole_lines(folder):
        attributes = span["attributes"]
        if attributes.get("openinference.span.kind") == "LLM":
            yield json.loads(attributes["input.value"]), attributes.get("output.value")


def _whole_lines(folder: Path) -> Iterator[Any]:
    """A line that a kill cut short is not held against the lines before it."""
    for path in folder.glob("*.jsonl"):
        with path.open("rb") as file:
            yield from (json.loads(line) for line in file if line.endswith(b"\n"))


UNRECORDED, OURS = "unrecorded", "ours"
SDK_ALONE, OUR_RERUN, VCRPY_REPLAY = "the SDK alone", "our rerun", "vcrpy's replay"

CONTENDERS = {
    UNRECORDED: Contender(_unrecorded),
    OURS: Contender(_ours, _read_ours),
    "rewind-agent": Contender(_rewind, _read_rewind, is_peer=True),
    "backspin": Contender(_backspin, _read_backspin, is_peer=True),
    "vcrpy": Contender(_vcrpy, _read_vcrpy, is_peer=True),
    "OpenInference, simple": Contender(
        partial(_openinference, "SimpleSpanProcessor"), _read_openinference, is_peer=True
    ),
    "OpenInference, batch": Contender(
        partial(_openinference, "BatchSpanProcessor"), _read_openinference, is_peer=True
    ),
    SDK_ALONE: Contender(_sdk_alone),
    OUR_RERUN: Contender(partial(_ours, is_rerun=True), replays=OURS),
    VCRPY_REPLAY: Contender(partial(_vcrpy, record_mode="none"), is_peer=True, replays="vcrpy"),
}

"""Recorded tools give their values and exceptions, as their own types, without running."""

import asyncio
import datetime as dt
import enum
import functools
import os
import subprocess
import sys
import threading
from collections import OrderedDict, defaultdict, namedtuple
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Generic, TypeVar

import httpx
import numpy as np
import openai
import pydantic
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.values import codecs
from context_time_machine.records.values.encoder import encode_value
from context_time_machine.replay.player.tools.values import ValueBuilder
from tests.support.provider import failure
from tests.support.records import mismatch_of, recorded, reruns_alike, write_script

T = TypeVar("T")


class Colour(enum.Enum):
    RED = 1


class Access(enum.Flag):
    READ, WRITE = 1, 2


@dataclass(frozen=True, slots=True)
class Parcel:
    colour: Colour
    sizes: tuple = ()
    notes: list = field(default_factory=list)


class Order(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")
    parcel: Parcel
    link: pydantic.AnyUrl | None = None
    _seen: int = 3


class Headers(OrderedDict):
    pass


class Name(str):
    pass


class Plain:
    def __init__(self, size):
        self.size = size

    def __eq__(self, other):
        return vars(self) == vars(other)


class Declined(Exception):
    def __init__(self, *, code, reason):
        super().__init__(f"{code}: {reason}")
        self.code, self.reason = code, reason


@dataclass
class Box:
    side: int

    def __post_init__(self):
        self.volume = self.side**3


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


Point = namedtuple("Point", "x y")

VALUES = [
    *(2**64, 2**200, "half \ud83d", b"\xff", {1: "a", "1": "b", (1, 2): "c"}, {"$": "tuple", "items": []}),
    *((1, [2]), {1, 2}, Decimal("1.10"), Path("a/b"), dt.datetime(2026, 3, 14, tzinfo=dt.UTC)),
    *(Colour.RED, Access.READ | Access.WRITE, Point(1, (2,)), Headers(b=1, a=2), Name("Ana"), Plain({3})),
    *(defaultdict(list, a=[1]), np.float32(1.5), {"rows": ["long " * 100]}),
    Parcel(Colour.RED, (1, 2)),
    Page[int](items=[1]),
    dt.datetime(2026, 3, 14, tzinfo=dt.timezone(dt.timedelta(hours=1), "CET")),
    Order(parcel=Parcel(Colour.RED), link="https://shop.example/a", gift=True),
]


def frozen(function):
    """What `function` gives on a rerun, where it must not run unless it calls a model."""
    runs = []

    @tm.tool
    def tool():
        runs.append(1)
        return function()

    def agent():
        try:
            return tool()
        except Exception as error:
            return error

    run, _ = recorded(agent)
    with tm.rerun(run.id) as rerun:
        result = agent()
    assert len(runs) == 1 + rerun.report.steps
    return result


def raising(error):
    def function():
        raise error

    return function


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_keeps_its_type(value):
    rebuilt = frozen(lambda: value)
    assert (type(rebuilt), rebuilt) == (type(value), value)
    assert isinstance(value, Plain) or repr(rebuilt) == repr(value)


def test_an_array_and_a_local_class_are_rebuilt():
    @dataclass
    class Local:
        grid: object

    rebuilt = frozen(lambda: Local(np.arange(6, dtype="int16").reshape(2, 3)))
    assert (type(rebuilt), rebuilt.grid.dtype, rebuilt.grid.tolist()) == (
        Local,
        "int16",
        [[0, 1, 2], [3, 4, 5]],
    )


@pytest.mark.parametrize(
    "error",
    [
        Declined(code=402, reason="no funds"),
        FileNotFoundError(2, "No such file", "a.txt"),
        KeyError("k"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        ExceptionGroup("two", [ValueError(1), Declined(code=1, reason="r")]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_keeps_its_type_text_and_attributes(error):
    rebuilt = frozen(raising(error))
    assert (type(rebuilt), str(rebuilt), repr(rebuilt), vars(rebuilt)) == (
        type(error),
        str(error),
        repr(error),
        vars(error),
    )


@pytest.mark.parametrize("library", [httpx, requests, openai])
def test_an_http_error_keeps_its_response(provider, chat, library):
    provider.queue(failure(429, "slow down"))
    error = frozen(chat if library is openai else lambda: library.get(f"{provider.url}/a").raise_for_status())
    assert (error.response.status_code, error.response.json()["error"]["message"]) == (429, "slow down")
    assert type(error).__module__.startswith(library.__name__) and len(provider.requests) == 1


def test_a_validation_error_keeps_its_errors():
    with pytest.raises(pydantic.ValidationError) as raised:
        Order.model_validate_json('{"parcel": 5, "link": "nowhere"}')
    error = frozen(raising(raised.value))
    assert (type(error), str(error), error.errors()) == (
        raised.type,
        str(raised.value),
        raised.value.errors(),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda module: delattr(module, "Ticket"), "shop.Ticket is not loaded; if it was renamed"),
        (lambda module: setattr(module, "Ticket", Parcel), "has lost the field 'number'"),
    ],
)
def test_a_class_that_has_changed_is_named_with_the_fix(tmp_path, monkeypatch, change, message):
    source = "import dataclasses\n@dataclasses.dataclass\nclass Ticket:\n    number: int"
    monkeypatch.syspath_prepend(write_script(tmp_path / "shop.py", source).parent)
    monkeypatch.delitem(sys.modules, "shop", raising=False)
    import shop

    tool = tm.tool(lambda: shop.Ticket(1), name="ticket")
    run, _ = recorded(tool)
    shop.Ticket.__qualname__ = "Renamed"
    change(shop)
    report = str(mismatch_of(run, tool))
    assert message in report and "record again" in report


def test_a_value_that_was_not_kept_needs_a_codec(monkeypatch, request):
    request.addfinalizer(codecs.codec_for.cache_clear)
    monkeypatch.setattr(codecs, "_registered", {})
    tool = tm.tool(lambda: [threading.Semaphore(3)], name="room")
    assert "Semaphore (unsupported type); call tm.register_codec" in str(mismatch_of(recorded(tool)[0], tool))
    tm.register_codec(threading.Semaphore, lambda room: room._value, threading.Semaphore)
    assert frozen(tool)[0]._value == 3


def test_an_attribute_that_was_not_kept_fails_only_when_it_is_used():
    tool = tm.tool(lambda: Plain(threading.Lock()), name="guarded")
    run, _ = recorded(tool)
    with tm.rerun(run.id):
        assert isinstance(tool(), Plain)
    assert "could not keep its lock" in str(mismatch_of(run, lambda: tool().size.acquire()))


def test_every_kind_of_tool_is_frozen(provider):
    runs = []

    def hidden(function):
        return functools.wraps(function)(lambda *args: function(*args))

    def counted(limit):
        runs.append(limit)
        yield from range(limit)
        return "done"

    async def doubled(number):
        runs.append(number)
        return 2 * number

    @tm.tool
    async def ticks():
        runs.append("ticks")
        yield "tick"
        raise KeyError("tock")

    def through(generator):
        yield (yield from generator)

    async def agent():
        seen = [await tm.tool(doubled)(1), await tm.tool(hidden(doubled))(2)]
        seen += [*through(tm.tool(counted)(2)), *tm.tool(hidden(counted))(3), next(tm.tool(counted)(9))]
        with pytest.raises(KeyError, match="tock"):
            async for tick in ticks():
                seen.append(tick)
        return seen

    assert reruns_alike(provider, lambda: asyncio.run(agent())) == [2, 4, 0, 1, "done", 0, 1, 2, 0, "tick"]
    assert runs == [1, 2, 2, 3, 9, "ticks"]


def test_a_step_inside_a_tool_gets_its_own_answer(provider, chat):
    inner = tm.tool(lambda: chat("same").id, name="inner")
    outer = tm.tool(lambda: inner(), name="outer")
    run, result = recorded(lambda: (outer(), chat("same").id))
    with tm.rerun(run.id) as rerun:
        assert (outer(), chat("same").id) == result
    assert (rerun.report.steps, rerun.report.tools, rerun.report.skipped_steps) == (2, 2, [])


def test_a_tool_called_with_other_arguments_does_not_run():
    runs = []

    @tm.tool
    def pay(amount, *, to):
        runs.append(amount)

    run, _ = recorded(lambda: pay(5, to="Ana"))
    with tm.rerun(run.id):
        pay(to="Ana", amount=5)
    (mismatch,) = mismatch_of(run, lambda: pay(50, to="Ana")).mismatches
    assert mismatch["differences"] == [{"path": "$.arguments.amount", "recorded": "5", "actual": "50"}]
    assert runs == [5]


def test_live_tools_run_for_real_and_their_changes_are_reported(provider, chat):
    stock = {"kettles": 4, "lamps": 31}

    @tm.tool
    def look():
        httpx.get(f"{provider.url}/stock")
        return stock | {"advice": chat("What now?").id}

    run, result = recorded(look)
    stock["kettles"] = 0
    with tm.rerun(run.id, live_tools=True) as rerun:
        assert look() == result | {"kettles": 0}
    change = {"tool": "look", "step": None, "path": "$.result.kettles", "recorded": "4", "actual": "0"}
    assert rerun.report.changed == [change]
    assert [sent.path for sent in provider.requests[2:]] == ["/stock"]


def test_a_tool_marked_live_rebuilds_its_part_of_the_world(tmp_path):
    @tm.tool(rerun="live")
    def save(text):
        return (tmp_path / "notes").write_text(text)

    def agent():
        save(tm.tool(lambda: "kept", name="draft")())
        return (tmp_path / "notes").read_text()

    run, _ = recorded(agent)
    (tmp_path / "notes").unlink()
    with tm.rerun(run.id):
        assert agent() == "kept"
    with pytest.raises(TypeError, match='"frozen" or "live"'):
        tm.tool(rerun=True)


LEAVES = (
    st.none()
    | st.integers()
    | st.text(max_size=5)
    | st.binary(max_size=5)
    | st.sampled_from(Colour)
    | st.dates()
)


@given(
    st.recursive(
        LEAVES,
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(LEAVES, inner, max_size=3)
            | st.builds(Point, inner, inner)
            | st.builds(Parcel, inner, st.tuples(inner))
            | st.dictionaries(st.text(max_size=2), inner, max_size=2).map(Headers)
        ),
    )
)
def test_any_nesting_of_the_agents_types_is_rebuilt(value):
    rebuilt = ValueBuilder(frozen, AssertionError).decode(encode_value(value, Redactor(b"key")))
    assert repr(rebuilt) == repr(value)


def test_state_outside_the_usual_fields_is_kept():
    error = ImportError("no module", name="shop")
    error.__cause__ = Declined(code=1, reason="first")
    rebuilt = frozen(raising(error))
    assert (rebuilt.name, rebuilt.__cause__.reason, frozen(lambda: Box(2)).volume) == ("shop", "first", 8)
    status = os.stat(".")
    assert frozen(lambda: status).st_mtime_ns == status.st_mtime_ns
    done = frozen(lambda: subprocess.run([sys.executable, "-c", "print(1)"], capture_output=True))
    assert (done.returncode, done.stdout) == (0, b"1\n")


def test_an_async_generator_behind_a_plain_decorator_is_frozen(provider):
    runs = []

    async def ticks():
        runs.append(1)
        yield "tick"

    async def agent():
        return [tick async for tick in tm.tool(lambda: ticks(), name="ticks")()]

    assert (reruns_alike(provider, lambda: asyncio.run(agent())), runs) == (["tick"], [1])


def test_two_classes_methods_of_one_name_are_different_tools():
    web, wiki = (type(name, (), {"run": tm.tool(lambda self: 1, name="run")})() for name in ("Web", "Wiki"))
    assert "$.owner" in str(mismatch_of(recorded(web.run)[0], wiki.run))


def test_an_argument_that_was_not_kept_is_reported_as_not_compared():
    tool = tm.tool(lambda lock: None, name="guard")
    run, _ = recorded(lambda: tool(threading.Lock()))
    with tm.rerun(run.id) as rerun:
        tool(threading.Lock())
    assert rerun.report.uncompared == ["the tool guard (before step 1)"]


def test_a_tool_in_a_thread_from_outside_the_block_is_reported_and_then_refused(capsys):
    runs = []
    tool = tm.tool(lambda: runs.append(1), name="order")

    def agent():
        with suppress(tm.RerunMismatch):
            Context().run(tool)

    run, _ = recorded(agent)
    assert "a tool call from a thread or task that began outside" in capsys.readouterr().err
    assert (mismatch_of(run, agent).mismatches[0]["kind"], runs) == ("tool", [1])

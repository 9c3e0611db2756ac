import dataclasses
import datetime as dt
import enum
import json
import sys
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.common import jsonio
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.values.decoder import decode_value
from context_time_machine.records.values.encoder import encode_value
from tests.support.records import whole_session

texts = st.text(st.characters(exclude_categories=()) | st.sampled_from('$"\\\ud83d\ude00'), max_size=6)
keys = st.none() | st.booleans() | st.integers() | texts | st.binary(max_size=6) | st.dates() | st.uuids()
scalars = (
    keys | st.floats() | st.integers(-(2**300), 2**300) | st.decimals() | st.fractions() | st.timedeltas()
)
scalars |= st.complex_numbers() | st.times() | st.datetimes(timezones=st.none() | st.just(dt.UTC))
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.lists(inner, max_size=4).map(tuple)
        | st.dictionaries(keys | st.tuples(keys), inner, max_size=4)
        | st.frozensets(keys, max_size=1)
    ),
)


def round_trip(value):
    stored = jsonio.dumps(encode_value(value, Redactor(b"key")))
    return decode_value(jsonio.loads_fast(stored))


def through_a_record(value):
    with tm.record() as run:
        tm.tool(lambda value: value)(value)
    (tool_run,) = whole_session(run).tool_runs
    assert repr(tool_run.arguments["value"]) == repr(tool_run.result)
    return tool_run.result


@given(values)
def test_any_ordinary_value_keeps_its_value_and_type(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        [2**64, 2**200, -(2**63) - 1, float("nan"), float("-inf"), -0.0, 1.0, True],
        {1: "int", "1": "text", (1, 2): "tuple", None: "none"},
        ["half \ud83d", "\ud83d" + "\ude00", {"\ud83d": 1}],
        {"$": "tuple", "items": [1]},
        [{"$": "json", "text": "[1]"}] * 30,
        ["@payload:1", 'quoted "@payload:1', {"@payload:2": "long " * 100}],
        {"rows": [{"id": number, "name": "é" * 20, "price": 1e-7} for number in range(20)]},
        [b"bytes", b"\xff\x00", bytearray(b"ab"), range(1, 9, 2), {3}, set(), ()],
        [
            OrderedDict(b=1, a=2),
            Counter("aab"),
            defaultdict(list, a=[1]),
            deque([1], 3),
            SimpleNamespace(a=1),
        ],
        [Decimal("1.10"), Fraction(1, 3), Path("a/b"), PureWindowsPath("c:/x")],
        dt.datetime(2026, 10, 25, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/Lisbon")),
    ],
    ids=range(11),
)
def test_awkward_values_survive_a_record(value):
    assert repr(through_a_record(value)) == repr(value)


class Colour(enum.Enum):
    RED = "r"


@dataclasses.dataclass(slots=True)
class Point:
    x: int
    tags: tuple


class Order(pydantic.BaseModel, extra="allow"):
    order_id: int = pydantic.Field(alias="orderId")
    at: Point
    colour: Colour = Colour.RED
    password: pydantic.SecretStr
    _seen: int = pydantic.PrivateAttr(2)


def test_the_agents_classes_keep_their_names_and_typed_fields():
    order = Order(orderId=7, at=Point(1, ("a",)), password="hunter2", note=b"x")
    stand_in = through_a_record(order)
    assert stand_in.type.endswith("test_values:Order")
    assert repr(stand_in).startswith("Order(order_id=7, at=Point(x=1, tags=('a',)), colour=Colour('r'), ")
    assert stand_in.fields["note"] == b"x"
    encoded = encode_value(order, Redactor(b"key"))
    assert (encoded["fields_set"], encoded["private"]) == (
        ["at", "note", "order_id", "password"],
        {"_seen": 2},
    )
    assert "hunter2" not in json.dumps(encoded)


def test_named_tuples_exceptions_and_arrays_keep_their_content():
    pair = namedtuple("Pair", "left right")(1, 2)
    shown = repr(through_a_record([pair, FileNotFoundError(2, "gone", "a.txt"), numpy.array([[1.5, 2]])]))
    assert (
        shown
        == "[Pair(left=1, right=2), FileNotFoundError(2, 'gone', filename='a.txt'), ndarray([[1.5, 2.0]])]"
    )


def test_reading_imports_and_constructs_nothing_that_a_record_names(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_record.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    name = "named_by_a_record:Thing"
    tags = ("dataclass", "pydantic", "enum", "exception", "subclass", "defaultdict", "from_a_later_release")
    for tag in tags:
        assert repr(decode_value({"$": tag, "type": name, "factory": name, "fields": {}, "value": {}}))
    assert "named_by_a_record" not in sys.modules

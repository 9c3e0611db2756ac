"""A Python that borrows the recorder has no orjson, and must write the same records."""

import math
import runpy
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from context_time_machine.common import jsonio
from context_time_machine.records.format.metadata import Totals


@pytest.fixture(scope="module")
def fallback():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "orjson", None)
        names = runpy.run_path(jsonio.__file__)
    assert "orjson" not in names
    return names


def documents(*leaves):
    return st.recursive(
        st.one_of(*leaves), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=20
    )


@given(documents(st.none(), st.booleans(), st.integers(-(2**63), 2**63), st.text()))
@example({"z": 1, "a": 'é😀\x7f\x00\u2028"\\/\n', "m": (0.5, -0.0, 1750000000.123456)})
@example(["é", math.nan, {"up": math.inf, "down": -math.inf}, "NaN"])
@example(["half \ud83d", "é", 2**80])
@example({"totals": Totals(steps=3)})
def test_the_bytes_are_the_same(fallback, value):
    assert fallback["dumps"](value) == jsonio.dumps(value)


@given(documents(st.floats(allow_nan=False, allow_infinity=False), st.integers(), st.text(st.characters())))
def test_what_one_writes_the_other_reads(fallback, value):
    assert jsonio.loads(fallback["dumps"](value)) == fallback["loads_fast"](jsonio.dumps(value)) == value


@pytest.mark.parametrize(
    "data", [b"", b"{", b"\xff", b"[" * 1_000_000], ids=["empty", "cut", "binary", "deep"]
)
def test_what_cannot_be_read_is_a_value_error(fallback, data):
    with pytest.raises(ValueError):
        fallback["loads_fast"](data)

"""However a file is spoiled, every step of it opens, or the error names the cause."""

import random
from pathlib import Path

import pytest

from tests.support.mutations import check, samples, spoiled


@pytest.mark.parametrize("seed", range(3))
def test_a_spoiled_file_opens_or_is_explained(seed):
    rng, path, outcomes = random.Random(seed), Path("spoiled.jsonl"), set()
    for number, lines in enumerate(samples(".") * 4):
        path.write_bytes(spoiled(lines, rng))
        outcomes.add(check(path, store="store" if number % 7 == 0 else None))
    assert outcomes == {True, False}

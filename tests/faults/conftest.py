from contextlib import closing

import pytest
from fault_cases.bench import Bench


@pytest.fixture(scope="session")
def bench():
    with closing(Bench()) as opened:
        yield opened

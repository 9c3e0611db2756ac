import pytest

from tests.public_interface import interface


@pytest.mark.parametrize("part", interface.PARTS, ids=lambda part: part.__name__)
def test_all_that_was_promised_is_still_there(part, demo):
    promised = interface.promised(part)
    assert promised
    assert sorted(promised - set(part())) == []

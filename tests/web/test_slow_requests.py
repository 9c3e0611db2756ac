import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.records import record_requests, said
from tests.support.server import Server, refusal

SLOW = {"fact_text": r"(\w|\w\w)+\d", "regex": True}


def test_a_slow_pattern_is_refused_and_keeps_nobody_waiting(serve):
    record_requests([[said("user", "a" * 80)]])
    server = serve()
    server.get("/api/session/last/turn/1")
    with ThreadPoolExecutor() as pool:
        slow, answered = pool.submit(server.owner.post, "/api/session/last/fact", json=SLOW), 0
        while not slow.done():
            server.post("/api/session/last/fact", {"fact_text": "a+", "regex": True})
            answered += 1
    status, error = refusal(slow.result())
    assert (status, "takes too long" in error, answered > 10) == (400, True, True)


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM])
def test_it_stops_in_the_middle_of_a_request(by):
    # So long a text gives the pattern most of a minute.
    record_requests([[said("user", "a" * 80 + " b" * 5_000_000)]])
    server = Server()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(
            server.stranger.post, "/api/session/last/fact", json=SLOW, params={"token": server.token}
        )
        with pytest.raises(TimeoutError):
            slow.result(timeout=2)
        asked = time.monotonic()
        server.process.send_signal(by)
        server.process.communicate()
        assert time.monotonic() - asked < 15
    assert server.stop() == ""

import os
from concurrent.futures import ThreadPoolExecutor

from fault_cases.tripwire import Tripwire


def test_it_trips_in_a_thread_that_is_older_than_itself(tmp_path):
    def work():
        os.listdir(tmp_path)
        os.stat(tmp_path)
        os.mkdir(tmp_path / "made")

    seen = []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with Tripwire(1, lambda: seen.append(os.listdir(tmp_path))):
            pool.submit(work).result()
    assert seen == [[]] and os.listdir(tmp_path) == ["made"]

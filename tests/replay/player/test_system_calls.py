"""A rerun neither expects nor records system calls."""

import subprocess
from pathlib import Path

import requests

import context_time_machine as tm
from tests.support.records import events_of, recorded, whole_session


def test_a_record_with_system_calls_reruns(provider, chat):
    @tm.tool
    def publish():
        Path("page").write_text("")
        subprocess.run(["true"])
        return requests.post(f"{provider.url}/publish").status_code

    def agent(log):
        Path(log).write_text("")
        chat()
        return publish()

    run, _ = recorded(lambda: agent("first.log"))
    before = events_of(run)
    assert [call.operation for call in whole_session(run).system_calls] == ["write", "write", "run", "http"]
    Path("page").unlink()
    with tm.rerun(run.id, in_place=True):
        assert agent("second.log") == 200
    assert (Path("page").exists(), len(provider.requests), events_of(run)) == (False, 2, before)

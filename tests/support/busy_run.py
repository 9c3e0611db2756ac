"""A run whose agent and tool make system calls of each sort, for the tests of what shows them."""

import subprocess
from pathlib import Path

import httpx

import context_time_machine as tm
from tests.support.provider import failure
from tests.support.records import recorded

MARKUP = "<img src=x onerror='throw 1'>[bold]\x1b[2J"


def record_busy_run(provider, chat, pages=0):
    @tm.tool
    def deploy():
        Path("account-4417.txt").write_text("")
        subprocess.run(["false", MARKUP])
        provider.queue(failure(503))
        httpx.get(f"{provider.url}/status?of=account-4417")
        for number in range(pages):
            Path(f"page-{number}").write_text("")

    def agent():
        Path("settings.ini").read_text()
        chat()
        deploy()
        Path("account-4417.txt").unlink()

    Path("settings.ini").write_text("")
    return recorded(agent)[0]

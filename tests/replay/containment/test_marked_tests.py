"""Effects in a test that is marked for the pytest plugin."""

import subprocess
import sys
from pathlib import Path

from tests.support.records import write_script

TESTS = """
    import os, pathlib, socket, httpx, pytest

    def ask():
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
        httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)

    def note(name):
        with open(name, "a") as file:
            file.write("x")

    @pytest.fixture
    def world():
        note("fixture")
        with socket.create_server(("127.0.0.1", 0)) as server:
            yield server.getsockname()
        note("fixture")

    @pytest.mark.timemachine
    def test_harmless(world, tmp_path):
        ask()
        note(tmp_path / "notes")
        socket.create_connection(world).close()

    @pytest.mark.timemachine
    def test_charges():
        ask()
        try:
            note("ledger")
        except Exception:
            pass

    @pytest.mark.timemachine(in_place=True)
    def test_in_place():
        ask()
        note("wanted")
"""


def test_only_the_body_is_contained(provider, outside):
    write_script(Path("test_agent.py"), TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", str(outside / "base")]
    subprocess.run([*command, "--timemachine-record"], check=True, capture_output=True)
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert "1 failed, 2 passed" in printed and "FAILED test_agent.py::test_charges" in printed
    assert f"tried to write {Path.cwd()}/ledger" in printed and "tmp_path" in printed
    assert [Path(name).read_text() for name in ("fixture", "ledger", "wanted")] == ["xxxx", "x", "xx"]

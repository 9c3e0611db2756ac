"""The pytest marker, in a project of its own."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.provider import failure
from tests.support.records import timemachine, write_script

TESTS = """
    import os, openai, pytest
    import context_time_machine as tm

    client = openai.OpenAI()

    def ask(text):
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}]).id

    @tm.tool
    def touch():
        open("touched", "w").close()

    @pytest.fixture
    def chat():
        yield ask("set up")
        ask("tear down")

    @pytest.mark.timemachine(ignore=[r"\\d+"])
    @pytest.mark.parametrize("text", ["a/b", "a b"])
    def test_agent(chat, text):
        touch()
        if not os.environ.get("SHORTER"):
            try:
                ask(f"{os.environ.get('WORD', text)} {os.getpid()} sk-live-4f9a8b7c6d5e4f3a2b1c")
            except tm.RerunMismatch:
                pass

    def test_unmarked():
        assert os.environ.get("OPENAI_API_KEY") != "timemachine-rerun-needs-no-key"
"""


def run_pytest(*arguments, cwd="project", **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "CI"}
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", *arguments]
    # The frameworks' own plugins take seconds to load.
    command += ["--disable-plugin-autoload", "-p", "timemachine"]
    return subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True
    ).stdout


@pytest.fixture(autouse=True)
def project(tmp_path, provider):
    return write_script(tmp_path / "project" / "test_agent.py", TESTS).parent


def test_committed_records_rerun_on_another_machine_with_no_key(provider, project, tmp_path):
    assert "3 passed" in run_pytest("--timemachine-record")
    records = project / "timemachine_records"
    files = [path for path in records.rglob("*") if path.is_file()]
    assert len(list(records.glob("test_agent/*"))) == 2 and not list(records.rglob(".gitignore"))
    assert not any(
        text in path.read_text() for path in files for text in (str(tmp_path), sys.prefix, "sk-live")
    )

    clone = shutil.copytree(
        project, tmp_path / "clone", ignore=shutil.ignore_patterns("touched", ".*", "__*")
    )
    elsewhere = {"XDG_STATE_HOME": str(tmp_path / "another user"), "OPENAI_API_KEY": "", "CI": "true"}
    assert "3 passed" in run_pytest(cwd=clone, **elsewhere)
    assert len(provider.requests) == 6 and not (clone / "touched").exists()

    changed = run_pytest(WORD="other")
    assert "2 failed, 1 passed in" in changed and "$.messages[0].content" in changed
    assert "2 failed, 1 passed in" in run_pytest(SHORTER="1") and len(provider.requests) == 6


def test_a_missing_record_skips_and_in_ci_fails(provider):
    assert "1 passed, 2 skipped" in run_pytest()
    in_ci = run_pytest(CI="true")
    assert "1 passed, 2 errors" in in_ci and "--timemachine-record" in in_ci
    assert not provider.requests


def test_a_test_that_fails_keeps_its_old_record(provider):
    run_pytest("--timemachine-record")
    provider.queue(provider.model, failure(400))
    assert "1 failed" in run_pytest("--timemachine-record")
    assert "3 passed" in run_pytest()


def test_a_conftest_may_make_a_client_and_a_failing_unittest_is_not_kept(project):
    write_script(project / "conftest.py", "import openai\nclient = openai.OpenAI()")
    source = """
        import unittest, pytest

        @pytest.mark.timemachine
        class TestOld(unittest.TestCase):
            def test_fails(self):
                self.fail()
    """
    write_script(project / "test_old.py", source)
    assert "1 failed, 3 passed" in run_pytest("--timemachine-record")
    assert "3 passed, 1 skipped" in run_pytest(OPENAI_API_KEY="")


def test_recording_again_spares_the_users_files_in_a_tests_folder(project):
    marked = (
        "import pytest\n@pytest.mark.timemachine\n@pytest.mark.parametrize('n', [0])\ndef test_a(n): pass"
    )
    write_script(project / "test_agent.py", marked)
    assert "1 passed" in run_pytest("--timemachine-record")
    (folder,) = project.glob("timemachine_records/test_agent/*")
    notes, stale = (write_script(folder / name, "{}") for name in ("README.md", "contexts/step-009.json"))
    assert "1 passed" in run_pytest("--timemachine-record")
    assert notes.exists() and not stale.exists() and (folder / "events.jsonl").exists()


SHARING = """
    import os, subprocess, sys, httpx, pytest
    from concurrent.futures import ThreadPoolExecutor

    def ask(text):
        request = {"model": "m", "messages": [{"role": "user", "content": text}]}
        httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=request, verify=False)

    @pytest.fixture(scope="session")
    def inner():
        yield
        if os.environ.get("WHEN") == "inner":
            ask("inner")

    @pytest.fixture(scope="module")
    def shared(request):
        request.getfixturevalue("inner")
        if os.environ.get("WHEN") == "set-up":
            ask("shared")
        if os.environ.get("WHEN") == "child":
            subprocess.run([sys.executable, "-c", "import test_agent; test_agent.ask('shared')"])
        with ThreadPoolExecutor(1) as pool:
            pool.submit(int).result()
            yield pool
        if os.environ.get("WHEN") == "tear-down":
            ask("shared")

    @pytest.fixture(scope="session")
    def apart():
        ask("apart")
        yield
        ask("apart")

    @pytest.mark.timemachine
    def test_marked(shared):
        ask("marked")

    @pytest.mark.timemachine
    class TestStubbed:
        @pytest.fixture
        def apart(self):
            pass

        def test_stubbed(self, apart):
            pass

    def test_sharing(shared):
        shared.submit(ask, "sharing").result()

    def test_apart(apart):
        pass
"""


def run_in_order(provider, names, *flags, **environment):
    """What pytest printed, and what reached the model."""
    before = len(provider.requests)
    printed = run_pytest(*flags, *(f"test_agent.py::test_{name}" for name in names.split()), **environment)
    return printed, [request.json["messages"][0]["content"] for request in provider.requests[before:]]


@pytest.mark.parametrize(
    ("when", "order", "said", "live"),
    [
        ("set-up", "sharing marked", "a marked test uses the fixture 'shared'", []),
        ("tear-down", "marked sharing", "a marked test uses the fixture 'shared'", ["sharing"]),
        ("inner", "sharing marked", "a marked test uses the fixture 'inner'", ["sharing"]),
        ("child", "sharing marked", "1 passed, 1 skipped", ["sharing"]),
        ("set-up", "sharing", "1 passed", ["shared", "sharing"]),
    ],
)
def test_a_fixture_that_a_marked_test_shares_reaches_no_model(provider, project, when, order, said, live):
    write_script(project / "test_agent.py", SHARING)
    printed, asked = run_in_order(provider, order, WHEN=when)
    assert said in printed and asked == live


def test_fixtures_of_unmarked_tests_stay_live_and_out_of_records_in_any_order(provider, project):
    write_script(project / "test_agent.py", SHARING)
    assert "3 passed" in run_in_order(provider, "apart sharing marked", "--timemachine-record")[0]
    for order in ("apart sharing marked", "marked sharing apart"):
        printed, asked = run_in_order(provider, order, "test_agent.py::TestStubbed")
        assert "3 passed, 1 skipped in" in printed and sorted(asked) == ["apart", "apart", "sharing"]


@pytest.mark.parametrize("files", [False, True])
def test_a_tests_record_holds_files_only_if_it_asks(project, files):
    tests = (project / "test_agent.py").read_text()
    (project / "test_agent.py").write_text(tests.replace("timemachine(", f"timemachine(files={files}, "))
    assert "1 passed" in run_pytest("--timemachine-record", "-k", "a/b")
    (record,) = project.glob("timemachine_records/*/*")
    listed = timemachine("files", record)
    assert ("added    touched" in listed.stdout) == files == (record / "workspace-objects").exists()
    assert str(project) not in (record / "metadata.json").read_text()

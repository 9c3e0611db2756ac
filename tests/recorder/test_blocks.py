import asyncio
import contextlib
import contextvars
import inspect
import re
import stat
import sys

import httpx
import pytest

import context_time_machine as tm
from tests.support.records import whole_session


def test_a_record_has_the_documented_layout_and_is_private(chat, tmp_path):
    with tm.record("refunds", intent="try it") as run:
        chat()
    assert re.fullmatch(r"\d+-\d{8}T\d{6}", run.id)
    assert run.path == tmp_path / ".timemachine" / "records" / run.id
    assert (run.path / "contexts" / "step-001.json").is_file()
    assert (tmp_path / ".timemachine" / ".gitignore").read_text() == "*\n"
    assert not any(
        stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (tmp_path / ".timemachine").rglob("*")
    )
    metadata = tm.load(run.id).metadata
    assert (metadata["name"], metadata["intent"], metadata["status"]) == ("refunds", "try it", "completed")
    assert metadata["totals"] == {"steps": 1, "events": 2, "input_tokens": 120, "output_tokens": 7}


def test_a_folder_that_holds_other_files_is_not_hidden_from_git(chat, tmp_path, monkeypatch):
    (tmp_path / "agent.py").touch()
    monkeypatch.setenv("TIMEMACHINE_DIR", str(tmp_path))
    with tm.record() as run:
        chat()
    assert run.path.parent == tmp_path / "records"
    assert (tmp_path / "records" / ".gitignore").exists() and not (tmp_path / ".gitignore").exists()


def test_every_decorator_form_makes_a_record_a_call(chat):
    @tm.record
    def bare(text):
        return chat(text).id

    @tm.record("named", intent="why")
    async def coroutine():
        await asyncio.to_thread(chat)

    @tm.record()
    @tm.agent("writer")
    def generator():
        yield chat()
        yield chat()

    assert bare("one") != bare("two")
    assert inspect.iscoroutinefunction(coroutine)
    asyncio.run(coroutine())
    for _ in generator():
        chat("between the generator's steps, and so not in its record")
    found = [(each.name, each.steps, each.status) for each in tm.sessions()]
    assert found == [
        (name, steps, "completed")
        for name, steps in [("generator", 2), ("named", 1), ("bare", 1), ("bare", 1)]
    ]
    assert tm.load("generator").turn(2).agent_name == "writer"


def test_an_exception_passes_through_and_marks_the_record_failed(chat):
    with pytest.raises(KeyError), tm.record() as run:
        chat()
        raise KeyError("order")
    metadata = whole_session(run).metadata
    assert (metadata["status"], metadata["error"]["type"]) == ("failed", "builtins:KeyError")
    assert metadata["totals"]["steps"] == 1


@pytest.mark.parametrize(("code", "status"), [(0, "completed"), (3, "failed")])
def test_sys_exit_sets_the_status(chat, code, status):
    with pytest.raises(SystemExit), tm.record() as run:
        sys.exit(code)
    assert whole_session(run).status == status


def test_a_record_can_be_read_while_it_is_written(chat):
    with tm.record() as run:
        chat()
        assert [(each.status, each.steps) for each in tm.sessions()] == [("recording", 1)]
        with pytest.raises(tm.TimeMachineError, match="still being written"):
            tm.delete(run.id)
    assert whole_session(run).status == "completed"


def test_a_block_inside_another_joins_it(chat):
    with tm.record("outer") as outer:
        with tm.record("inner") as inner:
            chat()
        chat()
    assert inner == outer
    assert [(each.name, each.steps) for each in tm.sessions()] == [("outer", 2)]


def test_a_run_with_no_model_call_says_why(provider, capsys):
    with tm.record():
        httpx.get(f"{provider.url}/weather")
    assert "captured no model call: its requests (the last to 127.0.0.1)" in capsys.readouterr().err


def test_a_folder_that_cannot_be_made_costs_one_warning(chat, tmp_path, capsys):
    (tmp_path / "file").touch()
    with tm.record(dir=tmp_path / "file" / "records"):
        assert chat().choices and list(chat(stream=True)) and tm.tool(len)("ab") == 2
    (warning,) = capsys.readouterr().err.splitlines()
    assert "could not write" in warning


def test_changing_folder_does_not_move_the_record(chat, tmp_path, monkeypatch):
    with tm.record() as run:
        monkeypatch.chdir(tmp_path.parent)
        chat()
    assert whole_session(run).turn_count == 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tm.record(redact=["("]), "not a regular expression"),
        (lambda: tm.record(3), "must be a string"),
        (lambda: tm.agent(len), "needs a name"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def conversation(name):
    return [(turn.agent_name, turn.messages[0].content) for turn in tm.load(name).turns]


def test_a_block_in_a_generator_covers_the_generator_and_not_its_consumer(chat):
    def research():
        with tm.agent("researcher"):
            yield chat("sub")
            yield tm.tool(chat)("sub")

    async def research_async():
        with tm.agent("researcher"):
            yield await asyncio.to_thread(chat, "sub")

    async def consume():
        async for _ in research_async():
            break
        chat("own")

    with tm.record(), tm.agent("lead"):
        for _ in research():
            chat("own")
        asyncio.run(consume())
    assert conversation("last") == [("researcher", "sub"), ("lead", "own")] * 3


@pytest.mark.parametrize("resume", [next, lambda steps: contextvars.copy_context().run(next, steps)])
def test_interleaved_generators_keep_their_own_records(chat, resume):
    def serve(name):
        with tm.record(name):
            yield chat(name)
            yield chat(name)
        yield

    generators = [serve("a"), serve("b")]
    for generator in generators * 3:
        resume(generator)
    assert [conversation(name) for name in "ab"] == [[("main", name)] * 2 for name in "ab"]


@pytest.fixture
def recording_fixture():
    with tm.record() as run:
        yield run


def test_a_block_in_a_fixture_or_context_manager_covers_what_it_yields_to(chat, recording_fixture):
    @contextlib.contextmanager
    def as_planner():
        with tm.agent("planner"):
            yield

    with as_planner():
        chat()
    assert conversation(recording_fixture.id) == [("planner", "Hi")]

import asyncio
import copy
import functools
import gc
import inspect
import multiprocessing
import pickle
import subprocess
import sys
import time
import typing
import weakref

import pytest

import context_time_machine as tm
from tests.support.records import events_of, whole_session, write_script


@tm.tool
def add(a: int, b: int = 1, *rest, scale=1, **more) -> int:
    """Adds."""
    return (a + b + sum(rest)) * scale


@tm.tool
async def slow(seconds):
    await asyncio.sleep(seconds)
    return seconds


@tm.tool
def countdown(start):
    for number in range(start, 0, -1):
        try:
            start = (yield number) or start
        except ValueError:
            yield "caught"
    return start


@tm.tool
async def ticks(count):
    try:
        for number in range(count):
            yield add(number)
    finally:
        await asyncio.sleep(0)


class Shelf:
    @tm.tool
    def take(self, item):
        return item

    @tm.tool
    @classmethod
    def size(cls, unit):
        return cls.__name__

    @staticmethod
    @tm.tool(name="labelled")
    def label(text):
        return text


class QuotaError(Exception):
    def __init__(self, *, limit):
        super().__init__(f"over {limit}")
        self.limit = limit


def test_a_tool_looks_like_its_function():
    assert list(inspect.signature(add).parameters) == ["a", "b", "rest", "scale", "more"]
    assert (add.__name__, add.__doc__, typing.get_type_hints(add)["return"]) == ("add", "Adds.", int)
    assert inspect.isfunction(add) and not inspect.iscoroutinefunction(add)
    assert inspect.iscoroutinefunction(slow) and inspect.isgeneratorfunction(countdown)
    assert inspect.isasyncgenfunction(ticks)
    assert pickle.loads(pickle.dumps(add)) is add is copy.deepcopy(add)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_tool_runs_in_a_process_pool(tmp_path, method):
    source = f"""
        import multiprocessing
        import context_time_machine as tm

        @tm.tool
        def double(number):
            return 2 * number

        if __name__ == "__main__":
            with tm.record(), multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.map(double, [1, 2]))
    """
    script = write_script(tmp_path / "pool.py", source)
    assert (
        subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60).stdout
        == "[2, 4]\n"
    )


def test_tools_work_and_write_nothing_when_nothing_records(tmp_path):
    assert (add(1), asyncio.run(slow(0)), list(countdown(2)), Shelf().take("jam")) == (2, 0, [2, 1], "jam")
    assert not (tmp_path / ".timemachine").exists()


def test_arguments_results_and_durations_are_recorded(chat):
    with tm.record() as run:
        chat()
        assert add(1, 2, 3, scale=2, extra=True) == 12
        asyncio.run(slow(0.02))
        Shelf().take("jam"), Shelf.size("cm"), Shelf.label(text="x")
    runs = whole_session(run).turn(1).tool_runs
    assert [(each.name, each.arguments, each.result) for each in runs] == [
        ("add", {"a": 1, "b": 2, "rest": (3,), "scale": 2, "extra": True}, 12),
        ("slow", {"seconds": 0.02}, 0.02),
        ("take", {"item": "jam"}, "jam"),
        ("size", {"unit": "cm"}, "Shelf"),
        ("labelled", {"text": "x"}, "x"),
    ]
    assert runs[1].duration >= 0.015


def test_an_exception_passes_through_and_is_recorded_with_its_fields():
    error = QuotaError(limit=5)

    @tm.tool
    def fail():
        raise error

    with tm.record() as run, pytest.raises(QuotaError) as raised:
        fail()
    (tool_run,) = whole_session(run).tool_runs
    assert raised.value is error
    assert (tool_run.status, tool_run.error) == ("error", "QuotaError: over 5")
    assert "raise error" in tool_run.traceback
    assert events_of(run)[1]["error"]["value"]["fields"] == {"limit": 5}


def test_wrong_arguments_raise_the_functions_own_error():
    with tm.record() as run, pytest.raises(TypeError, match=r"add\(\) missing 1 required"):
        add()
    assert whole_session(run).tool_runs[0].status == "error"


def test_a_cancelled_tool_is_recorded_as_cancelled():
    with tm.record() as run, pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(slow(30), 0.01))
    assert whole_session(run).tool_runs[0].status == "cancelled"


def test_a_generator_stays_lazy_and_keeps_send_throw_and_return():
    with tm.record(system_calls=False) as run:
        generator = countdown(3)
        assert events_of(run) == []
        assert (next(generator), generator.send("sent"), generator.throw(ValueError())) == (3, 2, "caught")
        assert next(generator) == 1
        with pytest.raises(StopIteration, match="sent"):
            next(generator)
        closed = countdown(5)
        next(closed), closed.close()
    finished, early = whole_session(run).tool_runs
    assert (finished.yielded, finished.result, finished.status) == ([3, 2, "caught", 1], "sent", "complete")
    assert (early.yielded, early.status) == ([5], "partial")


def test_a_generator_moves_between_tasks_without_disturbing_parents(caplog):
    async def main():
        async with tm.record() as run:
            generator = ticks(5)
            for step in (generator.__anext__, generator.__anext__, generator.aclose):
                await asyncio.ensure_future(step())
            add(7)
            await anext(forgotten := ticks(5))
        return run, forgotten

    starts = [event for event in events_of(asyncio.run(main())[0]) if event["type"] == "tool_start"]
    outer = starts[0]["call"]
    assert [(event["name"], event.get("parent")) for event in starts[:4]] == [
        ("ticks", None),
        ("add", outer),
        ("add", outer),
        ("add", None),
    ]
    assert not caplog.records


def test_a_tool_that_another_decorator_hides_is_still_awaited():
    def passthrough(function):
        return functools.wraps(function)(lambda *args: function(*args))

    hidden = tm.tool(passthrough(slow.__wrapped__))
    with tm.record() as run:
        assert asyncio.run(hidden(0)) == 0
    assert whole_session(run).tool_runs[0].result == 0


def test_a_model_call_inside_a_tool_names_it_as_parent(chat):
    @tm.tool
    def delegate():
        chat("sub-task")

    with tm.record() as run:
        chat()
        delegate()
        add(1)
    events = events_of(run)
    assert events[3]["parent"] == events[2]["call"]
    assert [each.step for each in whole_session(run).tool_runs] == [1, 1]


def test_values_are_recorded_as_they_were_and_not_kept_alive():
    class Box(list):
        pass

    @tm.tool
    def empty(box):
        box.clear()

    with tm.record() as run:
        box = Box([1])
        empty(box)
        reference = weakref.ref(box)
        del box
        gc.collect()
        assert reference() is None
    assert whole_session(run).tool_runs[0].arguments["box"].args == [[1]]


def test_hostile_values_cost_the_agent_nothing(provider):
    import openai

    class Rude:
        def __repr__(self):
            raise RuntimeError

    cycle, deep, doubling = [], [], []
    cycle.append(cycle)
    for _ in range(10_000):
        deep = [deep]
    for _ in range(60):
        doubling = [doubling, doubling]
    unread = iter([1, 2])
    identity = tm.tool(lambda value: value)
    values = [cycle, deep, openai.OpenAI(), Rude(), unread, time.sleep, doubling]
    with tm.record() as run:
        assert all(identity(value) is value for value in values)
    assert list(unread) == [1, 2]
    shown = [repr(each.result) for each in whole_session(run).tool_runs]
    reasons = [
        "cycle",
        "too deep",
        "OpenAI not kept",
        "Rude()",
        "list_iterator",
        "builtin_function",
        "too large",
    ]
    assert all(reason in text for reason, text in zip(reasons, shown, strict=True))


@pytest.mark.parametrize("target", [Shelf, "name", 3])
def test_decorating_something_else_says_what_is_wrong(target):
    with pytest.raises(TypeError, match="directly on a function"):
        tm.tool(target)


def test_a_plain_object_is_kept_without_running_its_code():
    ran = []

    class Document:
        __slots__ = ("__dict__", "title")

        def __repr__(self):
            ran.append("repr")

        def __getattr__(self, name):
            ran.append(name)

    document = Document()
    document.title, document.pages = "Policy", (1, 2)
    with tm.record() as run:
        tm.tool(lambda: document)()
    assert (whole_session(run).tool_runs[0].result.fields, ran) == ({"title": "Policy", "pages": (1, 2)}, [])


def test_a_cached_tool_keeps_its_cache_methods():
    cached = tm.tool(functools.cache(len))
    assert (cached("ab"), cached("ab"), cached.cache_info().hits) == (2, 2, 1)

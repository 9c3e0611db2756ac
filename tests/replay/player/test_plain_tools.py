"""A function that answers a model's tool call is recorded and frozen with no decorator."""

import asyncio
import copy
import functools
import inspect
import json
import os
import pickle
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import pytest

import context_time_machine as tm
from tests.support import sdks
from tests.support.plain_agents import ask_for_calls, loop, will_call
from tests.support.records import mismatch_of, recorded, reruns_alike

TODOS = []
finished = False


@pytest.fixture
def openai(provider):
    with sdks.client("chat", provider) as opened:
        yield opened


def _charged(amount):
    with open("ledger", "a") as ledger:
        ledger.write(f"{amount}\n")
    return f"charged {amount} at {time.time_ns()}"


def ledger():
    return Path("ledger").read_text().split()


def runs_of():
    return [(each.name, each.arguments) for each in tm.load("last").tool_runs]


def charge(amount, /, note="none", *, currency="EUR"):
    """Take the money."""
    return _charged(amount)


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Till:
    def charge(self, amount):
        return _charged(amount)


class Teller:
    def __call__(self, amount):
        return _charged(amount)


def _by_closure():
    fee = 0

    @logged
    def charge(amount):
        return _charged(amount + fee)

    return lambda name, arguments: charge(**arguments)


def _by_table(function):
    table = {"charge": function}
    return lambda name, arguments: table[name](**arguments)


def _in_a_pool(name, arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(charge, arguments["amount"]).result()


DISPATCHERS = {
    "if": lambda: lambda name, arguments: charge(arguments["amount"]),
    "getattr": lambda: lambda name, arguments: getattr(Till(), name)(**arguments),
    "closure": _by_closure,
    "another name": lambda: _by_table(_charged),
    "lambda": lambda: _by_table(lambda amount: charge(amount)),
    "object": lambda: _by_table(Teller()),
    "pool": lambda: _in_a_pool,
}


@pytest.mark.parametrize("how", DISPATCHERS)
def test_it_is_frozen_however_it_is_reached(provider, openai, how):
    will_call(provider, ("charge", {"amount": 5}), ("charge", {"amount": 7}))
    reruns_alike(provider, lambda: loop(openai, DISPATCHERS[how]()))
    assert ledger() == ["5", "7"]
    assert runs_of() == [("charge", {"amount": 5}), ("charge", {"amount": 7})]


@pytest.mark.parametrize("stream", [False, True])
def test_each_api(provider, api, client, stream):
    will_call(provider, ("charge", {"amount": 5}), ("charge", {"amount": 7}))
    reruns_alike(provider, lambda: loop(client, DISPATCHERS["if"](), api, stream))
    assert ledger() == ["5", "7"]


def test_coroutines_that_run_side_by_side(provider):
    async def agent():
        async def pay(amount):
            await asyncio.sleep(0)
            return _charged(amount)

        async with sdks.client("chat", provider, is_async=True) as client:
            reply = await asyncio.create_task(sdks.ask("chat", client))
            calls = reply.choices[0].message.tool_calls
            assert inspect.iscoroutinefunction(pay)
            return await asyncio.gather(*(pay(**json.loads(call.function.arguments)) for call in calls))

    provider.say(calls=[(f"call_{n}", "pay", {"amount": n}) for n in (1, 11, 1)])
    reruns_alike(provider, lambda: asyncio.run(agent()))
    assert sorted(ledger()) == ["1", "1", "11"]


def test_a_closure_that_is_made_anew_for_each_task(provider, openai):
    for amount in (5, 7):
        will_call(provider, ("charge", {"amount": amount}))
    reruns_alike(provider, lambda: [loop(openai, _by_closure()) for _ in range(2)])
    assert ledger() == ["5", "7"]


def count_down(start):
    return [start, *count_down(start - 1)] if start else []


def test_a_helper_and_a_recursive_call_are_ordinary_code(provider, openai):
    def dispatch(name, arguments):
        return count_down(1), count_down(**arguments), count_down(**arguments)

    will_call(provider, ("count_down", {"start": 3}))
    reruns_alike(provider, lambda: loop(openai, dispatch))
    assert runs_of() == [("count_down", {"start": 3})]


def test_a_decorated_tool_is_recorded_once(provider, openai):
    decorated = tm.tool(Till().charge)
    will_call(provider, ("charge", {"amount": 5}), ("charge", {"amount": 7}))
    ways = iter([decorated, lambda amount: decorated(amount)] * 2)
    reruns_alike(provider, lambda: loop(openai, lambda name, arguments: next(ways)(**arguments)))
    assert runs_of() == [("charge", {"amount": 5}), ("charge", {"amount": 7})]


def test_a_librarys_function_is_left_alone(provider, openai):
    will_call(provider, ("dumps", {"obj": 1}))
    table = {"dumps": json.dumps}
    recorded(lambda: loop(openai, lambda name, arguments: table[name](**arguments)))
    assert runs_of() == []


def test_other_arguments_are_a_mismatch(provider, openai):
    will_call(provider, ("charge", {"amount": 5}))
    run, _ = recorded(lambda: loop(openai, DISPATCHERS["if"]()))
    report = mismatch_of(run, lambda: loop(openai, lambda name, arguments: charge(50)))
    assert report.mismatches[0]["differences"] == [
        {"path": "$.arguments.amount", "recorded": "5", "actual": "50"}
    ]
    assert ledger() == ["5"]


def test_what_the_record_does_not_show_as_a_tool_stays_ordinary_code(provider, openai):
    will_call(provider, ("count_down", {"start": 2}))
    run, _ = recorded(lambda: loop(openai, lambda name, arguments: [2, 1]))
    with tm.rerun(run.id) as rerun:
        loop(openai, lambda name, arguments: count_down(**arguments))
    assert rerun.report.tools == 0


def test_a_function_may_be_renamed(provider, openai):
    will_call(provider, ("count_down", {"start": 2}))
    run, _ = recorded(lambda: loop(openai, lambda name, arguments: count_down(**arguments)))
    with tm.rerun(run.id) as rerun:
        loop(openai, lambda name, arguments: [2, 1])
    assert "Unused: the tool count_down (after step 1)." in str(rerun.report)


def fail(reason):
    raise ValueError(reason)


def test_the_function_is_as_it_was(provider, openai):
    def looks():
        with pytest.raises(ValueError, match="why") as raised:
            fail("why")
        with pytest.raises(TypeError) as wrong:
            charge(amount=1)
        frames = [(frame.name, frame.line) for frame in traceback.extract_tb(raised.tb)]
        return (
            inspect.signature(charge),
            inspect.getsource(charge),
            charge.__doc__,
            vars(charge).copy(),
            pickle.loads(pickle.dumps(charge)),
            copy.deepcopy(charge),
            frames,
            str(wrong.value),
        )

    before, code = looks(), charge.__code__
    provider.say(calls=[("a", "charge", {"amount": 5}), ("b", "fail", {"reason": "no"})])
    with tm.record():
        ask_for_calls("chat", openai, "Hi")
        assert charge.__code__ is not code
        assert looks() == before
    assert charge.__code__ is code


def test_it_can_be_pickled_with_its_code(provider, openai):
    step = 2

    def halve(number):
        return os.path.join("half", str(number // step)) if number < 100 else halve(number // step)

    provider.say(calls=[("a", "halve", {"number": 8})])
    with tm.record():
        ask_for_calls("chat", openai, "Hi")
        pickled = cloudpickle.dumps(halve)
    assert b"context_time_machine" not in pickled
    assert pickle.loads(pickled)(128) == "half/32"


class Planner:
    def __init__(self):
        self.done = False
        self.plan = {"items": []}
        self.stop = threading.Event()
        self.history = []

    def finish(self):
        self.done = True

    def _add(self, text):
        self.plan["items"].append(text)

    def add(self, text):
        self._add(text)
        return time.time_ns()

    def halt(self):
        self.stop.set()

    def show(self):
        return self.plan

    def pay(self, amount):
        return _charged(amount)


def remember(text):
    TODOS.append(text)


def conclude():
    global finished
    finished = True


def enter(folder):
    os.chdir(folder)


def test_a_tool_that_changes_the_agents_memory_is_entered(provider, openai):
    def agent():
        global finished
        planner, finished, tally = Planner(), False, 0
        TODOS.clear()

        def bump(by):
            nonlocal tally
            tally += by

        def sort(items):
            items.sort()

        def dispatch(name, arguments):
            planner.history.append(name)
            table = {"bump": bump, "sort": sort}
            result = (getattr(planner, name, None) or table.get(name) or globals()[name])(**arguments)
            state = [planner.done, planner.plan, planner.stop.is_set(), TODOS, finished, tally, arguments]
            return result, result is planner.plan, state, os.path.basename(os.getcwd())

        home = os.getcwd()
        try:
            return loop(openai, dispatch)
        finally:
            os.chdir(home)

    os.mkdir("inner")
    calls = [("pay", {"amount": 5}), ("finish", {}), ("add", {"text": "a"}), ("halt", {}), ("show", {})]
    calls += [("remember", {"text": "b"}), ("conclude", {}), ("bump", {"by": 2})]
    will_call(provider, *calls, ("sort", {"items": [2, 1]}), ("enter", {"folder": "inner"}))
    reruns_alike(provider, agent)
    assert ledger() == ["5"]


def new_lock():
    return threading.Lock()


def test_a_result_that_cannot_be_rebuilt_is_made_again(provider, openai):
    will_call(provider, ("new_lock", {}))
    assert reruns_alike(provider, lambda: loop(openai, lambda *call: new_lock().locked())) == ["False"]


def test_a_traceback_that_the_model_is_sent_is_the_same(provider, openai):
    def dispatch(name, arguments):
        try:
            return fail(**arguments)
        except ValueError:
            return traceback.format_exc()

    will_call(provider, ("fail", {"reason": "no"}))
    assert reruns_alike(provider, lambda: loop(openai, dispatch)) == [dispatch("fail", {"reason": "no"})]


def test_a_live_tool_inside_it_still_runs(provider, openai):
    inner = tm.tool(_charged, name="charge", rerun="live")
    will_call(provider, ("charge", {"amount": 5}))
    reruns_alike(provider, lambda: loop(openai, _by_table(lambda amount: inner(amount)[:9])))
    assert ledger() == ["5", "5"]


def test_a_tool_that_fills_the_runs_temporary_folder_is_entered(provider, openai):
    def agent():
        with tempfile.TemporaryDirectory() as folder:

            def save(path, text):
                Path(path).write_text(text)

            loop(openai, lambda name, arguments: save(f"{folder}/{arguments['path']}", arguments["text"]))
            return Path(folder, "a.txt").read_text()

    will_call(provider, ("save", {"path": "a.txt", "text": "Hi"}))
    assert reruns_alike(provider, agent) == "Hi"

"""Concurrent calls get their own answers, finish in the recorded order, and never deadlock."""

import asyncio
import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

import context_time_machine as tm
from tests.recorder.test_concurrency import run_all
from tests.support import replies, sdks
from tests.support.provider import PATIENCE, streamed, whole
from tests.support.records import mismatch_of, recorded, reruns_alike, write_script

NAMES = ["slow", "quick", "middling"]
ENDINGS = ["quick", "middling", "slow"]


@tm.tool
async def fetch(name, seconds):
    await asyncio.sleep(seconds)
    return name


class Race:
    """Calls that all start, in the order of NAMES, and then end in that of ENDINGS. Only real ones wait."""

    def __init__(self, provider):
        self._gates = {name: provider.gate() for name in ENDINGS}
        self._all_started = threading.Barrier(len(NAMES), action=self._gates[ENDINGS[0]].set)

    def wait_for_turn(self, name):
        if name in NAMES:
            self._all_started.wait(PATIENCE)
            assert self._gates[name].wait(PATIENCE)

    def collected(self, name):
        """The agent has this result, so the next call may end."""
        if name in ENDINGS[:-1]:
            self._gates[ENDINGS[ENDINGS.index(name) + 1]].set()
        return name

    @tm.tool
    def fetch_in_thread(self, name):
        self.wait_for_turn(name)
        return name

    @tm.tool
    async def fetch(self, name):
        await asyncio.to_thread(self.wait_for_turn, name)
        return name


@pytest.fixture
def race(provider):
    return Race(provider)


def echo(sent):
    body = replies.body("chat", sent.json["messages"][0]["content"])
    return streamed(replies.sse("chat", body)) if sent.json.get("stream") else whole(body)


async def by_tasks(provider, race):
    return [race.collected(await done) for done in asyncio.as_completed(map(race.fetch, NAMES))]


async def by_mixed_tasks(provider, race):
    async def ask(text):
        return "".join(
            [sdks.text_of(event) async for event in await sdks.ask("chat", client, text, stream=True)]
        )

    async with sdks.client("chat", provider, is_async=True) as client:
        jobs = [
            race.fetch("slow"),
            asyncio.wait_for(ask("quick"), PATIENCE),
            asyncio.to_thread(race.fetch_in_thread, "middling"),
        ]
        return [race.collected(await done) for done in asyncio.as_completed(jobs)]


async def by_threads(provider, race):
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(race.fetch_in_thread, name) for name in NAMES]
        return [race.collected(done.result()) for done in as_completed(jobs)]


@pytest.mark.parametrize("collect", [by_tasks, by_mixed_tasks, by_threads])
def test_results_come_in_the_recorded_order_so_the_next_prompt_is_the_same(provider, chat, race, collect):
    provider.model = lambda sent: race.wait_for_turn(sent.json["messages"][0]["content"]) or echo(sent)

    def agent():
        finished = asyncio.run(collect(provider, race))
        chat(", ".join(finished))
        return finished

    run, finished = recorded(agent)
    assert finished == ENDINGS
    for _ in range(10):
        with tm.rerun(run.id):
            assert agent() == finished


def test_gathered_tools_get_their_own_results_under_any_hash_seed(tmp_path):
    source = """
        import asyncio, random, sys
        import context_time_machine as tm

        @tm.tool
        async def square(number, tags):
            await asyncio.sleep(random.random() / 20)
            return number * number

        @tm.tool
        def report(order): ...

        async def agent():
            numbers = {"one": 1, "two": 2, "three": 3}
            names = list(set(numbers))
            squares = await asyncio.gather(*(square(numbers[name], set(numbers)) for name in names))
            assert squares == [numbers[name] ** 2 for name in names]
            jobs = {square(numbers[name] + 3, set(numbers)) for name in names}
            report([await done for done in asyncio.as_completed(jobs)])

        for _ in range(10 if sys.argv[1] == "rerun" else 1):
            with getattr(tm, sys.argv[1])("squares"):
                asyncio.run(agent())
    """
    script = write_script(tmp_path / "agent.py", source)
    for seed, mode in enumerate(["record", *["rerun"] * 4]):
        command = ["env", f"PYTHONHASHSEED={seed}", sys.executable, script, mode]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr


def test_sixteen_threads_rerun_800_steps_without_the_server(provider, chat):
    provider.model = echo

    def agent():
        answers = {}

        def work(number):
            answers[number] = [chat(f"{number}.{call}").id for call in range(50)]

        run_all([threading.Thread(target=work, args=(number,)) for number in range(16)])
        return answers

    assert len({id for ids in reruns_alike(provider, agent).values() for id in ids}) == 800


@pytest.mark.parametrize("now", ["one after another", "one at a time", "only the last"])
def test_calls_that_no_longer_overlap_do_not_deadlock(race, now):
    async def get(name):
        return race.collected(await race.fetch(name))

    async def side_by_side():
        return await asyncio.gather(*map(get, NAMES))

    async def changed():
        lock = asyncio.Lock()

        async def alone(name):
            async with lock:
                return await get(name)

        if now == "one at a time":
            return await asyncio.gather(*map(alone, NAMES))
        return [await get(name) for name in (NAMES if now == "one after another" else ["slow"])]

    run, results = recorded(lambda: asyncio.run(side_by_side()))
    if now == "only the last":
        assert len(mismatch_of(run, lambda: asyncio.run(changed())).unused_tools) == 2
    else:
        with tm.rerun(run.id):
            assert asyncio.run(changed()) == results


def test_a_smaller_pool_does_not_deadlock(race):
    def agent(workers):
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(lambda name: race.collected(race.fetch_in_thread(name)), NAMES))

    run, results = recorded(lambda: agent(3))
    with tm.rerun(run.id):
        assert agent(1) == results


def test_cancellation_and_timeouts_take_the_same_branch(api, provider):
    provider.model = lambda sent: whole(
        replies.body(api), hold=None if b"answer" in sent.raw else provider.gate()
    )

    async def agent():
        async with sdks.client(api, provider, is_async=True) as client:
            await sdks.ask(api, client, "answer first")
            loser, winner = (
                asyncio.ensure_future(sdks.ask(api, client, text)) for text in ("hang", "answer")
            )
            await fetch("quick", 0)
            done, _ = await asyncio.wait([loser, winner], return_when=asyncio.FIRST_COMPLETED)
            loser.cancel()
            late = [
                asyncio.wait_for(job, 0.5) for job in (sdks.ask(api, client, "hang again"), fetch("slow", 60))
            ]
            return done == {winner}, list(
                map(type, await asyncio.gather(loser, *late, return_exceptions=True))
            )

    result = reruns_alike(provider, lambda: asyncio.run(agent()))
    assert result == (True, [asyncio.CancelledError, TimeoutError, TimeoutError])


def test_a_long_timeout_is_not_waited_for():
    async def agent(patience):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(fetch("slow", 9999), patience)

    run, _ = recorded(lambda: asyncio.run(agent(0.01)))
    events = run.path / "events.jsonl"
    start, end = map(json.loads, events.read_text().splitlines())
    events.write_text(
        f"{json.dumps(start)}\n{json.dumps(end | {'time': end['time'] + 3600, 'duration': 3600})}\n"
    )
    with tm.rerun(run.id) as rerun:
        asyncio.run(agent(3600))
    assert rerun.report.tools == 1


def test_a_call_that_is_no_longer_cancelled_is_a_mismatch_and_no_hang():
    async def agent(patience):
        await asyncio.gather(asyncio.wait_for(fetch("slow", 9999), patience), return_exceptions=True)

    run, _ = recorded(lambda: asyncio.run(agent(0.01)))
    assert "this time the agent waited" in str(mismatch_of(run, lambda: asyncio.run(agent(None))))


def test_a_thread_that_was_given_up_on_is_given_up_on_again(provider, chat):
    started, asked = provider.gate(), provider.gate()
    slow = tm.tool(lambda: started.set() or asked.wait(PATIENCE), name="slow")

    def agent():
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(slow)
            started.wait(PATIENCE)
            with pytest.raises(TimeoutError):
                job.result(timeout=0.05)
            reply = chat("It timed out.").id
            asked.set()
            return reply

    reruns_alike(provider, agent)


@pytest.mark.parametrize("seed", range(5))
def test_random_chains_of_tasks_interleave_as_they_did(seed):
    rng = random.Random(seed)
    chains = [[rng.random() / 100 for _ in range(rng.randint(1, 6))] for _ in range(8)]

    async def agent():
        log, room = [], asyncio.Semaphore(width)

        async def chain(number, delays):
            for delay in delays:
                async with room:
                    log.append(await fetch(f"{number}:{delay}", delay))

        await asyncio.gather(*(chain(*each) for each in enumerate(chains)))
        return log

    width = rng.randint(2, 8)
    run, log = recorded(lambda: asyncio.run(agent()))
    with tm.rerun(run.id):
        assert asyncio.run(agent()) == log


@pytest.mark.parametrize("by", ["threads", "pool", "tasks", "to_thread"])
def test_concurrent_identical_requests_each_get_their_own_answer(provider, chat, by):
    def ask(number, turns):
        assert turns[number].wait(PATIENCE)
        return pass_turn(number, turns, chat("Suggest a name.").id)

    def pass_turn(number, turns, answer):
        order = list(turns)
        for later in order[order.index(number) + 1 :][:1]:
            turns[later].set()
        return answer

    async def gathered(turns):
        async def ask_in_task(number):
            assert await asyncio.to_thread(turns[number].wait, PATIENCE)
            return pass_turn(number, turns, (await sdks.ask("chat", client, "Suggest a name.")).id)

        async with sdks.client("chat", provider, is_async=True) as client:
            return await asyncio.gather(
                *(ask_in_task(n) if by == "tasks" else asyncio.to_thread(ask, n, turns) for n in range(3))
            )

    def agent(order):
        turns = {number: provider.gate() for number in order}
        turns[order[0]].set()
        if by == "threads":
            answers = {}
            run_all(
                [threading.Thread(target=lambda n=n: answers.update({n: ask(n, turns)})) for n in range(3)]
            )
            return answers
        with ThreadPoolExecutor(3) as pool:
            return (
                list(pool.map(ask, range(3), [turns] * 3)) if by == "pool" else asyncio.run(gathered(turns))
            )

    run, answers = recorded(lambda: agent([0, 1, 2]))
    with tm.rerun(run.id):
        assert agent([2, 1, 0]) == answers

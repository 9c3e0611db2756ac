import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar
from multiprocessing.pool import ThreadPool

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import whole
from tests.support.records import events_of, reply_text, whole_session


def prompts(run):
    return sorted(turn.messages[-1].content for turn in whole_session(run).turns)


def run_all(threads):
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_sixteen_threads_make_800_steps_each_with_its_own_reply(provider, chat):
    provider.queue(*[lambda sent: whole(replies.body("chat", sent.json["messages"][0]["content"]))] * 800)

    def work(number):
        for call in range(50):
            chat(f"{number}.{call}")

    with tm.record() as run:
        run_all([threading.Thread(target=work, args=(number,)) for number in range(16)])
    turns = whole_session(run).turns
    assert len(provider.requests) == len(set(prompts(run))) == 800
    assert [turn.turn_number for turn in turns] == list(range(1, 801))
    assert all(turn.messages[0].content == reply_text(turn) for turn in turns)


def test_two_runs_that_share_a_pool_stay_apart(chat):
    async def agent(name, pool, both_started):
        async with tm.record(name) as run:
            await both_started.wait()
            await asyncio.wrap_future(pool.submit(chat, f"{name} submit"))
            await asyncio.get_running_loop().run_in_executor(pool, chat, f"{name} executor")
            await asyncio.to_thread(chat, f"{name} to_thread")
            run_all([threading.Thread(target=chat, args=(f"{name} thread",))])
            await both_started.wait()
        return run

    async def main():
        with ThreadPoolExecutor(1) as pool:
            barrier = asyncio.Barrier(2)
            return await asyncio.gather(agent("a", pool, barrier), agent("b", pool, barrier))

    for name, run in zip("ab", asyncio.run(main()), strict=True):
        assert prompts(run) == [f"{name} {way}" for way in ("executor", "submit", "thread", "to_thread")]


def test_a_call_from_outside_the_block_is_reported_not_taken(chat, capsys):
    go = threading.Event()
    stranger = threading.Thread(target=lambda: go.wait() and chat("somebody else's"))
    stranger.start()
    with tm.record() as run:
        chat("ours")
        go.set()
        stranger.join()
    assert prompts(run) == ["ours"]
    assert "unattributed" in capsys.readouterr().err
    assert events_of(run)[-1]["kind"] == "unattributed"


def test_threads_do_not_inherit_the_agents_own_context_variables(chat):
    variable, seen = ContextVar("variable", default="unset"), []
    variable.set("set")

    def look():
        run_all([threading.Thread(target=lambda: seen.append(variable.get()))])
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(variable.get).result())

    look()
    with tm.record():
        look()
    assert seen[:2] == seen[2:]


def test_concurrent_tasks_keep_their_agent_names(provider):
    async def work(client, name):
        async with tm.agent(name):
            for _ in range(3):
                async for _event in await sdks.ask("chat", client, name, stream=True):
                    await asyncio.sleep(0)

    async def main():
        async with sdks.client("chat", provider, is_async=True) as client, tm.record() as run:
            await asyncio.gather(*(work(client, name) for name in ("planner", "coder", "critic")))
        return run

    turns = whole_session(asyncio.run(main())).turns
    assert len(turns) == 9
    assert all(
        turn.agent_name == turn.messages[0].content and reply_text(turn) == sdks.GREETING for turn in turns
    )


def test_a_multiprocessing_thread_pool_serves_each_run_that_uses_it(chat):
    with tm.record() as first:
        pool = ThreadPool(1)
        pool.map(chat, ["first"])

        def elsewhere():
            with tm.record("second"):
                pool.apply(chat, ["second"])
                list(pool.imap(func=chat, iterable=["second again"]))

        Context().run(elsewhere)
        pool.terminate()
    assert (prompts(first), prompts(tm.load("second"))) == (["first"], ["second", "second again"])

"""The caps hold for every process, thread and task of a fork. Calls are counted at the server."""

import json
import os
import shutil
import sys

import pytest

import context_time_machine as tm
from tests.support import replies
from tests.support.billing import PRICE, BilledModel
from tests.support.provider import failure, whole
from tests.support.records import recorded, timemachine, write_script

# Each way makes one call, and then six more. It uses httpx, which loads in a tenth of an SDK's time.
_AGENT = """
    import asyncio, concurrent.futures, multiprocessing, multiprocessing.pool, os, subprocess, sys, httpx

    URL = os.environ["OPENAI_BASE_URL"]

    def request(text, **more):
        return {{"model": "gpt-4o", "messages": [{{"role": "user", "content": str(text)}}]}} | more

    def ask(text, **more):
        httpx.post(f"{{URL}}/chat/completions", json=request(text, **more), verify=False).raise_for_status()

    def six(queue=None):
        for number in range(6):
            ask(number)
        queue and queue.put("done")

    def start(function):
        subprocess.run([sys.executable, "-c", f"import agent; agent.{{function}}()"], check=True)

    def child():
        start("six")

    def grandchild():
        start("child")

    def pool():
        with multiprocessing.get_context("fork").Pool(3) as workers:
            workers.map(ask, range(6))

    def spawned():
        with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as workers:
            list(workers.map(ask, range(6)))

    def threads():
        with multiprocessing.pool.ThreadPool(6) as workers:
            workers.map(ask, range(6))

    def tasks():
        async def main():
            async with httpx.AsyncClient(base_url=URL, verify=False) as client:
                await asyncio.gather(*(client.post("/chat/completions", json=request(n)) for n in range(6)))
        asyncio.run(main())

    def loose_tasks():
        async def main():
            async with httpx.AsyncClient(base_url=URL, verify=False) as client, asyncio.TaskGroup() as group:
                for number in range(6):
                    group.create_task(client.post("/chat/completions", json=request(number)))
        asyncio.run(main())

    def queued():
        context = multiprocessing.get_context("fork")
        context.Process(target=six, args=[queue := context.Queue()]).start()
        queue.get()

    if __name__ == "__main__":
        ask("first")
        {then}
"""


@pytest.fixture
def agent(provider, tmp_path):
    """Records a program that goes on with the given code, and gives the model with an empty bill."""

    def record(*lines):
        write_script(tmp_path / "agent.py", _AGENT.format(then="\n        ".join(lines)))
        result = timemachine("record", "--name", "run", "--", sys.executable, "agent.py")
        assert result.returncode == 0, result.stderr
        provider.requests.clear()
        provider.model = BilledModel()
        return provider.model

    return record


def compare(**options):
    return tm.compare("run", 1, **{"expect": "to", "yes": True} | options)


def counts(comparison):
    return [(row.passes, row.samples, row.errors) for row in comparison.variants]


@pytest.mark.parametrize("way", ["child", "grandchild", "pool", "spawned", "threads", "tasks"])
def test_max_cost_holds_and_the_spend_is_the_servers(agent, provider, way):
    model = agent(f"{way}()")
    model.length = 1000
    comparison = compare(max_cost=0.035)
    assert comparison.cost == pytest.approx(model.dollars) and 0.03 < model.dollars <= 0.035
    assert comparison.calls == len(provider.requests) and counts(comparison) == [(0, 0, 0)]


@pytest.mark.parametrize("way", ["pool", "threads"])
def test_max_calls_and_max_steps_hold(agent, provider, way):
    agent(f"{way}()")
    comparison = compare(max_calls=3)
    assert comparison.calls == len(provider.requests) == 3 and counts(comparison) == [(0, 0, 0)]
    provider.requests.clear()
    report = tm.fork("run", 1, max_steps=4).run()
    assert report.live_steps == len(provider.requests) == 4
    assert "--max-steps" in report.stopped and report.error is None


@pytest.mark.parametrize("way", ["loose_tasks", "pool", "grandchild"])
def test_a_stopped_agent_ends_quietly_and_its_calls_under_way_are_billed(agent, provider, capfd, way):
    model = agent(f"{way}()")
    comparison = compare(max_calls=3)
    assert comparison.calls == len(provider.requests) == 3 and comparison.cost == pytest.approx(model.dollars)
    assert "Traceback" not in capfd.readouterr().err


def test_an_agents_own_error_is_still_printed(agent, capfd, outside):
    ran = str(outside / "ran")
    agent(f"assert not os.path.exists({ran!r}), 'its own error'", f"open({ran!r}, 'w')")
    assert counts(compare(max_calls=3)) == [(0, 1, 0)] and "its own error" in capfd.readouterr().err


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_program_in_another_language_is_stopped_or_owned_up_to(agent, provider, capsys):
    agent(
        "import json",
        "subprocess.run(['curl', '-s', f'{URL}/chat/completions', '--json', json.dumps(request('x'))])",
    )
    assert tm.load("run").missed_calls == ["calls to a model by a program that is not Python"]
    assert not tm.rerun("run", allow_hosts="*").run().matched and not provider.requests
    comparison = compare(max_calls=50)
    assert "warning: The run started curl" in capsys.readouterr().err
    assert "not Python" in comparison.error and len(provider.requests) == 1
    assert compare().calls == len(provider.requests) - 1 == 2


def test_a_childs_calls_are_planned_for_and_reported(agent, provider, capsys):
    model = agent("child()")
    comparison = compare(samples=2, max_calls=14, max_cost=0.05, concurrency=2)
    assert "about 14 calls" in capsys.readouterr().err and counts(comparison) == [(2, 2, 0)]
    (row,) = comparison.variants
    assert (comparison.calls, row.steps, row.tokens) == (len(provider.requests), 7, model.tokens / 2)
    assert comparison.cost == pytest.approx(model.dollars) == 2 * row.cost
    model.tokens = 0
    report = tm.fork("run", 1, system="Be brief.").run()
    assert (report.live_steps, report.tokens_spent) == (7, model.tokens)
    assert "Child processes, which get no edits, made 6 of the live steps." in report.notes


def test_a_childs_api_error_is_no_failed_sample(agent, provider):
    model = agent("child()")
    provider.queue(model, failure(500))
    assert counts(compare()) == [(1, 1, 1)]


def test_a_sample_whose_steps_its_children_use_up_is_not_judged(agent):
    agent("pool()", "ask('last')")
    comparison = compare(max_steps=3)
    assert counts(comparison) == [(0, 0, 0)] and "--max-steps" in comparison.stopped
    assert counts(compare(max_steps=1)) == [(1, 1, 0)]


def test_calls_on_another_client_are_counted_but_have_no_price(agent, provider):
    agent(
        "import urllib.request",
        "for _ in range(3): urllib.request.urlopen(f'{URL}/model/m/converse', b'{}').read()",
    )
    comparison = compare(max_calls=2)
    assert (comparison.calls, comparison.cost, len(provider.requests)) == (2, None, 2)
    assert "Converse" in compare(max_cost=100).error and len(provider.requests) == 3


def test_a_parent_that_waits_for_a_stopped_child_is_ended(agent, provider):
    agent("queued()")
    report = tm.fork("run", 1, max_steps=2).run()
    assert (len(provider.requests), report.error) == (2, None) and "--max-steps" in report.stopped


def test_a_block_ends_quietly_when_its_child_is_stopped(agent, provider, monkeypatch, tmp_path):
    agent("child()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "agent", raising=False)
    import agent as code

    with tm.fork("run", 1, max_steps=3) as branch:
        code.ask("first")
        code.child()
    del sys.modules["agent"]
    assert len(provider.requests) == branch.report.live_steps == 3 and branch.report.status == "completed"


def test_a_killed_childs_call_keeps_its_reserve_and_is_not_waited_for(agent, provider):
    model = agent(
        "subprocess.run([sys.executable, '-c', 'import agent, os; agent.ask(os.getpid(), max_tokens=4000)'])",
        "ask('last', max_tokens=4000)",
    )

    def kill(request):
        os.kill(int(request.json["messages"][0]["content"]), 9)
        return model(request)

    model.length = 4000
    provider.queue(BilledModel(), kill)
    comparison = compare(max_cost=0.06)
    assert 0.055 < model.dollars <= 0.06 and "1 call reported no usage" in str(comparison.notes)


def test_a_call_made_while_a_stream_is_open_does_not_wait_for_it(agent):
    agent(
        "outer = request('outer', stream=True, stream_options={'include_usage': True})",
        "with httpx.stream('POST', f'{URL}/chat/completions', json=outer) as reply:",
        "    ask('inner')",
        "    reply.read()",
    )
    assert [counts(compare(max_cost=cap)) for cap in (0.01, 1.5)] == [[(1, 1, 0)]] * 2


def test_the_usage_that_the_cap_asks_for_is_kept_from_the_agent(agent):
    model = agent(
        "reply = httpx.post(f'{URL}/chat/completions', json=request('', model='o3', stream=True)).text",
        "assert 'usage' not in reply or 'LIVE' not in os.environ",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIVE", "1")
        comparison = compare(max_cost=5, price=PRICE)
    assert counts(comparison) == [(1, 1, 0)] and comparison.cost == pytest.approx(model.dollars)


@pytest.mark.parametrize(
    ("call", "fix"),
    [
        ("ask('', model='home-made')", "--price home-made=IN,OUT"),
        ("ask('', web_search_options={})", "--max-calls"),
        ("httpx.post(f'{URL}/images/generations', json={}, headers={'user-agent': 'OpenAI'})", "--max-calls"),
        ("subprocess.run([sys.executable, '-I', '-c', 'pass'])", "leave the flag out"),
        ("subprocess.run(['env', '-i', sys.executable, '-c', 'pass'])", "without `env -i`"),
    ],
)
def test_a_later_call_with_no_bound_is_refused_with_the_fix(agent, provider, call, fix):
    agent(call)
    comparison = compare(max_cost=100)
    assert len(provider.requests) == 1 and fix in comparison.error and counts(comparison) == [(0, 0, 0)]


def test_embeddings_and_background_replies_are_paid_for(agent, provider):
    done = replies.body("responses")
    answers = {
        "/v1/embeddings": {"usage": {"prompt_tokens": 10}},
        "/v1/responses": done | {"status": "queued", "usage": None},
        f"/v1/responses/{done['id']}": done,
    }
    provider.model = model = lambda request: whole(answers.get(request.path) or replies.body("chat"))
    agent(
        "httpx.post(f'{URL}/embeddings', json={'model': 'text-embedding-3-small', 'input': 'Hi'})",
        "asked = dict(model='gpt-4o', input='', background=True)",
        "id = httpx.post(f'{URL}/responses', json=asked).json()['id']",
        "httpx.get(f'{URL}/responses/{id}')",
    )
    provider.model = model
    comparison = compare(max_cost=0.01, samples=2)
    assert (comparison.calls, comparison.cost) == (6, pytest.approx(2 * (2 * 245e-6 + 0.2e-6)))


@pytest.mark.parametrize("way", ["six", "child"])
def test_the_tools_of_a_direct_fork_are_capped_too(provider, chat, tmp_path, way):
    write_script(tmp_path / "agent.py", _AGENT.format(then=""))
    tools = write_script(tmp_path / f"tools_{way}.py", f"import agent\ncount = agent.{way}")
    run, _ = recorded(lambda: chat(tools=[{"type": "function", "function": {"name": "count"}}]))
    provider.requests.clear()
    provider.say(calls=[("c", "count", {})])
    comparison = tm.compare(run.id, 1, tools=tools, max_calls=4, yes=True)
    sys.modules.pop("agent")
    assert comparison.calls == len(provider.requests) == 4 and comparison.variants[0].samples == 0


def test_direct_samples_that_run_together_share_one_cap(provider, chat):
    run, _ = recorded(chat)
    provider.model = model = BilledModel(1000)
    comparison = tm.compare(run.id, 1, direct=True, samples=9, concurrency=4, max_cost=0.055, yes=True)
    assert 0.05 < model.dollars <= 0.055 and comparison.variants[0].samples == 5


def test_samples_list_the_answers_that_they_reused(api, client, counting):
    run, _ = counting(api, client, steps=2)
    comparison = json.loads(json.dumps(tm.compare(run.id, 1, direct=True, samples=2, yes=True).to_dict()))
    assert [len(each["reused_answers"]) for each in comparison["variants"][0]["records"]] == [1, 1]
    assert comparison["notes"][0].startswith('In 2 samples, count({"shelf": 1}) did not run')

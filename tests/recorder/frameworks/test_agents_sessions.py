import asyncio
import sqlite3
import uuid
from contextlib import closing

import pytest
from agents import (
    Agent,
    OpenAIResponsesCompactionSession,
    OpenAIResponsesModel,
    Runner,
    SessionSettings,
    SQLiteSession,
    function_tool,
)
from openai import AsyncOpenAI

import context_time_machine as tm
from tests.support.agents import SYSTEM
from tests.support.frameworks import PIRATE, counter, frozen, script, tools_of
from tests.support.provider import whole
from tests.support.records import recorded, whole_session

EARLIER = {"role": "user", "content": "I am Ada."}
STORY = [("count", {"shelf": 1})], "Eleven.", "Bye."


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "chat.db"
    with closing(SQLiteSession("ada", path)) as session:
        asyncio.run(session.add_items([EARLIER]))
    return path


def rows(database):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("select * from agent_messages").fetchall()


async def say(session, runs, text):
    model = OpenAIResponsesModel("gpt-4o", AsyncOpenAI())
    agent = Agent(name="counter", instructions=SYSTEM, model=model, tools=[function_tool(counter(runs))])
    return (await Runner.run(agent, text, session=session)).final_output


def chat_in(session, runs):
    return [asyncio.run(say(session, runs, text)) for text in ("Shelf 1?", "Thanks.")]


def last_said(provider):
    items = (each["content"] for each in provider.requests[-1].json["input"] if "content" in each)
    return [each if isinstance(each, str) else each[0]["text"] for each in items]


def test_a_rerun_neither_writes_to_the_database_nor_needs_it(provider, runs, database):
    script(provider, *STORY)
    run, answers = recorded(lambda: chat_in(SQLiteSession("ada", database), runs))
    before = rows(database)
    for path, live_tools in (database, False), (database, True), (":memory:", False):
        with tm.rerun(run.id, live_tools=live_tools):
            assert chat_in(SQLiteSession("ada", path), runs) == answers
    assert rows(database) == before and len(before) == 7
    assert tools_of(whole_session(run)) == [("count", {"shelf": 1})]


class OwnSession:
    session_id = "ada"

    def __init__(self):
        self.items = [EARLIER]

    async def get_items(self, limit=None):
        return list(self.items)

    async def add_items(self, items):
        self.items += items


@pytest.mark.parametrize("kind", ["sqlite", "limited", "compacting", "own"])
def test_a_fork_goes_on_in_a_copy(provider, runs, database, kind):
    own = OwnSession()

    def agent():
        stored = SQLiteSession(
            "ada", database, session_settings=SessionSettings(9 if kind == "limited" else None)
        )
        session = OpenAIResponsesCompactionSession("ada", stored) if kind == "compacting" else stored
        return chat_in(own if kind == "own" else session, runs)

    script(provider, *STORY)
    session = frozen(provider, agent, runs)
    before = rows(database), list(own.items)
    script(provider, "Aye.", "Farewell.")
    with tm.fork(session.session_id, step=2, system=PIRATE) as branch:
        assert agent() == ["Aye.", "Farewell."]
    assert last_said(provider) == ["I am Ada.", "Shelf 1?", "Aye.", "Thanks."]
    with tm.rerun(branch.id):
        assert agent() == ["Aye.", "Farewell."]
    assert (rows(database), own.items) == before


@pytest.mark.parametrize("peeks", [False, True])
def test_a_conversation_read_after_the_forks_step_is_as_the_parent_found_it(provider, runs, database, peeks):
    asyncio.run(SQLiteSession("ada", database).add_items([{"role": "user", "content": "I count."}]))

    def agent():
        if peeks:
            asyncio.run(SQLiteSession("ada", database).get_items(limit=1))
        asyncio.run(say(None, runs, "Hello."))
        return asyncio.run(say(SQLiteSession("ada", database), runs, "Who am I?"))

    script(provider, "Hi.", "Ada.", "Ahoy.", "Captain Ada.")
    run, _ = recorded(agent)
    with tm.fork(run.id, step=1, system=PIRATE):
        agent()
    assert last_said(provider) == ["I am Ada.", "I count.", "Who am I?"]


def test_the_id_may_differ_on_every_run(provider, runs):
    def agent():
        return chat_in(SQLiteSession(str(uuid.uuid4())), runs)

    script(provider, *STORY, "Aye.", "Farewell.")
    with tm.fork(frozen(provider, agent, runs).session_id, step=2, system=PIRATE):
        agent()
    assert last_said(provider) == ["Shelf 1?", "Aye.", "Thanks."]


def test_the_agents_own_calls_are_frozen_or_go_to_the_copy(provider, runs, database):
    async def tidy(is_thorough):
        session = SQLiteSession("ada", database)
        await say(session, runs, "Hello.")
        seen = [await session.pop_item()]
        if is_thorough:
            seen += [await session.pop_item(), await session.get_items()]
            await session.clear_session()
        return seen

    script(provider, "Hi.")
    run, (popped,) = recorded(lambda: asyncio.run(tidy(False)))
    before = rows(database)
    with tm.rerun(run.id):
        assert asyncio.run(tidy(True)) == [popped, {"role": "user", "content": "Hello."}, [EARLIER]]
    assert rows(database) == before


def test_compaction_is_not_repeated(provider, runs, database):
    async def compact():
        session = OpenAIResponsesCompactionSession(
            "ada", SQLiteSession("ada", database), client=AsyncOpenAI()
        )
        await session.run_compaction({"force": True, "compaction_mode": "input"})
        return await say(session, runs, "Who am I?")

    summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": "Ada"}
    provider.queue(whole({"id": "resp_0", "object": "response.compaction", "output": [summary]}))
    script(provider, "Ada.")
    run, _ = recorded(lambda: asyncio.run(compact()))
    before = rows(database)
    with tm.rerun(run.id):
        assert asyncio.run(compact()) == "Ada."
    assert rows(database) == before and "cmp_1" in str(before)

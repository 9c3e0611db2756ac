"""Small files in other tools' formats, and ways to look at what they load as."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import context_time_machine as tm
from context_time_machine.cli.shell.commands import REPLAY
from context_time_machine.cli.shell.cursor import Cursor
from context_time_machine.cli.shell.registry import ShellState
from tests.support.records import said

LIVECONTEXT = """
    CREATE TABLE sessions (id TEXT PRIMARY KEY, model_name TEXT, provider TEXT, max_tokens INTEGER);
    CREATE TABLE messages (
        id TEXT PRIMARY KEY, session_id TEXT, role TEXT, content TEXT, timestamp TIMESTAMP,
        token_count INTEGER, embedding BLOB, metadata TEXT);
    CREATE TABLE snapshots (
        id TEXT PRIMARY KEY, session_id TEXT, timestamp TIMESTAMP, total_tokens INTEGER,
        max_tokens INTEGER, model_name TEXT, message_ids TEXT, eviction_ids TEXT);
    CREATE TABLE evictions (id TEXT PRIMARY KEY, message_id TEXT, session_id TEXT, strategy TEXT);
"""


def call(id, name="look", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return said("assistant", None, tool_calls=[{"id": id, "type": "function", "function": function}])


def result(id, content="found"):
    return said("tool", content, tool_call_id=id)


def chat(exchanges, words=1):
    """A system prompt, then numbered questions and answers."""
    padding = " word" * (words - 1)
    pairs = ((said("user", f"q{n}{padding}"), said("assistant", f"a{n}{padding}")) for n in range(exchanges))
    return [said("system", "rules"), *(message for pair in pairs for message in pair)]


def write_json(name, value):
    Path(name).write_text(json.dumps(value, indent=1))
    return Path(name)


def write_lines(name, values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(value) + "\n" for value in values))
    return Path(name)


def write_database(name, schema, **tables):
    with closing(sqlite3.connect(name)) as database, database:
        database.executescript(schema)
        for table, rows in tables.items():
            for row in rows:
                marks = ", ".join("?" * len(row))
                database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", [*row.values()])
    return Path(name)


def claude_line(uuid, parent, kind, content, reply=None, tokens=1000, **more):
    message = {"role": kind, "content": content}
    if kind == "assistant":
        usage = {"input_tokens": 10, "cache_read_input_tokens": tokens - 10, "output_tokens": 5}
        message |= {"id": reply or uuid, "model": "claude-sonnet-4-5", "usage": usage}
    fields = {"uuid": uuid, "parentUuid": parent, "sessionId": "s1", "isSidechain": False}
    return {"type": kind, "message": message} | fields | more


def codex_line(kind, **payload):
    return {"timestamp": payload.pop("at", "2026-03-14T12:00:00Z"), "type": kind, "payload": payload}


def codex_says(role, text, **more):
    block = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    return codex_line("response_item", type="message", role=role, content=[block], **more)


def codex_counts(tokens):
    usage = {"input_tokens": tokens, "cached_input_tokens": 0, "output_tokens": 5}
    info = {"last_token_usage": usage, "total_token_usage": usage, "model_context_window": 200_000}
    return codex_line("event_msg", type="token_count", info=info)


def texts(messages):
    return [message.content for message in messages]


def contexts_of(session):
    return [texts(turn.messages) for turn in session.turns]


def shell(session, *commands, width=160):
    state = ShellState(Cursor(session), None, width=width)
    return "\n".join(line.plain for command in commands for line in REPLAY.dispatch(state, command))


def walk(session):
    """Every command that looks, at the first and the last step."""
    first, last = session.turns[0].turn_number, session.turns[-1].turn_number
    at_each = (f"step {first}", "show", "context", f"step {last}", "context full", "next", "show")
    whole_run = ("timeline", "list all", "info", "tokens full", f"tokens {last}", f"diff {first} {last}")
    return shell(session, *at_each, *whole_run, "search a")


def session_of(*contexts, **fields):
    """A step for each context, numbered from 1."""
    turns = [{"turn": number, "messages": messages, **fields} for number, messages in enumerate(contexts, 1)]
    return tm.load({"turns": turns}, turns="snapshots")

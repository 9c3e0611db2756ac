"""Conversations from the public data, and sessions made of them."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import context_time_machine as tm

Json = dict[str, Any]

TAU_BENCH = "tau_bench/gpt-4o-airline.json"


def data_folder() -> Path:
    folder = os.environ.get("TIMEMACHINE_TEST_DATA")
    if not folder or not Path(folder, TAU_BENCH).is_file():
        sys.exit("This needs the public data: set TIMEMACHINE_TEST_DATA (see docs/development.md).")
    return Path(folder)


@cache
def runs_in(file: str) -> list[tm.Session]:
    return tm.SessionLoader().load_all(data_folder() / file)


def longest_context(session: tm.Session) -> list[Json]:
    messages = max(session.turns, key=lambda turn: len(turn.messages)).messages
    return [{"role": message.role.value, "content": message.content} for message in messages]


def session_of(*contexts: list[Json]) -> tm.Session:
    """One step for each context."""
    turns = [{"turn": number, "messages": messages} for number, messages in enumerate(contexts, 1)]
    return tm.load({"turns": turns}, turns="snapshots")

"""Generic JSON: a list of turns, each of which adds messages or gives the whole context."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from context_time_machine.analysis.agents import MAIN
from context_time_machine.analysis.importers import wire
from context_time_machine.analysis.importers.conversation import about, numbered, read_messages
from context_time_machine.analysis.importers.messages import is_message, is_reply, is_system
from context_time_machine.analysis.importers.run import EMPTY, Happening, History, Run, Step
from context_time_machine.analysis.importers.source import Entry, Source
from context_time_machine.analysis.importers.traced_calls import read_output
from context_time_machine.analysis.importers.turn_styles import DELTAS, SNAPSHOTS, are_snapshots
from context_time_machine.analysis.importers.usage import usage_in, whole
from context_time_machine.analysis.log_facts import LogFacts
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.jsonio import Json

_SHORTEST_TASK = 20
# Near enough to a tokenizer, and the same on every machine.
_TOKEN = re.compile(r"\d{1,3}|[A-Za-z]{1,8}|\S")
_TURN_FIELDS = {
    *("messages", "response", "turn", "turn_number", "model", "model_id", "timestamp", "agent"),
    *("agent_name", "total_tokens", "usage", "system", "tools", "session_id", "snapshot_id"),
}
_NUMBER_NAMES = ("turn", "turn_number")
_READ_ELSEWHERE = frozenset({"turns", "model", "model_id", "session_id", "system", "tools"})


@dataclass(slots=True)
class _Turn:
    number: int
    fields: Json
    items: list[Json]
    time: float | None

    @property
    def agent(self) -> str | None:
        return as_text(self.fields.get("agent_name") or self.fields.get("agent")) or None

    @property
    def marks(self) -> list[str]:
        return [_mark(item) for item in self.items if not is_system(item)]


def recognises(source: Source) -> bool:
    sample = source.sample()
    return any(isinstance(each.get("turns"), list) for each in sample) or any(
        "messages" in each
        and not is_message(each)
        and (source.is_list or any(name in each for name in _NUMBER_NAMES))
        for each in sample
    )


def read(source: Source) -> Iterator[Run]:
    entries = source.objects()
    if not any("turns" in value for value, _ in entries):
        run = read_run(source, {}, entries)
        if len(entries) > 1 and not any(value.keys() & _NUMBER_NAMES for value, _ in entries):
            run.notes.append("If each item is a conversation of its own, pass `--format raw_conversation`.")
        yield run
        return
    for holder, place in entries:
        if not isinstance(holder.get("turns"), list):
            raise source.error(place, "has no list of `turns`; add one, or remove it")
        within = f"{place}, " if len(entries) > 1 else ""
        turns = [Entry(turn, f"{within}turns[{index}]") for index, turn in enumerate(holder["turns"])]
        yield read_run(source, holder, turns)


def read_run(source: Source, holder: Json, entries: list[Entry], style: str | None = None) -> Run:
    """`style` is given by a format whose turns are always of one kind."""
    run = Run(
        happenings=[], id=as_text(holder.get("session_id")) or None, metadata=about(holder, _READ_ELSEWHERE)
    )
    turns = _in_order([_turn(source, entry, index) for index, entry in enumerate(entries)], run)
    style = style or _style(turns, source.turns, run)
    api = wire.api_of(item for turn in turns for item in turn.items)
    for turn in turns:
        turn.items = [wire.fitted(api, item) for item in turn.items]
    has_totals = style == SNAPSHOTS or _are_running_totals(turns, run)
    run.happenings = list(_steps(api, holder, turns, style, has_totals))
    return run


def _turn(source: Source, entry: Entry, index: int) -> _Turn:
    fields = {"messages": entry.value} if isinstance(entry.value, list) else as_dict(entry.value)
    if not isinstance(fields.get("messages", 0), list | None):
        raise source.error(entry.place, "has no list of `messages`; add one, or remove the turn")
    number = next((fields[name] for name in _NUMBER_NAMES if fields.get(name) is not None), index)
    if not as_text(number).strip().removesuffix(".0").isdecimal() or whole(number) >= 10**9:
        raise source.error(entry.place, f"has the turn number {number!r:.40}; use a whole number, 0 or more")
    logged = read_messages(source, numbered(fields["messages"] or [], f"{entry.place}, "))
    time = source.time(fields.get("timestamp"), entry.place)
    for name in sorted(fields.keys() - _TURN_FIELDS - set(wire.PARAMETERS)):
        source.note(
            f"The field {name!r:.40} of {entry.place} is not one of a turn's, and is left out.", "field"
        )
    return _Turn(whole(number), fields, [each.item for each in logged], time)


def _in_order(turns: list[_Turn], run: Run) -> list[_Turn]:
    if len({turn.number for turn in turns}) == len(turns):
        return sorted(turns, key=lambda turn: turn.number)
    run.notes.append("Some turns share a number, so all are numbered from 0 in the order of the file.")
    return [replace(turn, number=number) for number, turn in enumerate(turns)]


def _style(turns: list[_Turn], chosen: str | None, run: Run) -> str:
    if chosen:
        run.notes.append(f"The turns are read as {chosen}, as asked.")
        return chosen
    agents = {turn.agent for turn in turns}
    prompts = sum(bool(turn.items) and is_system(turn.items[0]) for turn in turns)
    if are_snapshots(
        [turn.marks for turn in turns], prompt_given_once=0 < prompts <= len(agents) < len(turns)
    ):
        style, reason = SNAPSHOTS, "each repeats earlier messages"
    elif len(agents) < len(turns) == prompts:
        style, reason = SNAPSHOTS, "each has its own system prompt"
    elif _have_one_task(turns):
        style, reason = SNAPSHOTS, "each begins with the same task"
    else:
        style, reason = DELTAS, "each adds to the ones before"
    other = DELTAS if style == SNAPSHOTS else SNAPSHOTS
    run.notes.append(f"The turns are read as {style}: {reason}. `--turns {other}` overrides this.")
    return style


def _have_one_task(turns: list[_Turn]) -> bool:
    """A task that is pinned before the latest exchange. A "continue" before each reply is not one."""
    openings = {_mark(turn.items[0]) if turn.items else "" for turn in turns}
    are_requests = all(len(turn.items) > 2 and not is_reply(turn.items[-1]) for turn in turns[1:])
    return len(turns) > 2 and len(openings) == 1 and len(openings.pop()) >= _SHORTEST_TASK and are_requests


def _are_running_totals(turns: list[_Turn], run: Run) -> bool:
    """A delta's `total_tokens` may be the context's size, or that of its own messages alone."""
    if not any(whole(turn.fields.get("total_tokens")) for turn in turns):
        return True
    sizes: Counter[str | None] = Counter()
    stated: dict[str | None, list[tuple[int, int]]] = {}
    for turn in turns:
        for item in turn.items:
            sizes[turn.agent] += whole(item.get("token_count")) or len(_TOKEN.findall(_mark(item)))
        if total := whole(turn.fields.get("total_tokens")):
            stated.setdefault(turn.agent, []).append((total, sizes[turn.agent]))
    for rows in stated.values():
        (first_total, first_size), (last_total, last_size) = rows[0], rows[-1]
        grows_with_them = last_total - first_total >= (last_size - first_size) / 2
        holds_them = last_total >= last_size / 2
        if not (grows_with_them and holds_them) or any(a[0] >= b[0] for a, b in pairwise(rows)):
            run.notes.append("`total_tokens` covers each turn alone, so totals are summed from the messages.")
            return False
    return True


def _steps(api: str, holder: Json, turns: list[_Turn], style: str, has_totals: bool) -> Iterator[Happening]:
    histories: dict[str | None, History] = {}
    following: dict[str | None, _Turn] = {}
    next_of: dict[int, _Turn | None] = {}
    for turn in reversed(turns):
        next_of[turn.number], following[turn.agent] = following.get(turn.agent), turn
    is_delta = style == DELTAS
    for turn in turns:
        models = (each.get(name) for each in (turn.fields, holder) for name in ("model_id", "model"))
        parameters, opening = wire.request_parts(api, holder | turn.fields, next(filter(None, models), None))
        earlier = histories.get(turn.agent) if is_delta else None
        cut = _reply_start(api, turn.items)
        history = (earlier or EMPTY.plus(opening)).plus(turn.items[:cut])
        reply = turn.items[cut:]
        histories[turn.agent] = history.plus(reply)
        logged = read_output(turn.fields.get("response"))
        given = [wire.fitted(api, item) for item in logged.items]
        said = reply or given or _reply_in(next_of[turn.number], turn, is_delta)
        yield Step(
            api=api,
            history=history,
            parameters=parameters,
            reply=wire.reply_body(api, said) if said else None,
            usage=usage_in(turn.fields) or logged.usage,
            number=turn.number,
            agent=turn.agent or (MAIN if is_delta else None),
            started=turn.time,
            facts=LogFacts(
                is_rebuilt=is_delta,
                only_grows=is_delta,
                includes_reply=bool(reply),
                stated_tokens=whole(turn.fields.get("total_tokens")) if has_totals else 0,
                window=whole(holder.get("context_window")),
            ),
        )


def _reply_start(api: str, items: list[Json]) -> int:
    start = len(items)
    while start and is_reply(items[start - 1]) and (api == "responses" or start == len(items)):
        start -= 1
    return start


def _reply_in(later: _Turn | None, turn: _Turn, is_delta: bool) -> list[Json]:
    """A turn that ends with the question has its answer in the next one."""
    if later is None or not turn.items:
        return []
    start = 0
    if not is_delta:
        marks, last = list(map(_mark, later.items[:-1])), _mark(turn.items[-1])
        if marks.count(last) != 1:
            return []
        start = marks.index(last) + 1
    # A turn's closing message is its own reply.
    return [item for item in later.items[start:-1][:1] if is_reply(item)]


def _mark(item: Any) -> str:
    """What a message says, without the labels that may differ each time that it is logged."""
    names = ("role", "content", "tool_calls", "tool_call_id", "call_id", "arguments", "output", "summary")
    return " ".join(as_text(item[name]) for name in names if item.get(name))

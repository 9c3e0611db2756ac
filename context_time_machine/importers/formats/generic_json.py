"""Generic JSON: a list of turns, each of which adds messages or gives the whole context."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.raw_conversation import about
from context_time_machine.importers.history import History
from context_time_machine.importers.input.producers import naming_the_producer
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import Happening, ImportedRun, ImportedStep
from context_time_machine.importers.spool import LazySequence, SpillDict, Spool, Spooled, grouped
from context_time_machine.importers.transcripts.turn_styles import (
    DELTAS,
    SNAPSHOTS,
    are_conversations,
    are_snapshots,
    have_one_task,
    mark_of,
)
from context_time_machine.importers.translation import wire
from context_time_machine.importers.translation.checked_messages import (
    check_counts,
    numbered,
    read_messages,
    usage_of_only_step,
)
from context_time_machine.importers.translation.messages import is_message, is_reply, is_system, reply_facts
from context_time_machine.importers.translation.misreads import usage_beside
from context_time_machine.importers.translation.outcomes import outcome_in
from context_time_machine.importers.translation.tool_uses import OpenCalls
from context_time_machine.importers.translation.traced_calls import read_output, usage_of
from context_time_machine.importers.translation.usage import whole
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LogFacts

_ITEMS_LOOKED_AT = 200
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
    """What is needed to tell how the turns are meant. The rest stays aside until the turn's step is made."""

    number: int
    agent: str | None
    total: int
    time: float | None
    has_prompt: bool
    # A hash for each message but the system's.
    marks: list[int]
    scratch: Spool
    fields_at: int
    items_at: int

    def fields(self) -> Json:
        return as_dict(self.scratch.get(self.fields_at))

    def items(self, api: str = "") -> list[Json]:
        return [wire.fitted(api, item) for item in self.scratch.get(self.items_at)]


def recognises(source: Source) -> bool:
    if any(
        isinstance(fields.get("turns"), list) or (_is_turn(fields) and fields.keys() & _NUMBER_NAMES)
        for fields in source.sample()
    ):
        return True
    if not (source.is_list and any(map(_is_turn, source.sample()))):
        return False
    items = [as_dict(value) for value, _ in source.entries[:_ITEMS_LOOKED_AT]]
    if source.turns or not are_conversations(source, items):
        return True
    source.note(
        "Each item is read as a conversation. If they are one run's turns, pass `--format generic_json`."
    )
    return False


def _is_turn(fields: Json) -> bool:
    """What has an outcome, or says what wrote it, is a whole run."""
    is_run = "trajectory_format" in fields or (
        not fields.keys() & _NUMBER_NAMES and outcome_in(fields.items())
    )
    return "messages" in fields and not is_message(fields) and not is_run


def read(source: Source) -> Iterator[ImportedRun]:
    with naming_the_producer(source):
        yield from _runs(source)


def _runs(source: Source) -> Iterator[ImportedRun]:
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
        turns = [LogEntry(turn, f"{within}turns[{index}]") for index, turn in enumerate(holder["turns"])]
        yield read_run(source, holder, turns)


def read_run(
    source: Source, holder: Json, entries: Iterable[LogEntry], style: str | None = None
) -> ImportedRun:
    """`style` is given by a format whose turns are always of one kind."""
    run = ImportedRun(
        happenings=[], id=as_text(holder.get("session_id")) or None, metadata=about(holder, _READ_ELSEWHERE)
    )
    run.outcome, calls = outcome_in(run.metadata.items()), OpenCalls()
    found = (_turn(source, entry, index, calls) for index, entry in enumerate(entries))
    turns = _in_order(Spooled(source.scratch, found), run)
    style = style or _style(turns, source.turns, run)
    api = wire.api_of(item for turn in turns for item in turn.items())
    has_totals = style == SNAPSHOTS or _are_running_totals(api, turns, run)
    run.happenings = _steps(source, api, holder, turns, style, has_totals)
    return run


def _turn(source: Source, entry: LogEntry, index: int, calls: OpenCalls) -> _Turn:
    fields = {"messages": entry.value} if isinstance(entry.value, list) else as_dict(entry.value)
    if not isinstance(fields.get("messages", 0), list | None):
        raise source.error(entry.place, "has no list of `messages`; add one, or remove the turn")
    number = next((fields[name] for name in _NUMBER_NAMES if fields.get(name) is not None), index)
    digits = as_text(number).strip().removesuffix(".0")
    if not digits.isdecimal() or float(digits) >= 10**9:
        raise source.error(entry.place, f"has the turn number {number!r:.40}; use a whole number, 0 or more")
    check_counts(source, fields, entry.place)
    messages = numbered(fields["messages"] or [], f"{entry.place}, ")
    items = [logged.item for logged in read_messages(source, messages, calls)]
    time = source.time(fields.get("timestamp"), entry.place)
    for name in sorted(fields.keys() - _TURN_FIELDS - set(wire.PARAMETERS)):
        if usage_beside({name: fields[name]}):
            continue
        source.note(
            f"The field {name!r:.40} of {entry.place} is not one of a turn's, and is left out.", "field"
        )
    # A closing reply may have the call's counts beside it.
    closing = fields["messages"][-1:] if items and is_reply(items[-1]) else []
    return _Turn(
        number=whole(number),
        agent=as_text(fields.get("agent_name") or fields.get("agent")) or None,
        total=whole(fields.get("total_tokens")),
        time=time,
        has_prompt=bool(items) and is_system(items[0]),
        marks=[hash(mark_of(item)) for item in items if not is_system(item)],
        scratch=source.scratch,
        fields_at=source.scratch.put(fields | {"messages": None, "closing": closing}),
        items_at=source.scratch.put(items),
    )


def _in_order(turns: Spooled[_Turn], run: ImportedRun) -> Sequence[_Turn]:
    numbers = array("q", (turn.number for turn in turns))
    if all(a < b for a, b in pairwise(numbers)):
        return turns
    order = array("q", sorted(range(len(numbers)), key=numbers.__getitem__))
    if all(numbers[a] < numbers[b] for a, b in pairwise(order)):
        return LazySequence(turns.__getitem__, order)
    run.notes.append("Some turns share a number, so all are numbered from 0 in the order of the file.")
    for number, turn in enumerate(turns):
        turns[number] = replace(turn, number=number)
    return turns


def _style(turns: Sequence[_Turn], chosen: str | None, run: ImportedRun) -> str:
    if chosen:
        run.notes.append(f"The turns are read as {chosen}, as asked.")
        return chosen
    agents = {turn.agent for turn in turns}
    prompts = sum(turn.has_prompt for turn in turns)
    if are_snapshots(
        (turn.marks for turn in turns), prompt_given_once=0 < prompts <= len(agents) < len(turns)
    ):
        style, reason = SNAPSHOTS, "each repeats earlier messages"
    elif len(agents) < len(turns) == prompts:
        style, reason = SNAPSHOTS, "each has its own system prompt"
    elif have_one_task(turn.items() for turn in turns):
        style, reason = SNAPSHOTS, "each begins with the same task"
    else:
        style, reason = DELTAS, "each adds to the ones before"
    other = DELTAS if style == SNAPSHOTS else SNAPSHOTS
    run.notes.append(f"The turns are read as {style}: {reason}. `--turns {other}` overrides this.")
    return style


def _are_running_totals(api: str, turns: Sequence[_Turn], run: ImportedRun) -> bool:
    """A delta's `total_tokens` may be the context's size, or that of its own messages alone."""
    if not any(turn.total for turn in turns):
        return True
    sizes: Counter[str | None] = Counter()
    # By agent: a stated total, and the size of the messages up to there.
    first: dict[str | None, tuple[int, int]] = {}
    last: dict[str | None, tuple[int, int]] = {}
    do_rise = True
    for turn in turns:
        for item in turn.items(api):
            sizes[turn.agent] += whole(item.get("token_count")) or len(_TOKEN.findall(mark_of(item)))
        if turn.total:
            do_rise = do_rise and turn.total > last.get(turn.agent, (0, 0))[0]
            last[turn.agent] = (turn.total, sizes[turn.agent])
            first.setdefault(turn.agent, last[turn.agent])
    for agent, (first_total, first_size) in first.items():
        last_total, last_size = last[agent]
        grows_with_them = last_total - first_total >= (last_size - first_size) / 2
        holds_them = last_total >= last_size / 2
        if not (grows_with_them and holds_them and do_rise):
            run.notes.append("`total_tokens` covers each turn alone, so totals are summed from the messages.")
            return False
    return True


def _steps(
    source: Source, api: str, holder: Json, turns: Sequence[_Turn], style: str, has_totals: bool
) -> Iterator[Happening]:
    histories: SpillDict[str | None, History] = SpillDict()
    # The position of the same agent's next turn, or 0.
    next_of = array("q", [0]) * len(turns)
    for own in grouped(turn.agent for turn in turns):
        for position, following in pairwise(own):
            next_of[position] = following
    is_delta = style == DELTAS
    of_the_run = usage_beside(holder) and usage_of_only_step(
        source, holder, len(turns), any(_usage(turn.fields(), None) for turn in turns)
    )
    for turn, following in zip(turns, next_of, strict=True):
        fields, items = turn.fields(), turn.items(api)
        models = (given.get(name) for given in (fields, holder) for name in ("model_id", "model"))
        parameters, opening = wire.request_parts(api, holder | fields, next(filter(None, models), None))
        cut = _reply_start(api, items)
        history = (histories.get(turn.agent) or source.histories.empty.plus(opening)).plus(items[:cut])
        reply = items[cut:]
        if is_delta:
            histories[turn.agent] = history.plus(reply)
        logged = read_output(fields.get("response"))
        if logged.problem:
            raise source.error(f"the response of turn {turn.number}", logged.problem)
        given = [wire.fitted(api, item) for item in logged.items]
        said = (
            reply or given or (_reply_in(turns[following].items(api), items, is_delta) if following else [])
        )
        yield ImportedStep(
            api=api,
            history=history,
            parameters=parameters,
            reply=wire.reply_body(api, said) if said else None,
            usage=_usage(fields, parameters.get("model")) or of_the_run,
            number=turn.number,
            agent=turn.agent or (MAIN if is_delta else None),
            started=turn.time,
            facts=LogFacts(
                is_rebuilt=is_delta,
                only_grows=is_delta,
                includes_reply=bool(reply),
                stated_tokens=turn.total if has_totals else 0,
                window=whole(holder.get("context_window")),
            ),
        )


def _usage(fields: Json, model: object) -> Usage | None:
    answered = read_output(fields.get("response"))
    closing = reply_facts(next(reversed(fields["closing"]), None))
    answered.usage = usage_beside(fields) or answered.usage or usage_beside(closing)
    return usage_of(answered, model)


def _reply_start(api: str, items: list[Json]) -> int:
    start = len(items)
    while start and is_reply(items[start - 1]) and (FAMILIES[api].splits_replies or start == len(items)):
        start -= 1
    return start


def _reply_in(later: list[Json], items: list[Json], is_delta: bool) -> list[Json]:
    """A turn that ends with the question has its answer in the next one."""
    if not items:
        return []
    start = 0
    if not is_delta:
        marks, last = list(map(mark_of, later[:-1])), mark_of(items[-1])
        if marks.count(last) != 1:
            return []
        start = marks.index(last) + 1
    # A turn's closing message is its own reply.
    return [item for item in later[start:-1][:1] if is_reply(item)]

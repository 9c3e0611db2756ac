"""LiveContext's SQLite files, in its own schema and in the one with `snapshot_messages`."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats import generic_json, raw_conversation
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import ImportedRun, ImportedStep, Remark
from context_time_machine.importers.transcripts.turn_styles import SNAPSHOTS, are_snapshots
from context_time_machine.importers.translation.checked_messages import numbered
from context_time_machine.importers.translation.wire import reply_body
from context_time_machine.providers.shapes import as_dict, as_list, as_text

_TABLES = ("sessions", "messages", "snapshots", "evictions", "snapshot_messages")

_Tables = dict[str, list[Json]]


def recognises(source: Source) -> bool:
    return source.head.startswith(b"SQLite format 3\0")


def read(source: Source) -> Iterator[ImportedRun]:
    tables = _tables(source)
    if {"snapshots", "snapshot_messages"} <= tables.keys():
        return _numbered_runs(source, tables)
    if {"snapshots", "messages"} <= tables.keys():
        return _timed_runs(source, tables)
    raise BadInput(
        f"{source.label} lacks LiveContext's tables: `snapshots`, and `messages` or `snapshot_messages`"
    )


def _tables(source: Source) -> _Tables:
    if not recognises(source):
        raise BadInput(f"{source.label} is not an SQLite file")
    source.check_size()
    with source.plain_file() as path:
        return _read_tables(source, path.resolve())


def _read_tables(source: Source, path: Path) -> _Tables:
    # Even a read-only connection makes files beside a database in WAL mode, unless it is immutable.
    is_in_use = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
    try:
        address = f"{path.as_uri()}?mode=ro{'' if is_in_use else '&immutable=1'}"
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = _text
            database.execute("BEGIN")
            present = {
                row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            }
            return {
                name: [_fields(row) for row in database.execute(f"SELECT * FROM {name}")]
                for name in _TABLES
                if name in present
            }
    except sqlite3.Error as error:
        raise BadInput(f"cannot read the database {source.label}: {error}; copy or export it again") from None


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _fields(row: sqlite3.Row) -> Json:
    return {
        name: _text(value) if isinstance(value, bytes) else value
        for name, value in dict(row).items()
        if name != "embedding"
    }


def _grouped(rows: list[Json], column: str) -> defaultdict[Any, list[Json]]:
    groups: defaultdict[Any, list[Json]] = defaultdict(list)
    for row in rows:
        groups[row.get(column)].append(row)
    return groups


def _message(row: Json) -> Json:
    labels = as_dict(embedded(row.get("metadata")))
    original = as_dict(labels.get("original"))
    own = {"role": row.get("role"), "content": row.get("content"), "metadata": None if original else labels}
    return own | original | {"token_count": row.get("token_count")}


def _numbered_runs(source: Source, tables: _Tables) -> Iterator[ImportedRun]:
    messages = _grouped(tables["snapshot_messages"], "snapshot_id")
    for session, rows in _grouped(tables["snapshots"], "session_id").items():
        turns = [
            LogEntry(
                row | {"messages": list(map(_message, messages.pop(row.get("snapshot_id"), [])))},
                f"snapshot {row.get('snapshot_id')}",
            )
            for row in rows
        ]
        yield generic_json.read_run(source, {"session_id": session}, turns)
    if left := sum(map(len, messages.values())):
        source.note(f"Left out, as they belong to no snapshot: {left:,} of the messages.")


def _timed_runs(source: Source, tables: _Tables) -> Iterator[ImportedRun]:
    sessions = {row.get("id"): row for row in tables.get("sessions", [])}
    messages, snapshots = (_grouped(tables[name], "session_id") for name in ("messages", "snapshots"))
    evicted = {row.get("id"): row.get("message_id") for row in tables.get("evictions", [])}
    evictions = _grouped(tables.get("evictions", []), "session_id")
    for id in dict.fromkeys([*sessions, *snapshots, *messages]):
        session = sessions.get(id, {})
        holder = {"session_id": id, "model": _model(session), "provider": session.get("provider")}
        if snapshots[id]:
            run = _from_snapshots(source, holder, _by_time(source, snapshots[id]), messages[id], evicted)
        else:
            rows = _by_time(source, messages[id])
            run = raw_conversation.read_run(source, holder, list(numbered(list(map(_message, rows)), "")))
            run.id = as_text(id)
            for number, step in enumerate(_steps(run)):
                step.number = number
        contents = {row.get("id"): row.get("content") for row in messages[id]}
        remarks = []
        for row in evictions[id]:
            cause = f"{row.get('strategy')} ({row.get('reason')})"
            remarks.append(Remark(text=f"Evicted by {cause}: {contents.get(row.get('message_id'))}"))
        run.happenings = chain(run.happenings, remarks)
        yield run


def _steps(run: ImportedRun) -> list[ImportedStep]:
    """Held from now on, so that they can be changed."""
    run.happenings = list(run.happenings)
    return [happening for happening in run.happenings if isinstance(happening, ImportedStep)]


def _by_time(source: Source, rows: list[Json]) -> list[Json]:
    times = [source.time(row.get("timestamp"), f"row {row.get('id')}") for row in rows]
    return rows if None in times else [rows[n] for n in sorted(range(len(rows)), key=lambda n: times[n] or 0)]


def _model(row: Json) -> Any:
    return None if row.get("model_name") == "unknown" else row.get("model_name")


def _from_snapshots(
    source: Source, holder: Json, snapshots: list[Json], rows: list[Json], evicted: dict[Any, Any]
) -> ImportedRun:
    messages = {as_text(row.get("id")): row for row in rows}
    lists = [_ids(source, snapshot, messages, evicted) for snapshot in snapshots]
    added = [
        [id for id in ids if id not in seen] for seen, ids in zip(map(set, [[], *lists]), lists, strict=False)
    ]
    is_proxy = _is_proxy(lists, added, messages)
    turns, replies = [], []
    for snapshot, ids in zip(snapshots, added if is_proxy else lists, strict=True):
        has_reply = is_proxy and ids and _is_reply(messages[ids[-1]])
        replies.append(messages[ids.pop()] if has_reply else None)
        turn = {"messages": [_message(messages[id]) for id in ids], "timestamp": snapshot.get("timestamp")}
        # The proxy's totals count every request so far, and its max_tokens is the cap on a reply.
        turn |= {"model": _model(snapshot)} | (
            {} if is_proxy else {"total_tokens": snapshot.get("total_tokens")}
        )
        turns.append(LogEntry(turn, f"snapshot {snapshot.get('id')}"))
    if not is_proxy and any(id in messages for id in evicted.values()):
        holder = holder | {"context_window": snapshots[-1].get("max_tokens")}
    run = generic_json.read_run(source, holder, turns, SNAPSHOTS)
    for step, reply in zip(_steps(run), replies, strict=True):
        if reply and not step.facts.includes_reply:
            step.reply = reply_body(step.api, [{"role": "assistant", "content": reply.get("content")}])
    shown = {*(id for ids in lists for id in ids)}
    if unsent := [row for id, row in messages.items() if id not in shown]:
        remarks = [Remark(text=f"In no snapshot: [{row.get('role')}] {row.get('content')}") for row in unsent]
        run.happenings = chain(run.happenings, remarks)
        run.notes.append(f"Kept as notes, since no snapshot holds them: {len(unsent):,} of the messages.")
    return run


def _ids(source: Source, snapshot: Json, messages: dict[str, Json], evicted: dict[Any, Any]) -> list[str]:
    place = f"snapshot {snapshot.get('id')}"
    listed = embedded(snapshot.get("message_ids") or "[]")
    if not isinstance(listed, list):
        raise source.error(place, "has `message_ids` that are not a JSON list; mend or remove the row")
    gone = {evicted.get(id) for id in map(as_text, as_list(embedded(snapshot.get("eviction_ids"))))}
    ids = [id for id in map(as_text, listed) if id not in gone]
    if any(id not in messages for id in ids):
        source.note(f"Messages that {place} lists are missing from the file.", "missing")
    return [id for id in ids if id in messages]


def _is_proxy(lists: list[list[str]], added: list[list[str]], messages: dict[str, Json]) -> bool:
    """The proxy stores each request's messages anew, and then snapshots all that it has ever stored."""
    if not all(set(earlier) <= set(later) for earlier, later in pairwise(lists)):
        return False
    said = [[(messages[id].get("role"), messages[id].get("content")) for id in ids] for ids in added]
    return any(map(_has_original, messages.values())) or are_snapshots(
        [[message for message in turn if message[0] != "system"] for turn in said]
    )


def _has_original(row: Json) -> bool:
    return "original" in as_dict(embedded(row.get("metadata")))


def _is_reply(row: Json) -> bool:
    return as_text(row.get("role")).lower() == "assistant" and not _has_original(row)

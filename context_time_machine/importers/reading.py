"""Read one file into runs, in the format that is named or that its content shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from context_time_machine.common.errors import BadInput, TimeMachineError
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.as_record import as_record
from context_time_machine.importers.file_runs import FileRuns
from context_time_machine.importers.formats import (
    BUILT_IN,
    LogFormat,
    format_named,
    generic_json,
    livecontext,
    plugins,
    raw_conversation,
)
from context_time_machine.importers.history import Histories
from context_time_machine.importers.input.documents import TOO_DEEP
from context_time_machine.importers.input.producers import naming_the_producer, producer_of
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.memory_record import Import, ReadSettings
from context_time_machine.importers.run import ImportedRun
from context_time_machine.importers.spool import Spool
from context_time_machine.importers.transcripts.turn_styles import DELTAS, SNAPSHOTS
from context_time_machine.importers.translation.messages import checked_roles
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store import bundle

_TAR_MARK_AT = 257


class NotALog(BadInput):
    """The file does not seem meant to hold a run. `reason` says so without advice, for a list of files."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or message.partition("; ")[0]


def check_options(format: str | None, turns: str | None, roles: Mapping[str, str] | None) -> None:
    checked_roles(roles or {})
    if turns not in (None, DELTAS, SNAPSHOTS):
        raise BadInput(f"turns are {DELTAS} or {SNAPSHOTS}, not {turns!r}")
    if format:
        format_named(format)


def import_runs(
    given: Any,
    spool: Spool,
    format: str | None = None,
    turns: str | None = None,
    model: str | None = None,
    roles: Mapping[str, str] | None = None,
    stored_start: Callable[[str, str], float | None] | None = None,
) -> Sequence[Import | Record]:
    """Every run in a file, or in the data that a file would hold. Their bulk goes to `spool`."""
    source = Source(given, turns, Histories(spool, Spool()), checked_roles(roles or {}))
    source.stored_start = stored_start or source.stored_start
    is_format_chosen = bool(format)
    if exports := _exports(source):
        if turns or model or roles:
            raise BadInput(
                f"{source.label} is an exported record; leave out the turns, the roles and the model"
            )
        return [bundle.unpack(export, source.label) for export in exports]
    if format:
        found = format_named(format)
    else:
        with naming_the_producer(source):
            found = _detected(source)
    format = found.name
    options = [
        *([turns] if turns and found.takes_turns else ()),
        *(sorted(roles.items()) if roles and found.takes_roles else ()),
    ]
    reading = ReadSettings(
        source.digest(), options=repr(options), is_chosen=is_format_chosen or bool(options)
    )
    runs, unanswered = FileRuns(source, format, reading), 0
    try:
        for run in (run for read in found.importer().read(source) for run in _as_runs(read, source)):
            metadata, contents, identity = as_record(run, format, source.histories, model)
            if contents.steps:
                runs.add(metadata, contents, identity)
            else:
                unanswered += 1
    except TimeMachineError:
        raise
    except RecursionError:
        raise source.error("the JSON, with that inside its strings,", TOO_DEEP) from None
    except Exception as error:
        raise BadInput(
            f"the {format} importer failed on {source.label}: {error!r}; check --format"
        ) from error
    if turns and not found.takes_turns:
        source.note(f"`--turns` does not apply to a {format} file.")
    if roles and not found.takes_roles:
        source.note(f"`--role` does not apply to a {format} file.")
    if not runs:
        raise NotALog(f"{source.label} holds no model call or message, read as {format}; check the export")
    if unanswered:
        source.note(f"Runs with no model call are left out: {unanswered:,} of {unanswered + len(runs):,}.")
    runs.notes = source.notes
    return runs


def _exports(source: Source) -> list[Json]:
    """The documents of a file that `timemachine export` wrote."""
    # A file that is not JSON may still be a plugin's.
    with suppress(BadInput):
        if not livecontext.recognises(source) and source.mentions(f'"{bundle.MARK}"'):
            return [
                document
                for document, _ in source.entries
                if isinstance(document, dict) and bundle.MARK in document
            ]
    return []


def _as_runs(read: ImportedRun | Json, source: Source) -> Iterator[ImportedRun]:
    if isinstance(read, ImportedRun):
        yield read
        return
    inner = Source(read, source.turns, source.histories, source.roles)
    inner.label = source.label
    for run in (generic_json if "turns" in read else raw_conversation).read(inner):
        run.notes += inner.notes
        yield run


def _detected(source: Source) -> LogFormat:
    installed = plugins()
    for format in installed.values():
        try:
            # A file that is not JSON is simply not this importer's.
            with suppress(BadInput):
                if format.importer().recognises(source):
                    return format
        except Exception as error:
            source.note(f"The {format.name} importer is broken, and was passed over: {error!r}.")
    source.forget_whole()
    if source.head[_TAR_MARK_AT:].startswith((b"ustar\0", b"ustar  \0")):
        raise NotALog(f"{source.label} is a tar archive; unpack it, and load the folder")
    # Outside the `try`, since a file that cannot be read or unpacked may well be a log.
    may_be_json = source.opens_like_json
    try:
        for format in BUILT_IN.values():
            if format.importer().recognises(source):
                return format
    except BadInput as error:
        if may_be_json:
            raise
        problem = "is not JSON" if source.head.strip() else "is empty"
        raise _unrecognised(source, str(error), problem) from None
    raise _unrecognised(
        source,
        f"{source.label} is in no format that can be imported ({', '.join([*BUILT_IN, *installed])}); "
        "give `messages` or `turns`, or name one with --format",
        "is in no format that can be imported",
    )


def _unrecognised(source: Source, message: str, problem: str) -> BadInput:
    """A known program's log is worth more than a mention among the files that are no logs."""
    return BadInput(message) if producer_of(source) else NotALog(message, f"{source.label} {problem}")

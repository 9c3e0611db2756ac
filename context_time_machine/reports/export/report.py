"""`tm.export`."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from context_time_machine.analysis.facts.tracker import FactTracker
from context_time_machine.analysis.session.index import RecordIndex
from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.user_files import user_key
from context_time_machine.common.wording import safe
from context_time_machine.importers.memory_record import MemoryRecord
from context_time_machine.importers.storing.record_writing import as_stored
from context_time_machine.providers.masking import TRAFFIC_RULES
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.masking.redaction import Patterns, Redactor
from context_time_machine.records.store import bundle
from context_time_machine.records.store.catalog import Reference
from context_time_machine.records.store.copying import fully_masked
from context_time_machine.records.store.origin import recall_patterns
from context_time_machine.records.store.output import write_output
from context_time_machine.reports.export.markdown import markdown_report
from context_time_machine.reports.export.offline import offline_report
from context_time_machine.reports.export.page import TITLE, viewer_page
from context_time_machine.reports.facts import fact_panel
from context_time_machine.reports.record import Caution
from context_time_machine.reports.timeline import TimelineScan

SUFFIXES = {"html": ".html", "markdown": ".md", "json": ".json"}

_MASKED = "More was masked for this report, and the tokens of each message are counted with its masks."
_START_OF_EXPORT = re.compile(
    rb"# Agent run [`\n]|\{\s*\"%b\"|<!doctype html>.*script-src 'sha256-" % bundle.MARK.encode(), re.DOTALL
)
_FORMATS = {suffix: name for name, suffix in SUFFIXES.items()} | {".htm": "html", ".markdown": "markdown"}


def export(
    record: Reference | Session,
    output: str | os.PathLike[str] | None = None,
    *,
    format: str | None = None,
    facts: Iterable[str] = (),
    step: int | None = None,
    redact: Patterns = (),
    files: bool = False,
    dir: Directory = None,
) -> Path:
    """Write one file to share, and return its path. The arguments are the flags of `timemachine export`."""
    session = record.under(Limits()) if isinstance(record, Session) else load(record, dir=dir)
    format = format_for(output, format)
    path = Path(os.path.expanduser(output or "."))
    if path.is_dir() or os.fspath(output or "").endswith(os.sep):
        path /= session.record.metadata.id + SUFFIXES[format]
        # A file that the user names is replaced, as by any other command. This name is our choice.
        if os.path.lexists(path) and not (path.is_file() and _is_export(path)):
            raise BadInput(f"{path} exists, and is no export; name it with --output to replace it")
    for source in [session.path] if isinstance(record, Session) else [record, session.path]:
        if os.path.exists(source) and Path(source).resolve() in (path.resolve(), *path.resolve().parents):
            raise BadInput(f"{path} is, or is inside, the run that is being exported; write to another file")
    write_output(path, render(session, format, facts, step, redact, files), is_private=True)
    return path


def describe_written(path: Path, *, files: bool) -> str:
    held = "the run's text and its files" if files else "the run's text"
    return (
        f"Wrote {path} ({path.stat().st_size / 1000:,.0f} KB). It holds {held}: read it before you share it."
    )


def format_for(output: str | os.PathLike[str] | None, format: str | None) -> str:
    if format is None:
        return _FORMATS.get(Path(output or "").suffix.lower(), "html")
    if format not in SUFFIXES:
        raise BadInput(f"unknown format {format!r}; choose html, markdown or json")
    return format


def render(
    session: Session, format: str, facts: Iterable[str], step: int | None, redact: Patterns, files: bool
) -> Iterator[bytes]:
    """The file in pieces. The record is masked first, so that no excerpt of it can hold half a secret."""
    facts = [facts] if isinstance(facts, str) else list(facts)
    if format == "json" and (facts or step is not None):
        raise BadInput("JSON holds the whole record; leave out the facts and the step, or choose html")
    if step is not None:
        session.turn(step)
    if files:
        session.file_history.require()
    redactor, record = Redactor(user_key(), redact), session.record
    if isinstance(record, MemoryRecord):
        record = as_stored(record, Redactor(user_key()))
    if format == "json":
        head, *children = fully_masked(bundle.records_of_run(record), redactor, TRAFFIC_RULES, files=files)
        document = bundle.pack(head, children, files=files)
        return map(str.encode, chain(jsonio.pieces_strictly(document, indent=1), ["\n"]))
    unmasked, record = record, fully_masked([record], redactor, TRAFFIC_RULES, files=files)[0]
    # With its files, a copy may differ only in leaving out the state of a git repository.
    is_masked = (
        fully_masked([unmasked], redactor, TRAFFIC_RULES, files=False)[0] if files else record
    ) is not unmasked
    session = session if record is session.record else Session(RecordIndex(record))
    redactor.patterns += recall_patterns(record.metadata) or []
    masked_facts = [redactor.mask(fact) if isinstance(fact, str) else fact for fact in facts]
    panels = (
        [fact_panel(result, session) for result in FactTracker().track_all(session, masked_facts)]
        if facts
        else []
    )
    scan = TimelineScan(session).completed()
    overview = scan.overview()
    if is_masked:
        overview.cautions.append(Caution("note", _MASKED))
    if format == "markdown":
        return iter([markdown_report(scan, overview, panels, step, files).encode()])
    report = offline_report(scan, overview, panels, step, files)
    page = viewer_page(report, f"{safe(session.name)} · {TITLE}")
    # With the first piece the session has been read, so any error in it comes before a byte is written.
    return chain([next(page)], page)


def _is_export(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(_START_OF_EXPORT.match(file.read(1000)))
    return False

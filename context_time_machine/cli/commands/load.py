"""`timemachine load`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.commands.common import (
    argument,
    command_on,
    directory,
    directory_option,
    json_option,
    print_json,
    print_notes,
    redact_option,
)

if TYPE_CHECKING:
    from context_time_machine.importers.storing.load_results import PassedOver, Stored

_LISTED = 20
_NAMED_OF_A_KIND = 5
_PASSED_OVER = {
    "no_log": "Passed over, with no run to import",
    "part_of_a_run": "Read as part of another file's run",
    "unreadable": "NOT LOADED, since they could not be read",
}


class _FormatOption(click.Option):
    """The importers take a while to load, so they are listed only when help is asked for."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from context_time_machine.importers.formats import BUILT_IN

        self.help = f"The file's format: one of {', '.join(BUILT_IN)}.  [default: detected]"
        return super().get_help_record(ctx)


@click.command()
@argument("paths", "[PATH]...", "A file (plain, gzip or zstd), a folder to search, or - for stdin.", nargs=-1)
@click.option(
    "--file", "-f", "files", metavar="PATH", multiple=True, help="Another way to give a PATH. Repeatable."
)
@click.option("--name", metavar="NAME", help="Name the run. Several runs become NAME-1, NAME-2 and so on.")
@click.option("--format", metavar="NAME", cls=_FormatOption)
@click.option(
    "--turns",
    type=click.Choice(["deltas", "snapshots"]),
    help="Whether each turn adds messages, or is the whole context.  [default: detected]",
)
@click.option(
    "--role",
    "roles",
    metavar="NAME=ROLE",
    multiple=True,
    callback=lambda _context, _option, pairs: dict(pair.partition("=")[::2] for pair in pairs),
    help="Read a role of the log's own as user, assistant, system or tool. Repeatable.",
)
@click.option("--model", metavar="NAME", help="Name the model, where the file lacks it or has it wrong.")
@redact_option
@click.option("--full", is_flag=True, help="List every run, and every file that was passed over.")
@json_option
@directory_option
def load(paths: tuple[str, ...], files: tuple[str, ...], full: bool, as_json: bool, **options: Any) -> None:
    """Import transcripts or traces, as one record for each run.

    A run that has grown since it was loaded is updated.
    """
    from context_time_machine.analysis.session.loader import SessionLoader
    from context_time_machine.common.wording import safe

    if not files + paths:
        raise click.UsageError("give a file or a folder, as in `timemachine load run.json`")
    stored = SessionLoader().store(*files, *paths, **options, dir=directory())
    passed_over = list(_about_passed_over(stored.passed_over, full=full or as_json))
    if as_json:
        print_notes([*dict.fromkeys(note for row in stored for note in row.notes), *passed_over])
        print_json([row.to_dict() for row in stored])
        return
    for line in (*_about_runs(stored, full=full), *passed_over):
        click.echo(safe(line))
    if failed := next((row for row in stored if row.outcome and row.outcome.passed is False), None):
        click.echo(f"Find where a failed run went wrong with: {command_on('diagnose', failed.id)}")
    first = next((row for row in stored if row.is_new), stored[0])
    click.echo(f"Open {'it' if len(stored) == 1 else 'the first'} with: {command_on('replay', first.id)}")


def _about_runs(stored: "list[Stored]", *, full: bool) -> Iterator[str]:
    from context_time_machine.common.wording import plural, squeeze
    from context_time_machine.records.format.layout import store_root
    from context_time_machine.records.format.store_commands import command_for

    listed = sorted(stored, key=lambda row: not row.is_new)[: None if full else _LISTED]
    # Notes that hold for only some of the runs stand under those.
    counts = Counter(note for row in stored for note in dict.fromkeys(row.notes))
    own = {note for row in listed for note in row.notes if counts[note] < len(stored)}
    others = [note for note in counts if note not in own]
    yield from others[:_LISTED]
    for row in listed:
        facts = [row.format, plural(row.steps, "step")]
        facts += [plural(len(row.children), "child record")] if row.children else []
        facts += [row.outcome.verdict] if row.outcome and row.outcome.passed is not None else []
        yield f"{_verb(row)} {row.id} {squeeze(row.name, 70)} ({', '.join(facts)})"
        yield from (f"  {note}" for note in row.notes if note in own)
    if len(stored) > len(listed):
        listing = command_for(store_root(directory()), "sessions")
        notes = f", with {plural(len(others) - _LISTED, 'more note')} that --full shows" * (
            len(others) > _LISTED
        )
        yield f"… and {len(stored) - len(listed):,} more{notes}; `{listing}` lists them."
        verbs = Counter(_verb(row).lower().removesuffix(":") for row in stored)
        yield f"In all: {', '.join(f'{count:,} {verb}' for verb, count in verbs.items())}."


def _verb(row: "Stored") -> str:
    return "Updated" if row.is_updated else "Loaded" if row.is_new else "Already loaded:"


def _about_passed_over(passed_over: "list[PassedOver]", *, full: bool) -> Iterator[str]:
    for kind, heading in _PASSED_OVER.items():
        if reasons := [entry.reason for entry in passed_over if entry.kind == kind]:
            named = reasons if full or kind == "unreadable" else reasons[:_NAMED_OF_A_KIND]
            yield f"{heading} ({len(reasons):,}):"
            yield from (f"  {' '.join(reason.splitlines())}" for reason in named)
            if len(reasons) > len(named):
                yield f"  … and {len(reasons) - len(named):,} more, which --full lists."

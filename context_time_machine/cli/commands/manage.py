"""Commands that list, judge and remove records."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.commands.common import (
    argument,
    directory,
    directory_option,
    json_option,
    print_json,
    print_json_rows,
    print_notes,
    selection_options,
)
from context_time_machine.common.errors import BadInput

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rich.text import Text

    from context_time_machine.records.format.layout import Directory

_STORED_RECORD = "The record: its id or the start of it, its whole name, `last`, or its path."


@click.command()
@click.option(
    "--all",
    "every_sample",
    is_flag=True,
    help="Give each sample its own line, and list the imports that were replaced.",
)
@selection_options
@json_option
@directory_option
def sessions(every_sample: bool, as_json: bool, **selection: Any) -> None:
    """List records, newest first, with forks and child records under their parents."""
    from context_time_machine.records.store import catalog

    if as_json:
        records = catalog.sessions(**selection, replaced=every_sample, dir=directory())
        print_json_rows(record.to_dict() for record in records)
    else:
        from context_time_machine.cli.terminal import Terminal

        terminal = Terminal()
        terminal.show(listing(directory(), terminal.width, every_sample, **selection))


def listing(store: "Directory", width: int, every_sample: bool, **selection: Any) -> "Iterable[Text]":
    from context_time_machine.cli.views.sessions import sessions_view
    from context_time_machine.cli.views.text import line
    from context_time_machine.records.format.layout import store_root
    from context_time_machine.records.format.store_commands import command_for
    from context_time_machine.records.store import catalog

    if records := catalog.sessions(**selection, replaced=every_sample, dir=store):
        return sessions_view(records, width, every_sample=every_sample)
    root = store_root(store)
    if any(selection.values()):
        return [line(f"No record in {root} matches.")]
    example, demo = command_for(root, "record", "--", "python", "agent.py"), command_for(root, "demo")
    return [line(f"No records in {root}."), line(f"Make one with `{example}`, or try `{demo}`.")]


@click.command()
@argument("reference", "REC", f"{_STORED_RECORD} To only show the outcome, the start of a name is enough.")
@argument(
    "verdict",
    "[passed|failed]",
    "Whether the run did its task.",
    type=click.Choice(["passed", "failed"], case_sensitive=False),
    required=False,
)
@click.option("--score", type=float, metavar="X", help="Set a number for it, such as a reward.")
@click.option("--label", metavar="TEXT", help="Set your own word for it, such as `timeout`.")
@click.option("--clear", is_flag=True, help="Remove the outcome that the record has.")
@json_option
@directory_option
def outcome(
    reference: str, verdict: str | None, score: float | None, label: str | None, clear: bool, as_json: bool
) -> None:
    """Show or set how well a run did its task.

    The parts that you do not give stay as they were.
    """
    from context_time_machine.recorder import outcomes

    is_changed = clear or (verdict, score, label) != (None, None, None)
    folder = outcomes.folder_of(reference, directory(), to_change=is_changed)
    passed = None if verdict is None else verdict == "passed"
    now = outcomes.outcome(folder, passed=passed, score=score, label=label, clear=clear)
    if as_json:
        print_json({"id": folder.name, "outcome": now.to_dict() if now else None})
    else:
        _say(f"The outcome of {folder.name}: {now}." if now else f"{folder.name} has no outcome.")


@click.command()
@argument("reference", "REC", _STORED_RECORD)
@json_option
@directory_option
def delete(reference: str, as_json: bool) -> None:
    """Remove a record, with the records of its child processes."""
    from context_time_machine.common.wording import plural
    from context_time_machine.records.store.deleting import delete_run, describe_left

    deleted, left, notes = delete_run(reference, directory())
    if as_json:
        print_notes(notes)
        print_json({"deleted": deleted, **_left_as_json(left)})
    else:
        children = f" and its {plural(len(deleted) - 1, 'child record')}" if deleted[1:] else ""
        _say(f"Deleted {deleted[0]}{children}.", *describe_left(left), *notes)


@click.command()
@click.option(
    "--older-than",
    metavar="AGE",
    help="Remove only records that ended before a date, or longer ago than an age (30m, 12h, 7d, 4w).",
)
@click.option("--yes", "-y", is_flag=True, help="Delete without asking first.")
@json_option
@directory_option
def clear(older_than: str | None, yes: bool, as_json: bool) -> None:
    """Remove every record, or the old ones, except those still being written."""
    from context_time_machine.common.wording import plural
    from context_time_machine.records.store.deleting import Clearing, describe_left

    clearing = Clearing(older_than, directory())
    is_agreed = True
    if (clearing.folders or clearing.strays) and not yes:
        what = plural(len(clearing.folders), "record")
        if clearing.child_count:
            what += f" ({clearing.child_count:,} of child processes)"
        if clearing.strays:
            what += f" and the experiments on {plural(len(clearing.strays), 'file')}"
        if clearing.cutoff:
            what += f" from before {clearing.cutoff.astimezone():%Y-%m-%d %H:%M}"
        is_agreed = _agrees(f"Delete {what} in {clearing.root}?")
    deleted = clearing.carry_out() if is_agreed else []
    if as_json:
        kept = {"recording": clearing.recording, "needed": clearing.needed}
        print_notes(clearing.notes)
        print_json({"deleted": deleted, **kept, **_left_as_json(clearing.left)})
        return
    kept = {"still recording": clearing.recording, "as part of a run that stays": clearing.needed}
    _say(
        f"Deleted {plural(len(deleted), 'record')}."
        + "".join(f" Kept {len(ids):,} {why}." for why, ids in kept.items() if ids),
        *describe_left(clearing.left if is_agreed else []),
        *clearing.notes,
    )


def _left_as_json(left: list[Path]) -> dict[str, list[str]]:
    return {"left": list(map(str, left))} if left else {}


def _say(*lines: str) -> None:
    from context_time_machine.common.wording import safe

    for line in lines:
        click.echo(safe(line))


def _agrees(question: str) -> bool:
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        raise BadInput("nobody answered, so nothing was deleted; pass --yes to delete without asking")
    return answer.strip().lower() in ("y", "yes")

"""Commands that list and remove records."""

import sys

import click

from context_time_machine.cli.common import (
    directory,
    directory_option,
    json_option,
    print_json,
    record_argument,
)
from context_time_machine.errors import BadInput


@click.command()
@click.option("--all", "every_sample", is_flag=True, help="Give each sample of a comparison its own line.")
@json_option
@directory_option
def sessions(every_sample: bool, as_json: bool) -> None:
    """List records, newest first, with forks under their parents."""
    from dataclasses import asdict

    from context_time_machine.records import layout, store

    records = store.sessions(dir=directory())
    if as_json:
        print_json(
            [
                asdict(each) | {"started_at": each.started_at.isoformat(), "path": str(each.path)}
                for each in records
            ]
        )
    elif records:
        from context_time_machine.replay.terminal import Terminal
        from context_time_machine.replay.views.sessions import sessions_view

        terminal = Terminal()
        terminal.show(sessions_view(records, terminal.width, every_sample=every_sample))
    else:
        click.echo(f"No records in {layout.store_root(directory())}.")
        click.echo("Make one with `timemachine record -- python agent.py`, or try `timemachine demo`.")


@click.command()
@record_argument
@json_option
@directory_option
def delete(reference: str, as_json: bool) -> None:
    """Remove a record."""
    from context_time_machine.records import store

    deleted = store.delete(reference, dir=directory())
    if as_json:
        print_json({"deleted": [deleted]})
    else:
        click.echo(f"Deleted {deleted}.")


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
@directory_option
def clear(yes: bool, as_json: bool) -> None:
    """Remove every record, except those still being written."""
    from context_time_machine.records import layout, store
    from context_time_machine.replay.wording import plural

    root, records = layout.store_root(directory()), store.sessions(dir=directory())
    kept = [each.id for each in records if each.status == "recording"]
    doomed = [each.path for each in records if each.status != "recording"]
    # Experiments on a file that was never stored leave replies that no record owns.
    stored = {layout.ledger_path(root, each.id) for each in records}
    strays = [each for each in layout.ledgers_folder(root).glob("*.jsonl") if each not in stored]
    if (doomed or strays) and not yes:
        also = f" and the experiments on {plural(len(strays), 'file')}" if strays else ""
        click.echo(f"Delete {plural(len(doomed), 'record')}{also} in {root}? [y/N] ", nl=False, err=True)
        answer = sys.stdin.readline() if sys.stdin else ""
        if not answer:
            raise BadInput("nobody answered, so nothing was deleted; pass --yes to delete without asking")
        if answer.strip().lower() not in ("y", "yes"):
            doomed = strays = []
    for stray in strays:
        stray.unlink(missing_ok=True)
    deleted = [store.delete(path, dir=directory()) for path in doomed]
    if as_json:
        print_json({"deleted": deleted, "recording": kept})
    else:
        click.echo(
            f"Deleted {plural(len(deleted), 'record')}."
            + (f" Kept {len(kept)} still recording." if kept else "")
        )

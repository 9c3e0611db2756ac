"""`timemachine load`."""

import click

from context_time_machine.cli.common import (
    directory,
    directory_option,
    json_option,
    print_json,
    replay_command,
)

_LISTED = 20


@click.command()
@click.argument("paths", metavar="[FILE]...", nargs=-1)
@click.option("--file", "-f", "files", metavar="FILE", multiple=True, help="A file to import. Repeatable.")
@click.option(
    "--format",
    metavar="NAME",
    help="generic_json, raw_conversation, livecontext, langsmith, langfuse, otel, claude_code or codex.  "
    "[default: by content]",
)
@click.option(
    "--turns",
    type=click.Choice(["deltas", "snapshots"]),
    help="Whether each turn adds messages, or is the whole context.  [default: by content]",
)
@click.option("--model", metavar="NAME", help="The model, where the file lacks it or has it wrong.")
@click.option("--redact", metavar="REGEX", multiple=True, help="Also mask text that matches. Repeatable.")
@json_option
@directory_option
def load(
    paths: tuple[str, ...],
    files: tuple[str, ...],
    format: str | None,
    turns: str | None,
    model: str | None,
    redact: tuple[str, ...],
    as_json: bool,
) -> None:
    """Import transcripts or traces, as one record for each run."""
    from collections import Counter
    from dataclasses import asdict

    from context_time_machine.analysis.loader import SessionLoader
    from context_time_machine.records.layout import store_root
    from context_time_machine.records.store_commands import command_for
    from context_time_machine.replay.views.text import safe
    from context_time_machine.replay.wording import plural, squeeze

    if not files + paths:
        raise click.UsageError("give a file, as in `timemachine load --file run.json`")
    stored = SessionLoader().store(
        *files, *paths, format=format, turns=turns, model=model, redact=redact, dir=directory()
    )
    # Notes that hold for only some of the runs stand under those.
    listed = [] if as_json else stored[:_LISTED]
    counts = Counter(note for each in stored for note in dict.fromkeys(each.notes))
    own = {note for each in listed for note in each.notes if counts[note] < len(stored)}
    for note in counts:
        if note not in own:
            click.echo(safe(note), err=as_json)
    if as_json:
        print_json([asdict(each) | {"path": str(each.path)} for each in stored])
        return
    for each in listed:
        verb = "Loaded" if each.is_new else "Already loaded:"
        size = plural(each.steps, "step")
        if each.children:
            size += f", {plural(len(each.children), 'child record')}"
        click.echo(safe(f"{verb} {each.id} {squeeze(each.name, 60)} ({each.format}, {size})"))
        for note in each.notes:
            if note in own:
                click.echo(safe(f"  {note}"))
    if len(stored) > _LISTED:
        listing = command_for(store_root(directory()), "sessions")
        click.echo(f"… and {len(stored) - _LISTED:,} more; `{listing}` lists them.")
    click.echo(f"Open {'it' if len(stored) == 1 else 'the first'} with: {replay_command(stored[0].id)}")

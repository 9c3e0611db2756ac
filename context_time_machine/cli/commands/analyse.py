"""Commands that follow a fact through a record, and compare two records."""

from functools import partial
from typing import Any

import click

from context_time_machine.cli.commands.common import (
    directory_option,
    json_option,
    print_json,
    print_notes,
    together,
)
from context_time_machine.cli.commands.fleet import fleet_options, open_one, report_on_all
from context_time_machine.cli.commands.limits import open_session

_matching_options = together(
    click.option("--agent", metavar="NAME", help="Look at this agent's steps alone."),
    click.option(
        "--method",
        type=click.Choice(["hybrid", "cosine"]),
        default="hybrid",
        help="cosine is the baseline, which compares whole messages.  [default: hybrid]",
    ),
    click.option(
        "--embedding-model",
        metavar="NAME",
        help="A sentence-transformers model or folder, or `none`.  [default: all-MiniLM-L6-v2]",
    ),
)


@click.command()
@click.option("-s", "--session", "reference", metavar="REC", help="The record.  [default: last]")
@click.option(
    "-f",
    "--fact",
    "facts",
    metavar="TEXT",
    multiple=True,
    required=True,
    help="What to look for. Repeatable.",
)
@click.option("--regex", is_flag=True, help="Each fact is a regular expression.")
@_matching_options
@click.option(
    "--threshold",
    type=float,
    default=0.75,
    metavar="X",
    help="The least score that is present.  [default: 0.75]",
)
@click.option("--full", is_flag=True, help="List every change and every agent, or with --all every record.")
@json_option
@fleet_options
@directory_option
def fact(
    reference: str | None,
    facts: tuple[str, ...],
    regex: bool,
    agent: str | None,
    method: str,
    embedding_model: str | None,
    threshold: float,
    full: bool,
    as_json: bool,
    every_record: bool,
    **options: Any,
) -> None:
    """Show at which steps a fact was in the context, and why it left.

    With --all, show at which step it usually drops out, across many records.
    """
    if every_record:
        from context_time_machine.analysis.fleet.api import fact_all

        analyse = partial(
            fact_all,
            facts,
            regex=regex,
            agent=agent,
            threshold=threshold,
            method=method,
            embedding_model=embedding_model,
        )
        report_on_all(analyse, reference, full=full, as_json=as_json, **options)
        return
    from context_time_machine.analysis.facts.tracker import FactTracker

    tracker = FactTracker(threshold, method=method, embedding_model=embedding_model)
    session = open_one("last" if reference is None else reference, **options)
    results = tracker.track_all(session, facts, regex=regex, agent=agent)
    if as_json:
        print_notes([*session.notes, *dict.fromkeys(note for result in results for note in result.notes)])
        documents = [result.to_dict() for result in results]
        print_json(documents if len(documents) > 1 else documents[0])
        return
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.cli.views.facts import facts_view
    from context_time_machine.cli.views.records import cautions

    terminal = Terminal()
    terminal.show(
        [*cautions(session), *facts_view(results, terminal.width, full=full, how_to_unfold="--full")]
    )


@click.command()
@click.option(
    "-a", "--session-a", "first", metavar="REC", required=True, help="Steps are numbered as in this one."
)
@click.option("-b", "--session-b", "second", metavar="REC", required=True, help="The run to compare it with.")
@click.option("--ignore", metavar="REGEX", multiple=True, help="More text that is noise. Repeatable.")
@_matching_options
@click.option(
    "--threshold",
    type=float,
    default=0.85,
    metavar="X",
    help="The least cosine that is the same.  [default: 0.85]",
)
@click.option("--full", is_flag=True, help="Show both contexts whole.")
@json_option
@directory_option
def diverge(
    first: str,
    second: str,
    ignore: tuple[str, ...],
    agent: str | None,
    method: str,
    embedding_model: str | None,
    threshold: float,
    full: bool,
    as_json: bool,
) -> None:
    """Show where two runs parted, and why."""
    from context_time_machine.analysis.divergence.finder import DivergenceFinder
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.cli.views.divergence import divergence_view

    finder = DivergenceFinder(threshold, method=method, embedding_model=embedding_model, ignore=ignore)
    a, b = (open_session(each, None, None, ()) for each in (first, second))
    result = finder.find(a, b, agent=agent)
    if as_json:
        print_notes([*a.notes, *b.notes, *result.notes])
        print_json(result.to_dict())
    else:
        terminal = Terminal()
        terminal.show(divergence_view(result, a, b, terminal.width, full=full, how_to_unfold="--full"))

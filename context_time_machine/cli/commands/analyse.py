"""Commands that follow a fact through a record, and compare two records."""

from functools import partial
from typing import Any

import click

from context_time_machine.cli.commands.common import (
    RECORD_HELP,
    argument,
    directory_option,
    given_once,
    json_option,
    print_json,
    print_notes,
    together,
    usage_error,
)
from context_time_machine.cli.commands.fleet import fleet_options, open_one, report_on_retention
from context_time_machine.cli.commands.limits import open_session

_matching_options = together(
    click.option("--agent", metavar="NAME", help="Look only at the steps of the agent with this name."),
    click.option(
        "--method",
        type=click.Choice(["hybrid", "cosine"]),
        default="hybrid",
        help="How texts are compared. `cosine` is a baseline that embeds whole messages.  [default: hybrid]",
    ),
    click.option(
        "--embedding-model",
        metavar="NAME",
        help="The sentence-transformers model, by name or folder, or `none` to use no model.  "
        "[default: all-MiniLM-L6-v2]",
    ),
)


@click.command()
@argument("record", "[REC]", f"{RECORD_HELP} Leave it out with --all.", required=False)
@argument("text", "[TEXT]", "The fact to look for, in quotes.", required=False)
@click.option("-s", "--session", metavar="REC", help="Another way to give REC.  [default: last]")
@click.option(
    "-f", "--fact", "facts", metavar="TEXT", multiple=True, help="Another way to give TEXT. Repeatable."
)
@click.option("--regex", is_flag=True, help="Treat each fact as a regular expression.")
@_matching_options
@click.option(
    "--threshold",
    type=float,
    default=0.75,
    metavar="X",
    help="The lowest score, from 0 to 1, at which a fact counts as present.  [default: 0.75]",
)
@click.option("--full", is_flag=True, help="List every change and every agent, or with --all every record.")
@json_option
@fleet_options
@directory_option
def fact(
    record: str | None,
    text: str | None,
    session: str | None,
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
    if every_record and text is None and not facts:
        record, text = None, record
    reference = given_once("REC", "--session", record, session)
    given_once("TEXT", "--fact", text, facts or None)
    if not (facts := facts if text is None else (text,)):
        raise usage_error('the fact is missing; give it after the record, as in `fact last "the deadline"`')
    if every_record:
        from context_time_machine.operations.fleet import fact_all

        analyse = partial(
            fact_all,
            facts,
            regex=regex,
            agent=agent,
            threshold=threshold,
            method=method,
            embedding_model=embedding_model,
        )
        report_on_retention(analyse, reference, full=full, as_json=as_json, **options)
        return
    from context_time_machine.analysis.facts.tracker import FactTracker

    tracker = FactTracker(threshold, method=method, embedding_model=embedding_model)
    opened = open_one("last" if reference is None else reference, **options)
    results = tracker.track_all(opened, facts, regex=regex, agent=agent)
    if as_json:
        print_notes([*opened.notes, *dict.fromkeys(note for result in results for note in result.notes)])
        documents = [result.to_dict() for result in results]
        print_json(documents if len(documents) > 1 else documents[0])
        return
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.cli.views.facts import facts_view
    from context_time_machine.reports.record import caution_lines

    terminal = Terminal()
    shown = facts_view(results, opened, terminal.width, full=full, how_to_unfold="--full")
    terminal.show([*caution_lines(opened), *shown])


@click.command()
@argument(
    "first", "[A]", "The first record, given as any REC is. Steps are numbered as in it.", required=False
)
@argument("second", "[B]", "The record to compare it with.", required=False)
@click.option("-a", "--session-a", metavar="REC", help="Another way to give A.")
@click.option("-b", "--session-b", metavar="REC", help="Another way to give B.")
@click.option("--ignore", metavar="REGEX", multiple=True, help="Ignore text that matches REGEX. Repeatable.")
@_matching_options
@click.option(
    "--threshold",
    type=float,
    default=0.85,
    metavar="X",
    help="The lowest similarity, from 0 to 1, at which two texts count as the same.  [default: 0.85]",
)
@click.option("--full", is_flag=True, help="Show both contexts in full.")
@json_option
@directory_option
def diverge(
    first: str | None,
    second: str | None,
    session_a: str | None,
    session_b: str | None,
    ignore: tuple[str, ...],
    agent: str | None,
    method: str,
    embedding_model: str | None,
    threshold: float,
    full: bool,
    as_json: bool,
) -> None:
    """Show where runs A and B parted, and why."""
    from context_time_machine.analysis.divergence.finder import DivergenceFinder
    from context_time_machine.cli.terminal import Terminal
    from context_time_machine.cli.views.divergence import divergence_view

    first = given_once("A", "--session-a", first, session_a)
    second = given_once("B", "--session-b", second, session_b)
    if first is None or second is None:
        raise usage_error("two records are needed, as in `diverge good bad`")
    finder = DivergenceFinder(threshold, method=method, embedding_model=embedding_model, ignore=ignore)
    a, b = (open_session(reference, None, None, ()) for reference in (first, second))
    result = finder.find(a, b, agent=agent)
    if as_json:
        print_notes([*a.notes, *b.notes, *result.notes])
        print_json(result.to_dict())
    else:
        terminal = Terminal()
        terminal.show(divergence_view(result, a, b, terminal.width, full=full, how_to_unfold="--full"))

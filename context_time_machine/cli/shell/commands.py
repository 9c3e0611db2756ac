"""The shell's commands. Each docstring is its line in `help`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from context_time_machine.analysis.changes.diff import diff, previous_turn
from context_time_machine.analysis.contexts.eviction import STRATEGIES
from context_time_machine.analysis.profile.analyzer import TokenAnalyzer
from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.search import search
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.cli.commands import manage, share
from context_time_machine.cli.flags.common import prices
from context_time_machine.cli.flags.diagnose import DIAGNOSE_FLAGS
from context_time_machine.cli.flags.experiments import BLAME_FLAGS, WHY_FLAGS
from context_time_machine.cli.shell.cursor import Cursor
from context_time_machine.cli.shell.registry import (
    CommandTable,
    ShellState,
    UsageError,
    numbers,
    parse_flags,
    quoted_texts,
    spellings,
    split_words,
    take_flags,
    take_word,
    unquote,
)
from context_time_machine.cli.views.step_tables import profile_view, timeline_view
from context_time_machine.cli.views.steps import event_view, message_view, step_view
from context_time_machine.cli.views.text import Shown, line
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural
from context_time_machine.reports.blocks import ASIDE, STRONG, Clipped, lines_in
from context_time_machine.reports.diff import diff_report
from context_time_machine.reports.events import event_line
from context_time_machine.reports.files import step_files
from context_time_machine.reports.profile import step_tokens_report
from context_time_machine.reports.record import banner, caution_lines, local_fields, run_fields, traceback_of
from context_time_machine.reports.search import search_report
from context_time_machine.reports.steps import message_at

REPLAY = CommandTable("(replay) ")

_LIST_REACH = 10
_MATCHING_FLAGS = ("agent", "method", "embedding-model", "threshold")


@REPLAY.command("next [N]", "n")
def _next(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Go forward one event, or N"""
    return _move(state, state.cursor.move, _distance(arguments), "event")


@REPLAY.command("prev [N]", "p")
def _prev(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Go back one event, or N"""
    return _move(state, state.cursor.move, -_distance(arguments), "event")


@REPLAY.command("goto N")
def _goto(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Go to event N"""
    state.cursor.goto(*numbers(arguments, least=1))
    return _here(state)


@REPLAY.command("step-next [N]", "sn")
def _step_next(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Go forward one step, or N"""
    return _move(state, state.cursor.move_steps, _distance(arguments), "step")


@REPLAY.command("step-prev [N]", "sp")
def _step_prev(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Go back one step, or N"""
    return _move(state, state.cursor.move_steps, -_distance(arguments), "step")


@REPLAY.command("step N")
def _step(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Go to step N"""
    state.cursor.goto_step(*numbers(arguments, least=1))
    return _here(state)


@REPLAY.command("list [all]", "l", words=("all",))
def _list(state: ShellState, arguments: str) -> Iterator[Shown]:
    """The events around this one, or all of them"""
    everything, rest = take_word(arguments, "all")
    numbers(rest, most=0)
    cursor = state.cursor
    first = max(0, min(cursor.event.number - _LIST_REACH, len(cursor.events) - 2 * _LIST_REACH))
    events = cursor.events if everything else cursor.events[first : first + 2 * _LIST_REACH]
    for event in events:
        marker = "> " if event.number == cursor.position else "  "
        yield Clipped([marker, *event_line(cursor.session, event)])
    if len(events) < len(cursor.events):
        yield [(f"{len(events)} of {len(cursor.events):,} events; `list all` shows the rest", ASIDE)]


@REPLAY.command("timeline", "t")
def _timeline(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Every step: its size, what left the context, the reply"""
    numbers(arguments, most=0)
    return timeline_view(state.cursor.session, state.width, state.cursor.step)


@REPLAY.command("context [N] [full]", "c", words=("full",))
def _context(state: ShellState, arguments: str) -> Iterable[Shown]:
    """What the model saw at this step, or at step N"""
    full, rest = take_word(arguments, "full", "all")
    turn = state.cursor.session.turn(*numbers(rest)) if rest else state.cursor.turn
    return [
        *step_view(state.cursor.session, turn, state.width, full=full),
        *step_files(state.cursor.session, turn.turn_number),
    ]


@REPLAY.command("show [I]")
def _show(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Message I of this step in full, or else this event"""
    if arguments:
        (position,) = numbers(arguments)
        return message_view(message_at(state.cursor.turn, position), position)
    return event_view(state.cursor.session, state.cursor.event, state.width)


@REPLAY.command("profile [full]", words=("full", "--price"))
def _profile(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Where the tokens and the money went, and what left"""
    return _token_profile(state, arguments, "profile", most_steps=0)


@REPLAY.command("tokens [N] [full]", words=("full", "--price"))
def _tokens(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Step N's tokens and cost, or else the profile"""
    return _token_profile(state, arguments, "tokens", most_steps=1)


@REPLAY.command("limit N [STRATEGY]", words=(*STRATEGIES, "off"))
def _limit(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Simulate eviction down to N tokens; `limit off` stops"""
    first, _, strategy = arguments.partition(" ")
    session = state.cursor.session
    limit = None if first == "off" else numbers(first, least=1)[0]
    chosen = None if limit is None else strategy.strip() or session.limits.strategy
    state.cursor.session = session.under(Limits.checked(limit, chosen, session.limits.window))
    said = (
        "Contexts are shown as they were."
        if limit is None
        else f"Simulating a limit of {plural(limit, 'token')}."
    )
    return [[(said, ASIDE)]]


@REPLAY.command("diff [A] [B] [full]", "d", words=("full",))
def _diff(state: ShellState, arguments: str) -> Iterable[Shown]:
    """From step A (the previous) to step B (this one)"""
    full, rest = take_word(arguments, "full", "all")
    steps = numbers(rest, most=2)
    session = state.cursor.session
    if len(steps) < 2:
        steps.append(state.cursor.turn.turn_number)
    if len(steps) < 2:
        previous = previous_turn(session, state.cursor.turn)
        if previous is None:
            raise BadInput(f"step {steps[0]} is its agent's first; go to a later one, or use `diff A B`")
        steps.insert(0, previous.turn_number)
    unfold = f"`diff {steps[0]} {steps[1]} full`"
    return diff_report(diff(session, *steps), full=full, how_to_unfold=unfold)


@REPLAY.command("files [N] [diff]", words=("diff", "all"))
def _files(state: ShellState, arguments: str) -> Iterable[Shown]:
    """The files that each step changed, or step N"""
    from context_time_machine.cli.shell.file_commands import list_files

    return list_files(state, arguments)


@REPLAY.command("checkout [N] DIR", words=("--step",))
def _checkout(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Write the files as they ended, or as step N began"""
    from context_time_machine.cli.shell.file_commands import check_out

    return check_out(state, arguments)


@REPLAY.command("search TEXT")
def _search(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Where a text appears, and at which steps"""
    query = unquote(arguments)
    if not query.strip():
        raise UsageError("the text is missing")
    return map(Clipped, search_report(query, search(state.cursor.session, query)))


@REPLAY.command("fact TEXT", "f", words=("--regex", "--agent", "--method", "--full"))
def _fact(state: ShellState, arguments: str) -> Iterable[Shown]:
    """When a fact was in the context, and why it left"""
    from context_time_machine.analysis.facts.tracker import FactTracker
    from context_time_machine.cli.views.facts import facts_view

    flags, rest = take_flags(arguments, ("regex", "full", "all"), _MATCHING_FLAGS)
    if "all" in flags:
        raise BadInput("the shell has one record open; run `timemachine fact --all` for many")
    if not (facts := quoted_texts(rest)):
        raise UsageError("the fact is missing")
    tracker = FactTracker(**_matching(state, flags, "similarity_threshold"))
    results = tracker.track_all(
        state.cursor.session, facts, regex="regex" in flags, agent=_last(flags, "agent")
    )
    return facts_view(
        results, state.cursor.session, state.width, full="full" in flags, how_to_unfold="--full"
    )


@REPLAY.command("diverge REC", words=("--ignore", "--agent", "--method", "--full"))
def _diverge(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Where this run and another parted, and why"""
    from context_time_machine.analysis.divergence.finder import DivergenceFinder
    from context_time_machine.cli.views.divergence import divergence_view

    flags, rest = take_flags(arguments, ("full",), (*_MATCHING_FLAGS, "ignore"))
    if not rest:
        raise UsageError("the record is missing")
    finder = DivergenceFinder(
        **_matching(state, flags, "divergence_threshold"), ignore=flags.get("ignore", ())
    )
    a, b = state.cursor.session, load(unquote(rest), dir=state.directory)
    result = finder.find(a, b, agent=_last(flags, "agent"))
    return divergence_view(result, a, b, state.width, full="full" in flags, how_to_unfold="--full")


@REPLAY.command("diagnose [FLAGS]", words=("--full", *spellings(DIAGNOSE_FLAGS)))
def _diagnose(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Find where the run went wrong; --against REC helps"""
    from context_time_machine.cli.shell.experiment_commands import diagnose_run

    return diagnose_run(state, arguments)


@REPLAY.command("why TEXT [FLAGS]", words=("--step", *spellings(WHY_FLAGS)))
def _why(state: ShellState, arguments: str) -> Iterable[Shown]:
    """What became of a fact by this step; --expect tests it"""
    from context_time_machine.cli.shell.experiment_commands import run_why

    return run_why(state, arguments)


@REPLAY.command("blame FLAGS", words=("--step", *spellings(BLAME_FLAGS)))
def _blame(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Search for the cause at this step, given --expect"""
    from context_time_machine.cli.shell.experiment_commands import search_for_blame

    return search_for_blame(state, arguments)


@REPLAY.command("fork [N]")
def _fork(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Edit this step's context, or step N's, and go on live"""
    from context_time_machine.cli.shell.fork_commands import begin_fork

    return begin_fork(state, *numbers(arguments) or [state.cursor.turn.turn_number])


@REPLAY.command("export [FILE]", words=("--format", "--fact", "--step", "--redact", "--files"))
def _export(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Write this record as one file to share"""
    from context_time_machine.reports.export.report import describe_written, export

    path_argument = click.Argument(["path"], required=False)
    given = parse_flags(split_words(arguments), [path_argument, *_flags_of(share.export)])
    outputs = [output for name in ("path", "output") if (output := given.pop(name)) is not None]
    if len(outputs) > 1 or "-" in outputs:
        raise UsageError("give one file to write to")
    path = export(state.cursor.session, next(iter(outputs), None), **given)
    return [[describe_written(path, files=given["files"])]]


@REPLAY.command("sessions [FLAGS]", words=("--all", "--name", "--since", "--until", "--outcome"))
def _sessions(state: ShellState, arguments: str) -> Iterable[Shown]:
    """List the records, for `open` and `diverge`"""
    given = parse_flags(split_words(arguments), _flags_of(manage.sessions))
    return manage.listing(state.directory, state.width, **given)


@REPLAY.command("open REC")
def _open(state: ShellState, arguments: str) -> Iterable[Shown]:
    """Switch to another record, or to a file"""
    if not arguments:
        raise UsageError("the record is missing")
    state.cursor = Cursor(load(unquote(arguments), dir=state.directory))
    return banner(state.cursor.session)


@REPLAY.command("info")
def _info(state: ShellState, arguments: str) -> Iterable[Shown]:
    """The record's command, status, models and totals"""
    numbers(arguments, most=0)
    session = state.cursor.session
    for name, value in (run_fields(session) | local_fields(session)).items():
        row = line((f"{name:<9}", STRONG), value)
        row.no_wrap = name in ("command", "cwd", "path")
        yield row
    yield from caution_lines(session)
    if traceback := traceback_of(session):
        yield from lines_in(traceback, ASIDE)


REPLAY.add_help_and_quit()


def _token_profile(state: ShellState, arguments: str, name: str, *, most_steps: int) -> Iterable[Shown]:
    flags, rest = take_flags(arguments, ("full",), ("price",))
    full, rest = take_word(rest, "full", "all")
    session = state.cursor.session
    steps = [session.turn(step).turn_number for step in numbers(rest, most=most_steps)]
    if by_model := prices(tuple(flags.get("price", ()))):
        profile = TokenAnalyzer(price=by_model).analyze_session(session)
    else:
        if state.profile is None or state.profile[0] is not session:
            state.profile = (session, TokenAnalyzer().analyze_session(session))
        profile = state.profile[1]
    if steps:
        return step_tokens_report(profile, steps[0])
    return profile_view(profile, state.width, full=full or "full" in flags, how_to_unfold=f"`{name} full`")


def _flags_of(command: click.Command) -> list[click.Parameter]:
    """Without those that make no sense once a record is open."""
    return [flag for flag in command.params if flag.name not in ("reference", "dir", "as_json")]


def _matching(state: ShellState, flags: dict[str, list[str]], threshold_name: str) -> dict[str, Any]:
    """The arguments that `fact` and `diverge` share."""
    options: dict[str, Any] = {
        "method": _last(flags, "method") or "hybrid",
        "embedding_model": state.embedder(_last(flags, "embedding-model")),
    }
    if threshold := _last(flags, "threshold"):
        try:
            options[threshold_name] = float(threshold)
        except ValueError:
            raise UsageError(f"--threshold takes a number, not {threshold!r}") from None
    return options


def _last(flags: dict[str, list[str]], name: str) -> str | None:
    return flags[name][-1] if name in flags else None


def _distance(arguments: str) -> int:
    distance = next(iter(numbers(arguments)), 1)
    if distance < 1:
        raise UsageError("N must be 1 or more")
    return distance


def _move(state: ShellState, move: Callable[[int], bool], distance: int, unit: str) -> list[Shown]:
    if move(distance):
        return _here(state)
    return [[(f"There is no {'later' if distance > 0 else 'earlier'} {unit}.", ASIDE)]]


def _here(state: ShellState) -> list[Shown]:
    return [Clipped(event_line(state.cursor.session, state.cursor.event))]

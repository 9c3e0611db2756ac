"""Commands that make records."""

import os

import click

from context_time_machine.cli.common import directory, directory_option, replay_command


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", metavar="NAME", help="A name to find the record by.  [default: the program's]")
@click.option("--intent", metavar="TEXT", help="What the run is for.")
@click.option("--redact", metavar="REGEX", multiple=True, help="Also mask text that matches. Repeatable.")
@click.option("--no-system-calls", is_flag=True, help="Leave out files, subprocesses and other requests.")
@directory_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- CMD...")
def record(
    name: str | None,
    intent: str | None,
    redact: tuple[str, ...],
    no_system_calls: bool,
    command: tuple[str, ...],
) -> int:
    """Record an unmodified Python program.

    CMD may be `python agent.py`, `python -m agent`, a console script or `pytest`. Its exit status is
    passed on.
    """
    from context_time_machine.recorder.launch import record_command
    from context_time_machine.recorder.notices import notify
    from context_time_machine.records.layout import store_root
    from context_time_machine.records.store import summarise
    from context_time_machine.replay.wording import plural

    root = store_root(directory())
    launched = record_command(
        list(command),
        root=root,
        name=name,
        intent=intent,
        redact=list(redact),
        system_calls=not no_system_calls,
    )
    records = [summarise(folder) for folder in launched.records]
    for each in records:
        notify(f"recorded {each.id} ({plural(each.steps, 'step')}, {each.status})")
    for problem in launched.problems:
        notify(problem)
    if with_steps := [each.id for each in records if each.steps]:
        notify(f"open it with: {replay_command(with_steps[0])}")
    else:
        notify(f"no model call was captured: {launched.why_empty}")
    return launched.exit_code


@click.command()
@directory_option
def demo() -> None:
    """Record an example agent twice, and open the run that went wrong.

    It needs no key and no network: the model is a scripted stand-in on this machine.
    """
    from context_time_machine.analysis.loader import load
    from context_time_machine.demo.story import record_both_runs, tell
    from context_time_machine.replay.shell.loop import run_shell
    from context_time_machine.replay.terminal import Terminal

    # The demo promises no download, not even tiktoken's vocabulary.
    os.environ["TIMEMACHINE_OFFLINE"] = "1"
    good, bad = record_both_runs(directory())
    Terminal().show(tell(good, bad))
    run_shell(load(bad.run.path), directory())

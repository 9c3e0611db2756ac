"""`timemachine record`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from context_time_machine.cli.commands.common import (
    argument,
    command_on,
    directory,
    directory_option,
    redact_option,
)
from context_time_machine.common import command_lines
from context_time_machine.recorder.notices import notify

if TYPE_CHECKING:
    from context_time_machine.recorder.attach.client import AttachOptions

# A server makes a record for each request.
_MOST_NAMED = 10


class _CommandOrProcess(click.Command):
    """What follows a command is the command's own, but options may follow a process id."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = self.make_parser(ctx).parse_args(list(args))[0].get("command")
        if isinstance(words, tuple) and words and re.fullmatch("[0-9]{1,18}", words[0]):
            ctx.allow_interspersed_args = args[: -len(words)][-1:] != ["--"]
        return super().parse_args(ctx, args)


@click.command(cls=_CommandOrProcess, context_settings={"allow_interspersed_args": False})
@click.option("--name", metavar="NAME", help="A name to find the record by.  [default: the program's]")
@click.option("--intent", metavar="TEXT", help="A note of what the run is for, kept in the record.")
@redact_option
@click.option(
    "--no-system-calls", is_flag=True, help="Do not record file access, subprocesses or other HTTP requests."
)
@click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    metavar="DIR",
    help="The folder to take snapshots of.  [default: the current one]",
)
@click.option("--no-workspace", is_flag=True, help="Take no snapshots of the workspace.")
@click.option("--standby", is_flag=True, help="Run CMD unrecorded, ready for `record PID`.")
@click.option("--stop", is_flag=True, help="End the recording of PID, which goes on running.")
@directory_option
@argument(
    "command",
    "-- CMD... | PID",
    "The command to run, or the id of a running process.",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
)
def record(
    name: str | None,
    intent: str | None,
    redact: tuple[str, ...],
    no_system_calls: bool,
    workspace: str | None,
    no_workspace: bool,
    standby: bool,
    stop: bool,
    command: tuple[str, ...],
) -> int:
    """Record an unmodified Python program, or a running process.

    CMD may be `python agent.py`, `python -m agent`, a console script or `pytest`. Its exit status is
    passed on.

    PID is a process of yours that runs Python 3.14 or later, or called `tm.standby()`, or was started
    with --standby.
    """
    from context_time_machine.recorder.attach.client import AttachOptions
    from context_time_machine.records.format.layout import store_root
    from context_time_machine.records.masking.redaction import compile_patterns

    compile_patterns(redact)
    root = str(store_root(directory())) if directory() else None
    if workspace and no_workspace:
        raise click.UsageError("give --workspace or --no-workspace, not both")
    attach_options = AttachOptions(
        name, intent, redact, not no_system_calls, root, workspace or not no_workspace
    )
    if not click.get_current_context().allow_interspersed_args:
        if stop:
            raise click.UsageError("--stop takes a process id, as in `timemachine record 4121 --stop`")
        if standby:
            from context_time_machine.recorder.attach.client import exec_on_standby

            exec_on_standby(list(command), attach_options)
        return _record_command(list(command), attach_options)
    if standby or len(command) > 1:
        raise click.UsageError(f"{command[0]} is taken for a process id; put `--` before a command")
    if not stop:
        _attach(int(command[0]), attach_options)
    elif attach_options == AttachOptions(root=root):
        _detach(int(command[0]))
    else:
        raise click.UsageError("the options that say what to record go with the start, not --stop")
    return 0


def _record_command(command: list[str], attach_options: "AttachOptions") -> int:
    from context_time_machine.recorder.processes.launch import record_command
    from context_time_machine.recorder.workspace.snapshots import VARIABLE
    from context_time_machine.records.format.layout import store_root

    if attach_options.workspace is not True:
        os.environ[VARIABLE] = attach_options.workspace or "0"
    launched = record_command(
        command,
        root=store_root(attach_options.root),
        name=attach_options.name,
        intent=attach_options.intent,
        redact=list(attach_options.redact),
        system_calls=attach_options.system_calls,
    )
    _report(launched.records, launched.problems, launched.why_empty)
    return launched.exit_code


def _attach(pid: int, attach_options: "AttachOptions") -> None:
    from context_time_machine.recorder.attach.client import attach

    attached = attach(pid, attach_options)
    stop = f"timemachine record {pid} --stop"
    if attached is None:
        notify(
            f"process {pid} is waiting outside Python (in a sleep or a read), so recording will start when "
            f"its main thread next runs; cancel or end it with: {stop}"
        )
        return
    for each in attached.blocks:
        notify(f"calls inside the `tm.record` block that is under way stay in its own record, {each}")
    notify(f"recording process {pid}; end it with: {stop}")
    click.echo(attached.record.name)


def _detach(pid: int) -> None:
    from context_time_machine.common.wording import plural
    from context_time_machine.recorder.attach.client import detach

    def on_wait(calls: int) -> None:
        notify(f"waiting for {plural(calls, 'call')} in flight; Ctrl-C ends the record without waiting")

    detached = detach(pid, on_wait)
    if detached is None:
        notify(f"cancelled the request to record process {pid}; nothing was recorded")
    else:
        _report([detached.record] if detached.record.is_dir() else [], [], detached.why_empty)


def _report(folders: list[Path], problems: list[str], why_empty: str) -> None:
    from context_time_machine.common.wording import plural
    from context_time_machine.records.format.store_commands import command_for
    from context_time_machine.records.store.catalog import summarise

    records = [summarise(folder) for folder in folders]
    for each in records[:_MOST_NAMED]:
        notify(f"recorded {each.id} ({plural(each.steps, 'step')}, {each.status})")
    if more := records[_MOST_NAMED:]:
        listing = command_for(more[0].path.parent.parent, "sessions")
        notify(f"recorded {len(more):,} more; `{listing}` lists them")
    for problem in problems:
        notify(problem)
    if with_steps := [record.path for record in records if record.steps]:
        notify(f"open it with: {_opening_command(with_steps[0])}")
    else:
        notify(f"no model call was captured: {why_empty}")


def _opening_command(folder: Path) -> str:
    """A recording may be stopped from another folder than the one it was started from."""
    from context_time_machine.records.format.layout import records_folder, store_root

    if folder.parent == records_folder(store_root(directory())):
        return command_on("replay", folder.name)
    return command_lines.join(["timemachine", "replay", folder.name, "--dir", str(folder.parent.parent)])

"""The `timemachine` command. Commands import what they need when they run, so `--help` is quick."""

import gc
import io
import os
import sys

import click

from context_time_machine._version import __version__
from context_time_machine.cli.commands import (
    analyse,
    diagnose,
    experiment,
    files,
    fork,
    inspect,
    load,
    manage,
    record,
    rerun,
    share,
)
from context_time_machine.cli.commands.common import BAD_INPUT, INTERRUPTED, MISMATCH, directory_option
from context_time_machine.cli.shell import opening
from context_time_machine.common.errors import TOO_DEEP, RerunMismatch, TimeMachineError

_BROKEN_PIPE = 141


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrderOfUse,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="REC is a record's id, its name (the newest with that name), the start of one id or name, `last`, "
    "its path, or a file that `load` can read.",
)
@directory_option
@click.version_option(__version__, prog_name="timemachine")
@click.pass_context
def timemachine(context: click.Context) -> None:
    """Record an LLM agent, travel to any step, and see exactly what the model saw.

    When a run has failed, start with `timemachine diagnose REC`.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


for _command in (
    opening.demo,
    record.record,
    load.load,
    diagnose.diagnose,
    opening.replay,
    inspect.show,
    inspect.diff,
    files.files,
    files.checkout,
    inspect.profile,
    analyse.fact,
    analyse.diverge,
    experiment.why,
    experiment.blame,
    rerun.rerun,
    fork.fork,
    share.serve,
    share.export,
    manage.sessions,
    manage.outcome,
    manage.delete,
    manage.clear,
):
    timemachine.add_command(_command)


def main() -> None:
    # Reading a long record makes many objects and little garbage, so frequent collections only cost time.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = timemachine.main(prog_name="timemachine", standalone_mode=False)
        sys.stdout.flush()
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "timemachine"
        status = _fail(f"{error.format_message().rstrip('.')}; see `{command} --help`")
    except RerunMismatch as error:
        from context_time_machine.common.wording import safe

        click.echo(safe(str(error)), err=True)
        status = MISMATCH
    except TimeMachineError as error:
        status = _fail(error.worded("flag"))
    except RecursionError:
        status = _fail(TOO_DEEP)
    except BrokenPipeError:
        # Python flushes stdout once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = _BROKEN_PIPE
    except OSError as error:
        status = _fail(f"{error.filename or 'cannot go on'}: {error.strerror or error}")
    except (click.Abort, KeyboardInterrupt):
        status = INTERRUPTED
    # Otherwise Python walks every object of the record once more as it exits.
    gc.freeze()
    sys.exit(status)


def _fail(message: str) -> int:
    from context_time_machine.common.wording import safe

    click.echo(f"error: {safe(' '.join(message.splitlines()))}", err=True)
    return BAD_INPUT

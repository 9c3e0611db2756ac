"""`timemachine fork`."""

from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.common import INTERRUPTED, MISMATCH, directory, print_json, record_argument
from context_time_machine.cli.rerun import restart_options
from context_time_machine.errors import BadInput

if TYPE_CHECKING:
    from context_time_machine.replay.forking.edits import Edit
    from context_time_machine.replay.forking.report import ForkReport


@click.command()
@record_argument
@click.option("--step", type=int, required=True, metavar="N", help="The first step to go live.")
@click.option("--system", metavar="TEXT", help="Replace the system prompt.")
@click.option("--model", metavar="NAME", help="Use another model.")
@click.option(
    "--set", "settings", metavar="PATH=JSON", multiple=True, help="Set a parameter; null removes it."
)
@click.option("--edit", type=(int, str), metavar="I TEXT", multiple=True, help="Replace message I's text.")
@click.option("--drop", type=int, metavar="I", multiple=True, help="Remove message I.")
@click.option(
    "--insert", type=(int, str, str), metavar="I ROLE TEXT", multiple=True, help="Add a message at I."
)
@click.option("--restore", metavar="STEP:I", multiple=True, help="Bring back message I of an earlier step.")
@click.option(
    "--tool-result", type=(str, str), metavar="CALL_ID TEXT", multiple=True, help="Replace a tool's result."
)
@click.option("--max-steps", type=int, metavar="N", help="Stop after N live steps.  [default: 50]")
@click.option("--direct", is_flag=True, help="Go on from the step's request, with no agent code.")
@click.option("--tools", metavar="MODULE", help="With --direct: the functions that answer new tool calls.")
@click.option(
    "--provider", metavar="NAME", help="With --direct: switch to openai, chat, responses or anthropic."
)
@click.option("--base-url", metavar="URL", help="Send live calls to another server.")
@click.option("--api-key-env", metavar="NAME", help="The environment variable that holds the key.")
@click.option(
    "--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="Add a header to live calls."
)
@click.option("--name", metavar="NAME", help="A name for the fork.  [default: the parent's, then @N]")
@click.option("--intent", metavar="TEXT", help="What the fork is for.")
@click.option("--redact", metavar="REGEX", multiple=True, help="Also mask text that matches.")
@restart_options
def fork(reference: str, step: int, as_json: bool, **given: Any) -> int:
    """Serve a record up to step N, then go live with edits.

    I is the position that `show --step N` prints. Edits can be repeated, and hold for every later
    request of that agent. CMD replaces the recorded command.
    """
    from context_time_machine.analysis.session import load
    from context_time_machine.replay.fork import Fork, ForkOptions
    from context_time_machine.replay.forking.destination import Destination
    from context_time_machine.replay.forking.direct import Direct
    from context_time_machine.replay.forking.draft import Draft
    from context_time_machine.replay.questions import confirmer, tool_asker
    from context_time_machine.replay.restart import Restart, has_command

    edits = _edits(given)
    draft = Draft(load(reference, dir=directory()), step)
    draft.add(*edits)
    chosen = {
        name: given[name] for name in ("name", "intent", "max_steps", "ignore", "allow_masks", "redact")
    }
    destination = Destination(given["base_url"], given["api_key_env"], dict(map(_header, given["headers"])))
    prepared = Fork(
        draft,
        ForkOptions(
            **{name: value for name, value in chosen.items() if value is not None},
            destination=destination,
            directory=directory(),
        ),
    )
    asks_for_direct = given["direct"] or given["tools"] or given["provider"]
    if asks_for_direct and (given["command"] or given["setup"]):
        raise BadInput(
            "a direct fork runs no command; leave out CMD and --setup, or --direct, --tools and --provider"
        )
    confirm = confirmer(given["trust"])
    try:
        if asks_for_direct or not (given["command"] or has_command(draft.session.index.record.metadata)):
            prepared.go_direct(
                Direct(provider=given["provider"], tools=given["tools"], ask=tool_asker(), confirm=confirm)
            )
        else:
            prepared.restart(
                Restart(
                    command=given["command"], setup=given["setup"], confirm=confirm, stdout_to_stderr=as_json
                )
            )
    finally:
        if prepared.report is not None:
            _show(prepared.report, as_json)
    assert prepared.report is not None
    if (prepared.report.error or "").startswith("KeyboardInterrupt"):
        return INTERRUPTED
    return MISMATCH if prepared.report.error else 0


def _edits(given: dict[str, Any]) -> "list[Edit]":
    from context_time_machine.replay.forking.edits import collect, parse_setting

    settings = [each.partition("=") for each in given["settings"]]
    if any(not equals for _, equals, _ in settings):
        raise BadInput("--set takes PATH=JSON, as in --set temperature=0")
    edits = collect(
        **{
            name: given[name]
            for name in ("system", "model", "edit", "drop", "insert", "restore", "tool_result")
        }
    )
    return [*edits, *(parse_setting(path, text) for path, _, text in settings)]


def _header(text: str) -> tuple[str, str]:
    import re

    if not (match := re.fullmatch(r"([^:=]+)[:=](.*)", text, re.DOTALL)):
        raise BadInput("--header takes 'NAME: VALUE'")
    return match[1].strip(), match[2].strip()


def _show(report: "ForkReport", as_json: bool) -> None:
    from context_time_machine.replay.terminal import Terminal
    from context_time_machine.replay.views.fork import fork_view

    if as_json:
        print_json(report.to_dict())
    else:
        terminal = Terminal()
        terminal.show(fork_view(report, terminal.width))

"""The flags that say how to run a fork, which `timemachine fork` and the shell's `continue` share."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import click

from context_time_machine.errors import BadInput

if TYPE_CHECKING:
    from context_time_machine.records.layout import Directory
    from context_time_machine.replay.fork import Fork
    from context_time_machine.replay.forking.draft import Draft


def _flag(name: str, help: str, metavar: str | None = None, **more: Any) -> click.Option:
    return click.Option([f"--{name}"], help=help, metavar=metavar, is_flag=metavar is None, **more)


# `rerun` takes these too.
RESTART_FLAGS: list[click.Parameter] = [
    _flag(
        "ignore",
        "Let a regular expression's matches differ, or the value at a JSON path such as $.metadata.id.",
        "RULE",
        multiple=True,
    ),
    _flag("setup", "A shell command to run first, to put the agent's files back.", "CMD"),
    _flag("allow-masks", "Pass on a mask whose real value is not known."),
    _flag("trust", "Use the command or URL of a record that somebody else made."),
    click.Argument(["command"], nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]"),
]
FORK_FLAGS: list[click.Parameter] = [
    _flag("max-steps", "Stop after N live steps.  [default: 50]", "N", type=int),
    _flag("direct", "Go on from the step's request, with no agent code."),
    _flag("tools", "Directly, with these functions to answer new tool calls.", "MODULE"),
    _flag("provider", "Directly, through openai, chat, responses or anthropic.", "NAME"),
    _flag("base-url", "Send live calls to another server.", "URL"),
    _flag("api-key-env", "The environment variable that holds the key.", "NAME"),
    _flag("header", "Add a header to live calls.", "'NAME: VALUE'", multiple=True),
    _flag("name", "A name for the fork.  [default: the parent's, then @N]", "NAME"),
    _flag("intent", "What the fork is for.", "TEXT"),
    _flag("redact", "Also mask text that matches.", "REGEX", multiple=True),
    *RESTART_FLAGS,
]


def prepare(draft: Draft, given: dict[str, Any], directory: Directory) -> Fork:
    from context_time_machine.replay.fork import Fork, ForkOptions
    from context_time_machine.replay.forking.destination import Destination

    names = ("name", "intent", "max_steps", "ignore", "allow_masks", "redact")
    chosen = {name: given[name] for name in names if given[name] is not None}
    destination = Destination(given["base_url"], given["api_key_env"], dict(map(_header, given["header"])))
    return Fork(draft, ForkOptions(**chosen, destination=destination, directory=directory))


def start(fork: Fork, given: dict[str, Any], **streams: bool) -> None:
    """`streams` are those of `Restart`."""
    from context_time_machine.replay.forking.direct import Direct
    from context_time_machine.replay.questions import confirmer, tool_asker
    from context_time_machine.replay.restart import Restart

    asks_for_direct = given["direct"] or given["tools"] or given["provider"]
    is_direct = asks_for_direct or not (given["command"] or fork.has_command)
    if is_direct and (given["command"] or given["setup"]):
        raise BadInput(
            "a direct fork runs no command; leave out CMD and --setup, or give CMD without --direct"
        )
    confirm = confirmer(given["trust"])
    if is_direct:
        fork.go_direct(
            Direct(provider=given["provider"], tools=given["tools"], ask=tool_asker(), confirm=confirm)
        )
    else:
        fork.restart(Restart(command=given["command"], setup=given["setup"], confirm=confirm, **streams))


def _header(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([^:=]+)[:=](.*)", text, re.DOTALL)):
        raise BadInput("--header takes 'NAME: VALUE'")
    return match[1].strip(), match[2].strip()

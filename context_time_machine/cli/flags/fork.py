"""The flags that say how to run a fork, which `timemachine fork` and the shell's `continue` share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.flags import common, experiments
from context_time_machine.cli.flags.common import flag

if TYPE_CHECKING:
    from context_time_machine.operations.fork import ForkPlan
    from context_time_machine.replay.experiments.compare.run import Comparison

_COMMAND = click.Argument(["command"], nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]")
# Before 8.5, click takes no help for an argument.
vars(_COMMAND)["help"] = "The command to run in place of the recorded one."
# `rerun` takes these too.
RESTART_FLAGS: list[click.Parameter] = [
    flag(
        "ignore",
        "Let a regular expression's matches differ, or the value at a JSON path such as $.metadata.id.",
        "RULE",
        multiple=True,
    ),
    flag("setup", "A shell command to run first, in the private copy.", "CMD"),
    flag("current", "Use this file or folder as it is today, and not rewound.", "PATH", multiple=True),
    flag("in-place", "Use the real folder as it is now, and not a private copy."),
    flag("allow-effects", "Let effects outside the workspace happen again."),
    *common.PERMISSIONS,
    _COMMAND,
]
FORK_FLAGS: list[click.Parameter] = [
    flag("max-steps", "Stop after N live steps.  [default: 50]", "N", type=int),
    flag("direct", "Go on from the step's request, with no agent code."),
    flag("tools", "Directly, with these functions to answer new tool calls.", "MODULE"),
    flag("provider", "Directly, through this vendor or API family, such as anthropic.", "NAME"),
    *common.DESTINATION,
    flag("name", "A name for the fork.  [default: the parent's, then @N]", "NAME"),
    flag("intent", "What the fork is for.", "TEXT"),
    flag("redact", "Also mask text that matches.", "REGEX", multiple=True),
    flag("samples", "Fork K times, and show a table.", "K", type=int),
    flag("variants", "Compare the variants in this TOML file.", "FILE"),
    *experiments.CHECKS,
    *experiments.SPENDING,
    *RESTART_FLAGS,
]


def is_comparison(flags: dict[str, Any]) -> bool:
    names = [check.name for check in experiments.CHECKS]
    names += ["samples", "variants", "max_calls", "max_cost", "systems", "models"]
    return any(flags.get(name or "") not in (None, ()) for name in names)


def plan_fork(**flags: Any) -> ForkPlan:
    from context_time_machine.cli.callbacks import trust_asker
    from context_time_machine.operations.fork import ForkRequest, plan

    # One fork does not ask first, and has nothing to price or to share out.
    unused = {option.name for option in experiments.SPENDING}
    keywords = common.keywords_from({name: value for name, value in flags.items() if name not in unused})
    return plan(ForkRequest.from_keywords(**keywords), trust_asker())


def run_comparison(*, yes: bool, reads_pipe: bool, **flags: Any) -> Comparison:
    from context_time_machine.cli.callbacks import for_samples, trust_asker
    from context_time_machine.operations.compare import CompareRequest, plan, run

    with for_samples(yes=yes, reads_pipe=reads_pipe) as callbacks:
        return run(
            plan(CompareRequest.from_keywords(**common.keywords_from(flags)), trust_asker()), callbacks
        )

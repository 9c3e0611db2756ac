"""The flags that say how to run a fork, which `timemachine fork` and the shell's `continue` share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.flags import common, experiments
from context_time_machine.cli.flags.common import flag

if TYPE_CHECKING:
    from context_time_machine.records.format.layout import Directory
    from context_time_machine.replay.experiments.compare.run import Comparison
    from context_time_machine.replay.fork.draft import Draft
    from context_time_machine.replay.fork.run import Fork, ForkOptions, How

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
    click.Argument(["command"], nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]"),
]
FORK_FLAGS: list[click.Parameter] = [
    flag("max-steps", "Stop after N live steps.  [default: 50]", "N", type=int),
    flag("direct", "Go on from the step's request, with no agent code."),
    flag("tools", "Directly, with these functions to answer new tool calls.", "MODULE"),
    flag("provider", "Directly, through openai, chat, responses or anthropic.", "NAME"),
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


def is_comparison(given: dict[str, Any]) -> bool:
    has_check = any(given[check.name or ""] for check in experiments.CHECKS)
    return has_check or any(
        given[name] is not None for name in ("samples", "variants", "max_calls", "max_cost")
    )


def prepare(draft: Draft, given: dict[str, Any], directory: Directory) -> Fork:
    from context_time_machine.replay.fork.run import Fork

    return Fork(draft, _options(given, directory))


def start(fork: Fork, draft: Draft, given: dict[str, Any], **streams: Any) -> None:
    """`streams` are those of `Restart`."""
    from context_time_machine.cli.questions import tool_asker
    from context_time_machine.replay.fork.direct import Direct

    how = _how(draft, given)
    fork.start(replace(how, ask=tool_asker()) if isinstance(how, Direct) else replace(how, **streams))


def compare(
    draft: Draft,
    given: dict[str, Any],
    directory: Directory,
    systems: Sequence[str] = (),
    models: Sequence[str] = (),
    *,
    reads_pipe: bool,
) -> Comparison:
    from context_time_machine.replay.experiments.compare.run import ForkComparison
    from context_time_machine.replay.experiments.compare.variants import variants_from

    check, budget = experiments.check_from(given), experiments.budget_from(given, reads_pipe=reads_pipe)
    variants = variants_from(given["variants"], systems, models)
    return ForkComparison(
        draft, variants, _options(given, directory), _how(draft, given), check, budget
    ).run()


def _options(given: dict[str, Any], directory: Directory) -> ForkOptions:
    from context_time_machine.replay.fork.run import ForkOptions

    names = ("name", "intent", "max_steps", "ignore", "allow_masks", "allow_effects", "in_place", "redact")
    chosen = {name: given[name] for name in names if given[name] is not None}
    return ForkOptions(**chosen, destination=common.destination(given), directory=directory)


def _how(draft: Draft, given: dict[str, Any]) -> How:
    from context_time_machine.cli.questions import confirmer
    from context_time_machine.replay.fork.run import way_to_run

    chosen = {name: given[name] for name in ("command", "setup", "current", "direct", "tools", "provider")}
    return way_to_run(draft.session, **chosen, confirm=confirmer(given["trust"]))

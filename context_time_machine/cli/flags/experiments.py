"""The flags of checks and spending, and those of `why` and `blame`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.flags import common
from context_time_machine.cli.flags.common import flag

if TYPE_CHECKING:
    from context_time_machine.analysis.session.session import Session
    from context_time_machine.records.format.layout import Directory
    from context_time_machine.replay.experiments.blame.run import BlameReport
    from context_time_machine.replay.experiments.sampling.checks import Check
    from context_time_machine.replay.experiments.sampling.setup import SamplingSetup
    from context_time_machine.replay.experiments.sampling.spending import Budget

CHECKS: list[click.Parameter] = [
    flag("expect", "A good reply has these whole words, in any case.", "TEXT", multiple=True),
    flag("expect-not", "A good reply lacks these whole words.", "TEXT", multiple=True),
    flag("expect-regex", "A good reply matches this.", "REGEX", multiple=True),
    flag("expect-not-regex", "A good reply does not match this.", "REGEX", multiple=True),
    flag("expect-tool", "A good reply calls this tool.", "NAME", multiple=True),
    flag("expect-not-tool", "A good reply does not call this tool.", "NAME", multiple=True),
    flag("check", "A function that returns true for a good reply.", "MODULE:FUNCTION", multiple=True),
    flag("verify", "For forks: a shell command that exits 0 in a good sample's files.", "CMD", multiple=True),
]
SPENDING: list[click.Parameter] = [
    click.Option(["--yes", "-y"], is_flag=True, help="Spend without asking first."),
    flag("max-calls", "Make at most N model calls, retries included.", "N", type=int),
    flag("max-cost", "Stop before this much has been spent.", "DOLLARS", type=float),
    common.PRICE,
    flag("concurrency", "The most samples under way at once.", "N", type=int),
    flag("fresh", "Use no sample that an earlier run has paid for."),
]
_ONE_STEP: list[click.Parameter] = [
    *CHECKS,
    flag("samples", "How often each experiment is sent.  [default: 10]", "K", type=int),
    *SPENDING,
    flag("system", "Use this system prompt, in the control too.", "TEXT"),
    flag("model", "Ask another model, in the control too.", "NAME"),
    common.SET,
    flag("provider", "Send through openai, chat, responses or anthropic.", "NAME"),
    *common.DESTINATION,
    *common.PERMISSIONS,
]
WHY_FLAGS: list[click.Parameter] = [
    flag("regex", "The fact is a regular expression."),
    flag("embedding-model", "As for `fact`.", "NAME"),
    *_ONE_STEP,
]
BLAME_FLAGS: list[click.Parameter] = [
    flag("against", "A good run, whose differences are tried first.", "REC"),
    flag("against-step", "Its step to compare with.  [default: the one that lines up]", "N", type=int),
    *_ONE_STEP,
]


def check_from(given: dict[str, Any]) -> Check:
    from context_time_machine.replay.experiments.sampling.setup import take_check

    return take_check(dict(given))


def budget_from(given: dict[str, Any], *, reads_pipe: bool) -> Budget:
    from context_time_machine.replay.experiments.sampling.setup import take_budget

    return take_budget(given | {"price": common.prices(given["price"])}, reads_pipe=reads_pipe)


def setup_from(given: dict[str, Any], directory: Directory, *, reads_pipe: bool) -> SamplingSetup:
    from context_time_machine.cli.questions import confirmer
    from context_time_machine.history.edits import collect
    from context_time_machine.replay.experiments.sampling.setup import SamplingSetup

    return SamplingSetup(
        check=check_from(given),
        budget=budget_from(given, reads_pipe=reads_pipe),
        edits=[*collect(system=given["system"], model=given["model"]), *common.settings(given["set"])],
        destination=common.destination(given),
        provider=given["provider"],
        allow_masks=given["allow_masks"],
        confirm=confirmer(given["trust"]),
        directory=directory,
    )


def run_blame(session: Session, step: int, given: dict[str, Any], setup: SamplingSetup) -> BlameReport:
    from context_time_machine.analysis.session.loader import load
    from context_time_machine.replay.experiments.blame.run import BlameRun

    good = None if given["against"] is None else load(given["against"], dir=setup.directory)
    return BlameRun(session, step, setup, good, given["against_step"]).run()

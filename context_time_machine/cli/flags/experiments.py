"""The flags of checks and spending, and those of `why` and `blame`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from context_time_machine.cli.flags import common
from context_time_machine.cli.flags.common import flag

if TYPE_CHECKING:
    from context_time_machine.replay.experiments.blame.run import BlameReport
    from context_time_machine.replay.experiments.why.run import WhyReport

CHECKS: list[click.Parameter] = [
    flag("expect", "A good reply has these whole words, in any case.", "TEXT", multiple=True),
    flag("expect-not", "A good reply lacks these whole words.", "TEXT", multiple=True),
    flag("expect-regex", "A good reply matches this.", "REGEX", multiple=True),
    flag("expect-not-regex", "A good reply does not match this.", "REGEX", multiple=True),
    flag("expect-tool", "A good reply calls this tool.", "NAME", multiple=True),
    flag("expect-not-tool", "A good reply does not call this tool.", "NAME", multiple=True),
    flag("check", "A function that returns true for a good reply.", "MODULE:FUNCTION", multiple=True),
    flag("verify", "For forks: a shell command that exits 0 in a good sample's files.", "CMD", multiple=True),
    flag(
        "expect-that", "What a good reply does, in plain words, for --judge to decide.", "TEXT", multiple=True
    ),
    flag("judge", "The model that judges. It is sent the text that it judges.", "MODEL"),
    flag("judge-provider", "The judge's vendor or API family, if it has its own.", "NAME"),
    flag("judge-base-url", "The judge's server, if it has its own.", "URL"),
    flag("judge-api-key-env", "The environment variable that holds the judge's key.", "NAME"),
    flag("judge-window", "The judge's context window.  [default: as listed, or 4096]", "TOKENS", type=int),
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
    *SPENDING,
    flag("system", "Use this system prompt, in the control too.", "TEXT"),
    flag("model", "Ask another model, in the control too.", "NAME"),
    common.SET,
    flag("provider", "Send through this vendor or API family, such as anthropic.", "NAME"),
    *common.DESTINATION,
    *common.PERMISSIONS,
]
WHY_FLAGS: list[click.Parameter] = [
    flag("regex", "The fact is a regular expression."),
    flag("embedding-model", "As for `fact`.", "NAME"),
    *CHECKS,
    flag("samples", "How often each experiment is sent.  [default: 10]", "K", type=int),
    *_ONE_STEP,
]
BLAME_FLAGS: list[click.Parameter] = [
    flag("against", "A good run, whose differences are tried first.", "REC"),
    flag("against-step", "Its step to compare with.  [default: the one that lines up]", "N", type=int),
    *CHECKS,
    flag("samples", "How often a fix is sent to confirm it.  [default: until it is clear]", "K", type=int),
    *_ONE_STEP,
]


def run_why(*, yes: bool, reads_pipe: bool, **flags: Any) -> WhyReport:
    from context_time_machine.cli.callbacks import for_samples, trust_asker
    from context_time_machine.operations.why import WhyRequest, plan, run

    with for_samples(yes=yes, reads_pipe=reads_pipe) as callbacks:
        return run(plan(WhyRequest.from_keywords(**common.keywords_from(flags)), trust_asker()), callbacks)


def run_blame(*, yes: bool, reads_pipe: bool, **flags: Any) -> BlameReport:
    from context_time_machine.cli.callbacks import for_samples, trust_asker
    from context_time_machine.operations.blame import BlameRequest, plan, run

    with for_samples(yes=yes, reads_pipe=reads_pipe) as callbacks:
        return run(plan(BlameRequest.from_keywords(**common.keywords_from(flags)), trust_asker()), callbacks)

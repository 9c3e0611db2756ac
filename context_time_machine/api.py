"""The public functions that run something. Each makes a request, and gives it this program's terminal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from context_time_machine.recorder.notices import notify
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.masking.redaction import Patterns
from context_time_machine.records.store.catalog import Reference
from context_time_machine.replay.callbacks import OWN_STREAMS, Callbacks
from context_time_machine.replay.live.plan import DEFAULT_MAX_STEPS
from context_time_machine.replay.options import Command, Paths
from context_time_machine.replay.player.matching.ignore import Rules

# Each function loads its own operation, so that `tm.rerun` in an agent's test stays light.
if TYPE_CHECKING:
    from context_time_machine.analysis.local_models.embeddings import EmbeddingService
    from context_time_machine.analysis.session.loader import Importable
    from context_time_machine.analysis.session.session import Session
    from context_time_machine.operations.fork import Fork
    from context_time_machine.operations.rerun import Rerun
    from context_time_machine.replay.experiments.blame.run import BlameReport
    from context_time_machine.replay.experiments.compare.run import Comparison
    from context_time_machine.replay.experiments.compare.variants import Variants
    from context_time_machine.replay.experiments.why.run import WhyReport
    from context_time_machine.replay.fork.answers import Tools
    from context_time_machine.reports.diagnosis.result import RunDiagnosis

# Asking for one rerun or one fork is the consent to it.
_ONE_RUN = Callbacks(consent=True, notice=notify, streams=OWN_STREAMS)


def rerun(
    record: Reference,
    *,
    ignore: Rules = (),
    live_tools: bool = False,
    allow_hosts: Iterable[str] | str = (),
    allow_masks: bool = False,
    allow_effects: bool = False,
    in_place: bool = False,
    dir: Directory = None,
) -> Rerun:
    """Answer the calls inside a `with` block from a record, or `run` the recorded program that way.

    `ignore` takes regular expressions, and JSON paths that start with `$.`, whose differences do not count.
    """
    arguments = dict(locals())
    from context_time_machine.operations.rerun import Rerun, RerunRequest

    return Rerun(RerunRequest(**arguments), _ONE_RUN)


def fork(
    record: Reference,
    step: int,
    *,
    system: str | None = None,
    model: str | None = None,
    set: Mapping[str, Any] | None = None,
    edit: Mapping[int, str] | None = None,
    drop: Iterable[int] | int = (),
    insert: Iterable[tuple[int, str, str]] = (),
    restore: Iterable[str | tuple[int, int]] | str = (),
    tool_result: Mapping[str, str] | None = None,
    name: str | None = None,
    intent: str | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    base_url: str | None = None,
    api_key_env: str | None = None,
    headers: Mapping[str, str] | None = None,
    ignore: Rules = (),
    allow_masks: bool = False,
    allow_effects: bool = False,
    in_place: bool = False,
    redact: Patterns = (),
    dir: Directory = None,
) -> Fork:
    """Prepare a fork at `step`. Call the agent inside it as a `with` block, or use `run` or `run_direct`.

    The arguments are the flags of `timemachine fork`. An edit that cannot be made raises here.
    """
    arguments = dict(locals())
    from context_time_machine.operations.fork import Fork, ForkRequest

    return Fork(ForkRequest.from_keywords(**arguments), _ONE_RUN)


def compare(
    record: Reference | Session,
    step: int,
    variants: Variants | None = None,
    *,
    command: Command = None,
    setup: str | None = None,
    current: Paths = (),
    direct: bool = False,
    tools: Tools = None,
    provider: str | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    headers: Mapping[str, str] | None = None,
    trust: bool = False,
    dir: Directory = None,
    **options: Any,
) -> Comparison:
    """Run `samples` forks of each variant: a dict of the edits that `tm.fork` takes, or one in a TOML file.

    The keyword arguments are the flags of `timemachine fork`.
    """
    arguments, terminal = _apart_from_consent(locals())
    from context_time_machine.operations.compare import CompareRequest, plan, run

    with terminal as callbacks:
        return run(plan(CompareRequest.from_keywords(**arguments)), callbacks)


def diagnose(
    record: Importable | Session,
    *,
    against: Importable | Session | Iterable[Importable | Session] = (),
    judge: str | None = None,
    **options: Any,
) -> RunDiagnosis:
    """Rank the steps at which a run may have gone wrong. With a check, or `against` and `prove`, prove one.

    The keyword arguments are the flags of `timemachine diagnose`. If consent is needed and is not given,
    the error's `report` holds the offline diagnosis.
    """
    arguments, terminal = _apart_from_consent(locals())
    arguments["prove"] = bool(options.get("prove") or options.get("yes"))
    from context_time_machine.operations.diagnose import DiagnoseRequest, plan, run

    with terminal as callbacks:
        return run(plan(DiagnoseRequest.from_keywords(**arguments)), callbacks)


def why(
    record: Reference | Session,
    step: int,
    fact: str,
    *,
    regex: bool = False,
    embedding_model: str | EmbeddingService | None = None,
    **options: Any,
) -> WhyReport:
    """Diagnose a fact at a step, offline. With a check, such as `expect=`, also test that by experiment.

    The keyword arguments are the flags of `timemachine why`.
    """
    arguments, terminal = _apart_from_consent(locals())
    from context_time_machine.operations.why import WhyRequest, plan, run

    with terminal as callbacks:
        return run(plan(WhyRequest.from_keywords(**arguments)), callbacks)


def blame(
    record: Reference | Session,
    step: int,
    *,
    against: Reference | Session | None = None,
    against_step: int | None = None,
    **options: Any,
) -> BlameReport:
    """Search for the messages whose return or removal makes a step pass a check, such as `expect=`.

    The keyword arguments are the flags of `timemachine blame`.
    """
    arguments, terminal = _apart_from_consent(locals())
    from context_time_machine.operations.blame import BlameRequest, plan, run

    with terminal as callbacks:
        return run(plan(BlameRequest.from_keywords(**arguments)), callbacks)


def _apart_from_consent(given: dict[str, Any]) -> tuple[dict[str, Any], AbstractContextManager[Callbacks]]:
    """A function's arguments, with its `**options` among them, and the callbacks that `yes` is for."""
    from context_time_machine.cli.callbacks import for_samples

    arguments = dict(given)
    arguments |= arguments.pop("options")
    return arguments, for_samples(yes=arguments.pop("yes", False), reads_pipe=False)

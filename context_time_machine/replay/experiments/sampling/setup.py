"""The options that every experiment takes, from flags or from keyword arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.history import edits
from context_time_machine.history.edits import Edit
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.store.catalog import Reference
from context_time_machine.replay.experiments.sampling.checks import KINDS, Check
from context_time_machine.replay.experiments.sampling.spending import Budget
from context_time_machine.replay.launch.restart import Confirm, without_asking
from context_time_machine.replay.live.destination import Destination

_BUDGET = tuple(each.name for each in fields(Budget) if each.name != "reads_pipe")


def opened(record: Reference | Session, directory: Directory) -> Session:
    return record if isinstance(record, Session) else load(record, dir=directory)


def take_check(options: dict[str, Any]) -> Check:
    return Check(**{name: options.pop(name) for name in (*KINDS, "check", "verify") if name in options})


def take_budget(options: dict[str, Any], *, reads_pipe: bool = False) -> Budget:
    return Budget(**{name: options.pop(name) for name in _BUDGET if name in options}, reads_pipe=reads_pipe)


@dataclass(frozen=True, kw_only=True)
class SamplingSetup:
    """For the experiments that send one step."""

    check: Check
    budget: Budget
    # Made in every request, the control's too.
    edits: list[Edit] = field(default_factory=list)
    destination: Destination = field(default_factory=Destination)
    provider: str | None = None
    allow_masks: bool = False
    confirm: Confirm | None = None
    directory: Directory = None

    def __post_init__(self) -> None:
        if self.check.commands:
            raise BadInput(
                "why and blame only send one step again and run no tool, so --verify has no files to judge; "
                "check the reply with --expect or --check, or use `fork --verify`"
            )

    @classmethod
    def from_keywords(
        cls,
        *,
        system: str | None = None,
        model: str | None = None,
        set: Mapping[str, Any] | None = None,
        provider: str | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        headers: Mapping[str, str] | None = None,
        allow_masks: bool = False,
        trust: bool = False,
        dir: Directory = None,
        **options: Any,
    ) -> "SamplingSetup":
        check, budget = take_check(options), take_budget(options)
        if options:
            raise TypeError(f"unexpected keyword argument {next(iter(options))!r}")
        return cls(
            check=check,
            budget=budget,
            edits=edits.collect(system=system, model=model, set=set),
            destination=Destination(base_url, api_key_env, dict(headers or {})),
            provider=provider,
            allow_masks=allow_masks,
            confirm=without_asking(trust),
            directory=dir,
        )

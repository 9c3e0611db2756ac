"""A fork as a client may ask for it: edits and a few options, but no command, file or key of its choosing."""

from dataclasses import dataclass, field
from typing import Literal

from context_time_machine.history.edits import parse_edit
from context_time_machine.records.format.layout import Directory
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.run import Fork, ForkOptions, How, way_to_run
from context_time_machine.replay.launch.restart import Confirm
from context_time_machine.replay.live.destination import Destination
from context_time_machine.replay.live.plan import DEFAULT_MAX_STEPS


class _Exact:
    # A misspelt field that was passed over would start, and pay for, another fork than the one meant.
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012


@dataclass(frozen=True)
class OrderedEdit(_Exact):
    """For `set`, `path` is a JSON path into the request and `text` is the value as JSON."""

    kind: Literal["system", "model", "set", "edit", "drop", "insert", "restore", "tool_result"]
    position: int | None = None
    text: str | None = None
    role: str | None = None
    step: int | None = None
    call_id: str | None = None
    path: str | None = None


@dataclass(frozen=True)
class ForkOrder(_Exact):
    """The fields mean what the flags of `timemachine fork` do."""

    step: int
    edits: list[OrderedEdit] = field(default_factory=list)
    direct: bool = False
    provider: str | None = None
    base_url: str | None = None
    max_steps: int = DEFAULT_MAX_STEPS
    name: str | None = None
    allow_masks: bool = False
    trust: bool = False

    def applied_to(self, unedited: Draft) -> Draft:
        return unedited.plus([parse_edit(vars(edit)) for edit in self.edits])

    def prepare(
        self, draft: Draft, directory: Directory, confirm: Confirm | None, announce_to: str | None = None
    ) -> tuple[Fork, How]:
        options = ForkOptions(
            name=self.name or None,
            max_steps=self.max_steps,
            destination=Destination(self.base_url or None),
            allow_masks=self.allow_masks,
            directory=directory,
            announce_to=announce_to,
        )
        how = way_to_run(draft.session, None, None, self.direct, None, self.provider, confirm)
        return Fork(draft, options), how

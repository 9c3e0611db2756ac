"""A fork, ready to run, as plain data that can be handed to the agent's process."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.options import RecordingOptions
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.replay.destination import Destination
from context_time_machine.replay.metering.meter import Share

DEFAULT_MAX_STEPS = 50


@dataclass(frozen=True, kw_only=True)
class Plan:
    step: int
    # The store that the new record goes to, and its labels.
    root: str
    name: str | None = None
    intent: str | None = None
    redact: list[str] = field(default_factory=list)
    # The edits as they were asked for, and as they hold for the step's agent, with any that it inherits.
    edits: list[Json] = field(default_factory=list)
    overlay: Json
    # Where its calls are counted. It has one from when it starts.
    share: Share | None = None
    destination: Destination = field(default_factory=Destination)
    sample: Json | None = None
    # A file that is given the new record's id as soon as it has one, for whoever watches the fork.
    announce_to: str | None = None
    # The terms of its snapshots, once it has a workspace.
    workspace: Json | None = None

    @property
    def moved_workspace(self) -> tuple[str, str] | None:
        """The real folder and its private copy, if that is at another path."""
        terms = self.workspace or {}
        return (terms["shown_as"], terms["folder"]) if terms.get("moved") else None

    def options(self, parent: Metadata, **start: Any) -> RecordingOptions:
        """`start` says how the fork can be started again."""
        return RecordingOptions(
            root=Path(self.root),
            # Not the parent's own name, which would then mean the fork.
            name=self.name or f"{parent.name}@{self.step}",
            intent=self.intent or parent.intent,
            system_calls=parent.system_calls,
            # A parent that was recorded with no snapshots may have been so on purpose.
            workspace=None if parent.workspace == {} else self.workspace,
            branch=parent.branch,
            parent=parent.id,
            fork_step=self.step,
            edits=self.edits,
            sample=self.sample,
            **start,
        )

    @classmethod
    def from_dict(cls, data: Json) -> "Plan":
        fields: Json = data | {"destination": Destination(**data["destination"])}
        fields["share"] = Share(*data["share"])
        return cls(**fields)

"""What the person who attaches asks of the record."""

from collections.abc import Sequence
from typing import NamedTuple


class AttachOptions(NamedTuple):
    name: str | None = None
    intent: str | None = None
    redact: Sequence[str] = ()
    system_calls: bool = True
    # The store, as an absolute path.
    root: str | None = None
    # The folder to take snapshots of, or True for the process's own, or False for none.
    workspace: str | bool = True

    def over(self, defaults: "AttachOptions") -> "AttachOptions":
        """Whatever either of the two keeps out of the record stays out."""
        return AttachOptions(
            self.name or defaults.name,
            self.intent or defaults.intent,
            [*defaults.redact, *self.redact],
            self.system_calls and defaults.system_calls,
            self.root or defaults.root,
            defaults.workspace and (defaults.workspace if self.workspace is True else self.workspace),
        )

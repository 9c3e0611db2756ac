"""What the person who attaches asks of the record."""

from collections.abc import Sequence
from typing import NamedTuple


class Wishes(NamedTuple):
    name: str | None = None
    intent: str | None = None
    redact: Sequence[str] = ()
    system_calls: bool = True
    # The store, as an absolute path.
    root: str | None = None

    def over(self, defaults: "Wishes") -> "Wishes":
        """Whatever either of the two keeps out of the record stays out."""
        return Wishes(
            self.name or defaults.name,
            self.intent or defaults.intent,
            [*defaults.redact, *self.redact],
            self.system_calls and defaults.system_calls,
            self.root or defaults.root,
        )

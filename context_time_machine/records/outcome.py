"""How well a run did its task. That is apart from its status, which says only whether it ran to its end."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    # None where a score or a label alone does not say.
    passed: bool | None = None
    score: float | None = None
    # The producer's or the user's own word, such as an exit status.
    label: str | None = None

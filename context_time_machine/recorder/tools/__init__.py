"""Record the agent's tools."""

from dataclasses import dataclass
from typing import Any


# Records name this class by its module, so it cannot move.
@dataclass
class Printed:
    """A result together with its `str()`, which the model was sent and a rebuilt object would not repeat."""

    value: Any
    text: str

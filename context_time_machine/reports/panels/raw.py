"""A step's request and response as JSON text. A browser's own parser would round long integers."""

import json
from dataclasses import dataclass

from context_time_machine.analysis.session.turn import Turn


@dataclass(frozen=True)
class RawExchange:
    request: str
    response: str
    note: str


def raw_exchange(turn: Turn) -> RawExchange:
    request, response = (
        json.dumps(each, indent=2, ensure_ascii=False) for each in (turn.request, turn.response)
    )
    note = "Made from the imported file." if turn.context.log else "As it was sent, apart from masks."
    return RawExchange(request, response, note)

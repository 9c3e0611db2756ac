"""What a call cost, in dollars."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from context_time_machine.analysis import models
from context_time_machine.analysis.models import Prices
from context_time_machine.analysis.session import Session
from context_time_machine.analysis.turn import Turn
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.replies import read_response
from context_time_machine.providers.shapes import as_count, as_dict, as_text, dicts
from context_time_machine.records.jsonio import Json

_TURN_LOGS = ("generic_json", "livecontext")

CostSource = Literal["reported", "priced", "estimated", "unknown"]


class Cost(NamedTuple):
    dollars: float | None
    source: CostSource


def output_tokens(turn: Turn) -> int:
    return turn.usage.output_tokens if turn.usage else sum(message.token_count for message in turn.reply)


def cost_of(turn: Turn, session: Session, prices: Prices) -> Cost:
    if turn.usage is None and not turn.reply and not _omits_replies(turn, session):
        return Cost(0.0, "priced")
    body = as_dict(turn.response)
    counts = as_dict(body.get("usage"))
    is_counted = bool(turn.usage and turn.usage.input_tokens) and not turn.simulation
    charged = counts.get("cost")
    is_given = models.for_model(prices, turn.model_id) is not None
    if is_counted and not is_given and _is_amount(charged):
        return Cost(charged, "reported")
    passes: list[tuple[Usage, Json]]
    if not is_counted or turn.usage is None:
        own_reply = sum(message.token_count for message in turn.context.counted_reply)
        passes = [(Usage(max(0, turn.total_tokens - own_reply), output_tokens(turn)), {})]
    else:
        # Server-side passes, such as a compaction, are billed but left out of the top-level counts.
        each_pass = [
            (FAMILIES["anthropic"].read_usage({"usage": each}), each)
            for each in dicts(counts.get("iterations"))
        ]
        passes = [(usage, each) for usage, each in each_pass if usage] or [(turn.usage, counts)]
    index = session.index
    model = turn.model_id if is_given else index.contexts.listed_model(turn.turn_number)
    url = index.record.attempts[turn.turn_number][0].start.fields["url"]
    costs = [_priced(model, url, usage, each, turn.timestamp, prices) for usage, each in passes]
    if None in costs:
        return Cost(None, "unknown")
    return Cost(sum(filter(None, costs)), "priced" if is_counted else "estimated")


def _omits_replies(turn: Turn, session: Session) -> bool:
    """Otherwise a call with no reply failed or was never made, and cost nothing."""
    return turn.status == "unanswered" and session.source_format in _TURN_LOGS


def other_costs(session: Session, prices: Prices) -> Iterator[float]:
    """Of the calls that are not steps: compactions and embeddings."""
    record = session.index.record
    for call in record.calls.values():
        fields = call.start.fields
        if fields.keys() & {"step", "polls"} or not (call.end and "body" in call.end.fields):
            continue
        body = as_dict(read_response(record, call))
        usage = FAMILIES["responses"].read_usage(body) or FAMILIES["chat"].read_usage(body)
        model = as_text(as_dict(record.snapshot(call).request).get("model")) if usage else ""
        if usage and model:
            yield (
                _priced(model, fields["url"], usage, {}, datetime.fromtimestamp(call.start.time, UTC), prices)
                or 0
            )


def _priced(
    model: str | None, url: str, usage: Usage, counts: Json, when: datetime, prices: Prices
) -> float | None:
    kept_an_hour = as_count(as_dict(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return models.cost(model, url, usage, when, prices, kept_an_hour)


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf

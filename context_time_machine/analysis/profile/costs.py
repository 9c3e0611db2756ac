"""What a recorded call was billed for, and what that cost."""

from collections.abc import Iterator
from datetime import UTC, datetime

from context_time_machine.analysis.contexts.sizes import summed_calls
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.analysis.tokens.models import Prices, for_model, listed_prices
from context_time_machine.analysis.tokens.pricing import Cost, PriceList, cost_of_bill
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.billing import Bill, terms_in
from context_time_machine.providers.endpoints import billed_operation
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.replies import read_response, usage_of_other_call
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format.import_provenance import LACKS_CALLS
from context_time_machine.records.store.import_metadata import listed_in_source, source_of

_TURN_LOGS = ("generic_json", "livecontext")


def output_tokens(turn: Turn) -> int:
    return turn.usage.output_tokens if turn.usage else sum(message.token_count for message in turn.reply)


def bill_of(turn: Turn, session: Session) -> Bill:
    return _bill_and_whether_counted(turn, session)[0]


def _bill_and_whether_counted(turn: Turn, session: Session) -> tuple[Bill, bool]:
    """Our own counts stand in where the provider's are missing or a simulation has changed the context."""
    request, reply, usage = turn.parameters, as_dict(turn.response), turn.usage
    end = session.index.contexts.final_call(turn.turn_number).end
    billing = FAMILIES[turn.api].billing()
    if end and end.bill:
        bill = Bill.from_dict(end.bill)
        bill = bill._replace(terms=terms_in(request, reply) | bill.terms)
        if bill.passes and not any("web_searches" in one.counts for one in bill.passes):
            bill.passes[-1].counts.update(billing.hosted_uses(request, reply))
    else:
        bill = billing.bill(request, reply, usage or Usage(0, 0))
    has_input = (usage and usage.input_tokens) or any(one.counts.get("input_tokens") for one in bill.passes)
    if has_input and not turn.simulation:
        return bill, True
    own_reply = sum(message.token_count for message in turn.context.counted_reply)
    return Bill.plain(Usage(max(0, turn.total_tokens - own_reply), output_tokens(turn)), bill.terms), False


def cost_of(turn: Turn, session: Session, prices: Prices) -> Cost:
    if turn.usage is None and not turn.reply and not _was_answered(turn, session):
        return Cost(0.0, "priced")
    if turn.usage is None and turn.context.is_unlogged:
        return Cost(None, "unknown", ("the log has neither the input nor the counts of some steps",))
    index = session.index
    is_given = for_model(prices, turn.model_id) is not None
    model = turn.model_id if is_given else index.contexts.listed_model(turn.turn_number)
    url = index.record.request_event(turn.turn_number).url
    bill, is_counted = _bill_and_whether_counted(turn, session)
    if source_of(index.record.metadata).get("model"):
        # The user has said that the file's models are wrong.
        bill = bill._replace(terms={name: term for name, term in bill.terms.items() if name != "model"})
    calls = summed_calls(turn.context) if is_counted and not bill.charged else 1
    cost = _cost(_share_of(bill, calls), model, url, turn.timestamp, prices)
    if calls > 1 and cost.dollars is not None:
        doubt = "a step that stands for several calls is priced as if they were of one size"
        cost = cost._replace(dollars=cost.dollars * calls, notes=(*cost.notes, doubt))
    # A stream that broke off has only the counts from its beginning.
    is_exact = is_counted and turn.status != "partial" and calls == 1
    return cost._replace(source="estimated") if cost.source == "priced" and not is_exact else cost


def other_costs(session: Session, prices: Prices) -> Iterator[Cost]:
    """Of the calls that are not steps, such as compactions, embeddings and those that a log lacks."""
    record = session.record
    if any(LACKS_CALLS in note for note in listed_in_source(record.metadata, "notes")):
        yield Cost(None, "unknown", ("the log lacks some of the run's calls",))
    for call in record.http_calls():
        start = call.start
        if (start.step, start.polls) != (None, None) or start.method != "POST" or call.end is None:
            continue
        reply = {} if call.end.body is None else as_dict(read_response(record, call))
        counted = usage_of_other_call(reply)
        request = as_dict(record.snapshot(call).request) if counted else {}
        if counted and (model := as_text(request.get("model"))):
            (family, usage), when = counted, datetime.fromtimestamp(call.start.time, UTC)
            yield _cost(family.billing().bill(request, reply, usage), model, start.url, when, prices)
        elif call.end.status == 200 and (operation := billed_operation(start.url)):
            yield Cost(None, "unknown", (f"no price for the calls to {operation}",))


def input_tokens(turn: Turn, session: Session) -> int:
    """What the step adds to the run's total."""
    if turn.usage and summed_calls(turn.context) > 1 and not turn.simulation:
        return turn.usage.input_tokens
    return turn.total_tokens if _was_sent(turn, session) else 0


def _share_of(bill: Bill, calls: int) -> Bill:
    """Their sum could reach the price of a long context, which none of them had."""
    shares = (
        one._replace(counts={unit: round(count / calls) for unit, count in one.counts.items()})
        for one in bill.passes
    )
    return bill._replace(passes=tuple(shares))


def _was_sent(turn: Turn, session: Session) -> bool:
    """A transcript that ends in a question has a step for what the model would have been given next."""
    log = turn.context.log
    is_only_prepared = log and log.is_rebuilt and turn.status == "unanswered" and turn.usage is None
    return not is_only_prepared or _was_answered(turn, session)


def _was_answered(turn: Turn, session: Session) -> bool:
    """Otherwise a call with no reply failed or was never made, and cost nothing."""
    omits_replies = turn.status == "unanswered" and session.source_format in _TURN_LOGS
    return omits_replies or (turn.status == "complete" and not turn.error)


def _cost(bill: Bill, model: str | None, url: str, when: datetime, prices: Prices) -> Cost:
    def prices_of(name: str | None) -> PriceList | None:
        given = for_model(prices, name)
        return PriceList.given(given) if given else listed_prices(name, url, when, bill.terms.get("provider"))

    return cost_of_bill(bill, model, prices_of)

"""Turn an imported step into a request that a provider would take."""

from collections.abc import Iterator

from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.jsonio import Json
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.editing import WireMessage
from context_time_machine.providers.shapes import as_dict
from context_time_machine.replay.fork.positions import among_entries


def sendable(turn: Turn, request: Json) -> Json:
    """Without the log's own labels, and without whatever a simulation evicted."""
    if turn.context.log is None:
        return request
    dialect = FAMILIES[turn.api].editor
    if turn.simulation:
        history, whole = RequestHistory.of(dialect, request), turn.simulation.whole
        indexes = among_entries(turn, whole[: len(whole) - len(turn.context.counted_reply)], history)
        kept = [history.entries[index] for at, index in indexes.items() if not turn.simulation.evicts(at)]
        request = dialect.with_history(request, kept)
    return dialect.from_log(request)


def about_the_log(turn: Turn, request: Json) -> Iterator[str]:
    log = turn.context.log
    if log is None:
        return
    family = FAMILIES[turn.api]
    if log.omits_prompt and not family.tools_of(request):
        yield "The log has no tool definitions, so the model cannot call a tool; --set tools=JSON gives them."
    if log.omits_prompt and family.editor.system(request) is None:
        yield "The log has no system prompt, so none is sent; --system gives one."
    if log.lacks_history:
        yield "The log lacks some of the messages that the model was given, and so does the fork."
    if family.editor.binds_reasoning and any(message.thinking_tokens for message in turn.context.sent):
        yield "Earlier thinking is left out, since it is signed together with a prompt that the log may lack."
    if any(message.is_tool_result and not message.call_ids for message in turn.context.sent):
        yield "A tool result with no call id is sent as the user's message."
    if turn.simulation:
        yield "The fork starts from the simulated context, without the messages that were evicted."


def reply_entries(turn: Turn) -> list[WireMessage]:
    """The closing reply that a file counts among a turn's messages, so that it too can be restored."""
    dialect = FAMILIES[turn.api].editor
    items = dialect.reply_items(as_dict(turn.response)) if turn.context.counted_reply else []
    return dialect.entries(map(dialect.item_from_log, items))

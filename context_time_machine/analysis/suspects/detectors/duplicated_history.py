"""History that an agent's code sent twice, as opposed to what was really said twice."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress, count

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.language.excerpts import opening
from context_time_machine.analysis.suspects.findings import Evidence, Finding, Repair
from context_time_machine.analysis.suspects.missing.current_context import CurrentContext
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.common.wording import plural
from context_time_machine.history.alignment import DISTINCTIVE
from context_time_machine.history.edits import DropMessage
from context_time_machine.history.messages import KEY
from context_time_machine.providers.neutral import Role

# Each look reads a whole context.
_MOST_LOOKS = 20


def duplicated_history(run: RunView) -> Iterator[Finding]:
    """One finding for an agent, at the first step that has copies."""
    replies: Counter[str] = Counter()
    contexts: dict[str, CurrentContext] = defaultdict(CurrentContext)
    looks: Counter[str] = Counter()
    last = {step.agent: step for step in run.steps}
    first: dict[str, tuple[StepView, list[int]]] = {}
    for step in run.steps:
        agent = step.agent
        if agent in first and step is last[agent]:
            yield _finding(*first[agent], step, _copies(step, replies))
        elif agent not in first and looks[agent] < _MOST_LOOKS and not step.turn.context.is_unlogged:
            current = contexts[agent]
            current.advance_to(step)
            if any(_may_be_copy(step, at, current, replies) for at in step.new_messages):
                looks[agent] += 1
                if copies := _copies(step, replies):
                    first[agent] = step, copies
                    yield from [_finding(step, copies, step, copies)] if step is last[agent] else ()
        replies.update(map(_wording, step.reply))


def _wording(message: Message) -> str:
    """What stays the same when a reply is sent back, though its reasoning goes or its JSON is respaced."""
    return "".join(message.spoken.split()) + "".join(sorted(message.call_ids))


def _may_be_copy(step: StepView, position: int, current: CurrentContext, replies: Counter[str]) -> bool:
    message, messages = step.new_messages[position], step.turn.context.shared_list
    if (times := current.count(message)) < 2:
        return False
    if message.role is Role.ASSISTANT:
        return times > replies[_wording(message)]
    return _is_doubled(message, messages[position - 1], messages[0], position)


def _is_doubled(message: Message, before: Message, first: Message, position: int) -> bool:
    """The system prompt again, or one input twice in a row."""
    if not position or message.role is Role.ASSISTANT:
        return False
    if message.role is Role.SYSTEM:
        return message.key == first.key
    is_distinctive = message.call_ids if message.is_tool_result else len(message.content) >= DISTINCTIVE
    # Calls that share one id may get the same result.
    return message.key == before.key and bool(is_distinctive)


def _copies(step: StepView, replies: Counter[str]) -> list[int]:
    """The positions of the stretches that repeat earlier ones, and that the model did not say again."""
    messages = step.turn.context.sent
    keys = list(map(KEY, messages))
    start = next((at for at, message in enumerate(messages) if message.role is not Role.SYSTEM), 0)
    total, first = Counter(keys), dict[int, int]()
    is_surplus = (
        each.role is Role.ASSISTANT and total[each.key] > replies[_wording(each)] for each in messages
    )
    # Past this, no stretch is a copy. Measuring each would be quadratic in a run that goes round in circles.
    last_surplus = max(compress(count(), is_surplus), default=-1)
    copies: list[int] = []
    at = 0
    while at < len(keys):
        origin = first.setdefault(keys[at], at)
        size, end = 0, len(keys) if at <= last_surplus else at + 1
        while origin < at and at + size < end and keys[origin + size] == keys[at + size]:
            size += 1
        surplus = [
            message
            for message in messages[at : at + size]
            if message.role is Role.ASSISTANT and total[message.key] > replies[_wording(message)]
        ]
        # Replies from before the record began may have been said any number of times.
        is_copy = any(replies[_wording(message)] or message.call_ids for message in surplus) or (
            bool(surplus) and origin <= start < origin + size and at - origin <= size
        )
        if is_copy:
            copies += range(at, at + size)
            total.subtract(keys[at : at + size])
        elif size and _is_doubled(messages[at], messages[at - 1], messages[0], at):
            copies.append(at)
        at += size if is_copy else 1
    return copies


def _finding(step: StepView, copies: list[int], last: StepView, final_copies: list[int]) -> Finding:
    messages = step.turn.context.shared_list
    shown = max(copies[:8], key=lambda at: min(len(messages[at].content.strip()), DISTINCTIVE))
    original = messages.column(KEY).index(messages[shown].key)
    summary = f"The context has {plural(len(copies), 'message')} twice"
    if len(final_copies) > len(copies):
        summary += f", and by step {last.number} it has {len(final_copies):,} copies"
    is_history = any(messages[at].role is Role.ASSISTANT or messages[at].is_tool_result for at in copies)
    quote = opening(messages[shown].content)
    return Finding(
        step=step.number,
        kind="duplicated_history",
        summary=f"{summary}.",
        evidence=[Evidence(step.number, f"message {shown}, a copy of message {original}", quote)],
        # A user may send a message again, and an agent may repeat its prompt on purpose.
        weight=0.65 if is_history else 0.55 if len(final_copies) > 1 else 0.35,
        repairs=[
            Repair(number, "drop the copies", list(map(DropMessage, positions)))
            for number, positions in {step.number: copies, last.number: final_copies}.items()
            if positions
        ],
    )

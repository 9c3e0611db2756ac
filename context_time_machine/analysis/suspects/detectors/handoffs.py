"""What one agent was told, the next was not given, and the next then needed."""

import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from context_time_machine.analysis.actions.arguments import values_in
from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.suspects.findings import Finding, Repair
from context_time_machine.analysis.suspects.missing.breaches import RELATED
from context_time_machine.analysis.suspects.missing.current_context import CurrentContext, GivenMessage
from context_time_machine.analysis.suspects.missing.gaps import ContextGap
from context_time_machine.analysis.suspects.missing.missing_messages import MissingMessages
from context_time_machine.analysis.suspects.missing.rules import Rule
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.history.alignment import DISTINCTIVE
from context_time_machine.history.edits import InsertMessage
from context_time_machine.providers.neutral import Role

_RECENT_STEPS, _MOST_SENDERS, _SHORTEST, _SNIPPET = 64, 6, 12, 60
_HANDING = re.compile(r"transfer_?to|hand_?(?:off|over)|delegate|(?:^|_)(?:sub_?)?agent(?:_|$)", re.I)


class _Link(NamedTuple):
    # The sender's step that passed the work on.
    step: StepView
    # The sender is giving back a result, so what it was asked to do binds nobody else.
    is_return: bool


class _Agent:
    def __init__(self) -> None:
        self.current = CurrentContext()
        self.seen: set[int] = set()
        # Its prompt and what other agents asked of it, and then what users and tools told it.
        self.orders, self.learned = MissingMessages(), MissingMessages()
        self.senders: dict[str, _Link] = {}


def handoffs(run: RunView) -> Iterator[Finding]:
    agents = {name: _Agent() for name in dict.fromkeys(step.agent for step in run.steps)}
    recent: deque[tuple[StepView, list[str]]] = deque(maxlen=_RECENT_STEPS)
    for step in run.steps if len(agents) > 1 else ():
        agent = agents[step.agent]
        agent.current.advance_to(step)
        senders = list(_senders(step, recent, agents))
        for sender in senders:
            _link(agent, sender, step, agents)
        is_briefed = any(not agent.senders[sender.agent].is_return for sender in senders)
        for position, message in step.new_messages.items():
            if message.key not in agent.seen:
                agent.seen.add(message.key)
                given = GivenMessage(message, step.number, position)
                is_order = given.source == "prompt" or (is_briefed and given.source == "user")
                (agent.orders if is_order else agent.learned).add(given)
        yield from _findings(step, agent, agents)
        recent.append((step, _snippets(step)))


def _snippets(step: StepView) -> list[str]:
    """The openings of what a step said or passed to tools, by which another agent's input is known."""
    passed = (value for action in step.actions for _, value in values_in(action.arguments))
    texts = (text.strip() for text in (step.text, *passed) if isinstance(text, str))
    return [Unescaped(text[:_SNIPPET]).text for text in texts if len(text) >= _SHORTEST and " " in text][:8]


def _senders(
    step: StepView, recent: deque[tuple[StepView, list[str]]], agents: dict[str, _Agent]
) -> Iterator[StepView]:
    """The other agents' steps that this one takes up, since its own agent's last."""
    since = step.previous.number if step.previous else -1
    others = [pair for pair in reversed(recent) if pair[0].number > since]
    if not others:
        return
    inputs = [Unescaped(message.content).text for message in step.inputs]
    own = _snippets(step.previous) if step.previous else []
    found = set()
    for other, snippets in others:
        is_quoted = any(
            snippet in text and (len(snippet) == _SNIPPET or 10 * len(snippet) > len(text))
            for snippet in snippets
            if snippet not in own
            for text in inputs
        )
        is_handed = other is others[0][0] and _hands_to(other, step)
        if other.agent not in found and (is_quoted or is_handed):
            found.add(other.agent)
            yield other


def _hands_to(sender: StepView, step: StepView) -> bool:
    """For the step just before: its call names the agent or a hand-off, or its last words were passed on."""
    for action in sender.actions:
        is_named = len(step.agent) > 4 and step.agent.lower() in f"{action.name} {action.text[:200]}".lower()
        if is_named or (step.previous is None and _HANDING.search(action.name)):
            return True
    if step.previous or sender.actions:
        return False
    said = [*sender.reply, *(message for message in sender.inputs[-1:] if message.role is Role.USER)]
    keys = {message.key for message in said if len(message.content) >= DISTINCTIVE}
    return any(message.key in keys for message in step.new_messages.values())


def _link(agent: _Agent, sender: StepView, step: StepView, agents: dict[str, _Agent]) -> None:
    above = {name: link for name, link in agents[sender.agent].senders.items() if not link.is_return}
    is_return = step.agent in above
    inherited = {} if is_return else above
    for name, link in (inherited | {sender.agent: _Link(sender, is_return)}).items():
        agent.senders.pop(name, None)
        agent.senders[name] = link
    for name in list(agent.senders)[:-_MOST_SENDERS]:
        del agent.senders[name]


def _applies(agent: _Agent, link: _Link, given: GivenMessage, rule: Rule | None) -> bool:
    if given.step > link.step.number or given.message.key in agent.seen:
        return False
    # A prompt mostly sets out its own agent's job, such as to hand over and never to book.
    return (
        given.source != "prompt" or rule is None or bool(rule.limit or (rule.kind == "ban" and rule.values))
    )


def _findings(step: StepView, agent: _Agent, agents: dict[str, _Agent]) -> Iterator[Finding]:
    quoted = set()
    for name, link in agent.senders.items():
        sender = agents[name]
        for missing in [sender.learned] if link.is_return else [sender.learned, sender.orders]:
            for gap in missing.gaps_at(step, agent.current, partial(_applies, agent, link)):
                # A worker's outputs are related to much that only its sender had to know.
                if gap.quote not in quoted and gap.weight > RELATED:
                    yield _finding(gap, link.step)
                quoted.add(gap.quote)


def _finding(gap: ContextGap, sender: StepView) -> Finding:
    given, step = gap.given, gap.output.step
    messages = step.turn.context.sent_shared_list
    said = (at for at, message in enumerate(messages) if message.role is not Role.SYSTEM)
    # A tool's words must not come back as the user's own.
    text = f"A tool told {sender.agent}: {gap.quote}" if given.source == "result" else gap.quote
    insertion = InsertMessage(next(said, len(messages)), "user", text)
    return gap.finding(
        "lost_in_handoff",
        f"{sender.agent} was given at step {given.step}, and that was not passed on to {step.agent}",
        f"{given.description} to {sender.agent}",
        Repair(step.number, f"give it to {step.agent}", [insertion]),
    )

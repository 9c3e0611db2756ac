"""Trace a departure from the good runs to what each run's model had been given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from context_time_machine.analysis.actions.arguments import parse_arguments
from context_time_machine.analysis.actions.calls import ToolAction, actions_of
from context_time_machine.analysis.actions.new_messages import new_messages_by_step
from context_time_machine.analysis.actions.origins import ValueOrigin, origins_of
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.divergence.departures.counterparts import Departure
from context_time_machine.analysis.divergence.departures.free_text import rival_values, stems_of
from context_time_machine.analysis.divergence.departures.matching import CallMatching
from context_time_machine.analysis.divergence.results import ArgumentDifference
from context_time_machine.analysis.language.excerpts import around_the_change, opening
from context_time_machine.analysis.language.tokens import as_phrase, tokens_of, words_in_name
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.findings import Evidence, Repair, restoring
from context_time_machine.analysis.suspects.quotes import result_label
from context_time_machine.common.wording import squeeze
from context_time_machine.history.edits import ReplaceResult, ReplaceText, SetSystem
from context_time_machine.providers.neutral import Role

_LONGEST_VALUE = 40
_VALUES_TRACED, _MOST_WORDS = 2, 6


@dataclass
class DepartureTrace:
    """`ours` and `theirs` are the steps at which the failed run and the good run acted."""

    matching: CallMatching
    ours: int
    theirs: int
    # Sentences, each about the failed run.
    remarks: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)

    def follow(self, own: object, good: object) -> None:
        """A value of the failed run's, and the one that the good run has in its place. Either may be None."""
        failed, passed = self._sessions
        search = origins_of(failed).find(own, self.ours)
        theirs = origins_of(passed).find(good, self.theirs).origin
        if search.origin:
            self.evidence.append(_quoted(search.origin, failed))
        elif search.is_in_no_message:
            self.remarks.append(f"No recorded message had given this run {_short(own)}.")
        if theirs is None:
            return
        self.evidence.append(_quoted(theirs, passed, passed.session_id))
        here = origins_of(failed).find(good, self.ours)
        if here.is_in_no_message:
            self.remarks.append(f"No recorded message had given this run {_short(good)}.")
            if search.origin:
                self.repairs += self._exchange(search.origin, theirs)
        elif here.origin and here.origin.position is not None and not self._still_has(here.origin):
            self.remarks.append(f"The message with {_short(good)} had left this run's context.")
            self.repairs.append(restoring(self.ours, here.origin.step, here.origin.position))
        elif here.origin and here.origin.role in ("tool", "user") and not self.remarks:
            self.remarks.append(f"This run was given {_short(good)} too, at step {here.origin.step}.")

    def find_loss(self, about: set[str]) -> None:
        """Of the instructions that only the good run still had, the one that has most of these stems."""
        failed, passed = self._sessions
        turn = failed.turn(self.ours)
        if turn.context.may_hold_more:
            return
        kept = {message.key for message in turn.context.shared_list}
        lacked = {
            message.key: len(about & stems_of(message.content))
            for message in passed.turn(self.theirs).context.shared_list
            if message.key not in kept and message.role in (Role.SYSTEM, Role.USER)
        }
        earlier = [each for each in failed.turns_of(turn.agent_name) if each.turn_number < self.ours]
        lost = [
            (each.turn_number, position, message)
            for each, came in new_messages_by_step(earlier if any(lacked.values()) else [])
            for position, message in came
            if lacked.get(message.key)
        ]
        if lost and not self.repairs:
            step, position, message = max(lost, key=lambda found: lacked[found[2].key])
            self.remarks.append(f"This run had lost a message of step {step} that the good run still had.")
            source = f"the {'system prompt' if message.role is Role.SYSTEM else 'message'} that was lost"
            self.evidence.append(Evidence(step, source, _opening(message)))
            self.repairs.append(restoring(self.ours, step, position))

    def compare_prompts(self) -> None:
        failed, passed = self._sessions
        ours, theirs = _prompt_at(failed, self.ours), _prompt_at(passed, self.theirs)
        is_one_agent = failed.turn(self.ours).agent_name == passed.turn(self.theirs).agent_name
        if not (ours and theirs and is_one_agent) or self.repairs:
            return
        if ours != self.matching.sameness.aligned("", ours, theirs, (self.ours, self.theirs)):
            own, good = around_the_change(ours, theirs)
            self.remarks.append("The two runs had different system prompts.")
            self.evidence += [
                Evidence(self.ours, "the system prompt", own),
                Evidence(self.theirs, "the system prompt", good, passed.session_id),
            ]
            self.repairs.append(Repair(self.ours, "use the good run's system prompt", [SetSystem(theirs)]))

    @property
    def _sessions(self) -> tuple[Session, Session]:
        return self.matching.ours.session, self.matching.theirs.session

    def _position_of(self, origin: ValueOrigin) -> int | None:
        messages = enumerate(self._sessions[0].turn(self.ours).context.shared_list)
        return next(
            (at for at, said in messages if any(part.text == origin.text for part in said.parts)), None
        )

    def _still_has(self, origin: ValueOrigin) -> bool:
        context = self._sessions[0].turn(self.ours).context
        wanted = as_phrase(origin.tokens)
        texts = (as_phrase(tokens_of(message.content)) for message in context.shared_list)
        return (
            context.hides_history or self._position_of(origin) is not None or any(wanted in t for t in texts)
        )

    def _exchange(self, ours: ValueOrigin, theirs: ValueOrigin) -> Iterator[Repair]:
        """Put the good run's passage in place of ours, if both came from the same source."""
        position = self._position_of(ours)
        if position is None or ours.role != theirs.role:
            return
        if ours.role != "tool":
            description = f"give it the good run's text for {ours.source} of step {ours.step}"
            yield Repair(self.ours, description, [ReplaceText(position, theirs.text)])
            return
        own, good = map(_answered_call, self._sessions, (ours, theirs))
        if own and good and self.matching.is_same(own, good):
            yield from result_repair(own, good, self.ours)


def trace_departure(departure: Departure) -> DepartureTrace:
    matching, theirs = departure.matching, departure.theirs
    good_step = theirs.step if theirs else _step_beside(matching, departure.step)
    trace = DepartureTrace(matching, departure.step, good_step)
    if (ours := departure.ours) and theirs and departure.kind == "failed" and not departure.differences:
        # The model did as in the good run, so only the tool's answer is in question.
        if ours.result and ours.result.step:
            trace.repairs += result_repair(ours, theirs, ours.result.step)
        return trace
    for difference in departure.differences[:_VALUES_TRACED]:
        trace.follow(*_traceable(difference))
    names = [word for call in (departure.ours, theirs) if call for word in words_in_name(call.name)]
    paths = [word for difference in departure.differences for word in words_in_name(difference.path)]
    trace.find_loss(stems_of(" ".join([*names, *paths])) - {"id"})
    trace.compare_prompts()
    return trace


def result_repair(own: ToolAction, good: ToolAction, step: int) -> Iterator[Repair]:
    if own.call_id and good.result and not own.is_hosted:
        description = f"give it the good run's result of {own.name}"
        yield Repair(step, description, [ReplaceResult(own.call_id, good.result.text)])


def _traceable(difference: ArgumentDifference) -> Sequence[object]:
    """A long text stands nowhere as a whole, and a lone digit stands everywhere."""
    values = [parse_arguments(value or "null") for value in (difference.value_a, difference.value_b)]
    if any(len(str(value).split()) > _MOST_WORDS for value in values):
        return rival_values(*(str(value or "") for value in values))
    return [value if len(str(value)) > 1 else None for value in values]


def _step_beside(matching: CallMatching, step: int) -> int:
    """The good run's step after the calls that both runs had made by then."""
    done = max((theirs.step for ours, theirs in matching.partners.items() if ours.step < step), default=-1)
    steps = [turn.turn_number for turn in matching.theirs.turns]
    return next((number for number in steps if number > done), steps[-1])


def _answered_call(session: Session, origin: ValueOrigin) -> ToolAction | None:
    place = origin.step, origin.position
    results = ((action, action.shown_result) for action in actions_of(session))
    return next(
        (action for action, result in results if result and (result.step, result.position) == place), None
    )


def _prompt_at(session: Session, step: int) -> str | None:
    first = session.turn(step).context.shared_list[:1].to_list()
    is_plain = first and first[0].role is Role.SYSTEM and len(first[0].parts) == 1
    return first[0].content if is_plain else None


def _quoted(origin: ValueOrigin, session: Session, record: str | None = None) -> Evidence:
    call = _answered_call(session, origin) if origin.role == "tool" else None
    return Evidence(origin.step, result_label(call) if call else origin.source, origin.quote, record)


def _short(value: object) -> str:
    text = squeeze(str(value), _LONGEST_VALUE)
    return f'"{text}"' if isinstance(value, str) else text


def _opening(message: Message) -> str:
    return opening(next((part.text for part in message.parts if part.kind == "text"), ""))

"""Whether a good run is a run of the same task."""

from context_time_machine.analysis.actions.new_messages import new_messages_by_step
from context_time_machine.analysis.divergence.departures.free_text import stated_values, stems_of
from context_time_machine.analysis.divergence.departures.matching import ActingRun, CallMatching
from context_time_machine.analysis.divergence.departures.sameness import subjects
from context_time_machine.providers.neutral import Role

_MOST, _SOME = 0.5, 0.2
# Two tasks in one long template share most of their words, but each has many of its own.
_MOST_OWN_WORDS = 25


def is_same_task(matching: CallMatching) -> bool:
    """It is not if the runs were asked other things, and also dealt with other things."""
    runs = matching.ours, matching.theirs
    ours, theirs = map(_opening_words, runs)
    is_template = min(len(ours - theirs), len(theirs - ours)) > _MOST_OWN_WORDS
    asked_alike = 0.0 if is_template else _overlap(ours, theirs)
    shared_calls = sum(bool(matching.ours.values(action)) for action in matching.partners)
    if asked_alike >= _MOST or shared_calls > _SOME * min(len(run.actions) for run in runs):
        return True
    ours, theirs = map(_things, runs)
    return (_overlap(ours, theirs) if ours and theirs else asked_alike) >= _SOME


def _opening_words(run: ActingRun) -> set[str]:
    messages = run.turns[0].context.shared_list
    return stems_of("\n".join(message.content for message in messages if message.role is Role.USER))


def _things(run: ActingRun) -> set[str]:
    """What its calls acted on, and the ids that its user gave."""
    said = (m.content for _, came in new_messages_by_step(run.turns) for _, m in came if m.role is Role.USER)
    given = {term.text for text in said for term in stated_values(text) if term.kind == "id"}
    return given.union(*(subjects(run.values(action)) for action in run.actions))


def _overlap(a: set[str], b: set[str]) -> float:
    return len(a & b) / min(len(a), len(b)) if a and b else 1.0

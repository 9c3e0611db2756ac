"""Whether a good run is a run of the same task."""

from context_time_machine.analysis.actions.values import tokens_of
from context_time_machine.analysis.divergence.departures.matching import ActingRun, CallMatching
from context_time_machine.analysis.divergence.departures.sameness import subjects
from context_time_machine.analysis.language.lexicon import FUNCTION_WORDS
from context_time_machine.providers.neutral import Role

_LEAST_WORDS_SHARED, _LEAST_SUBJECTS_SHARED = 0.5, 0.2


def is_same_task(matching: CallMatching) -> bool:
    """In doubt it is. It is not if the runs were asked other things, and also acted on other things."""
    runs = matching.ours, matching.theirs
    if _overlap(*map(_opening_words, runs)) >= _LEAST_WORDS_SHARED:
        return True
    ours, theirs = ({s for action in run.actions for s in subjects(run.values(action))} for run in runs)
    if ours and theirs:
        return _overlap(ours, theirs) >= _LEAST_SUBJECTS_SHARED
    return any(map(matching.ours.values, matching.partners)) or _overlap(*map(_opening_words, runs)) >= 0.2


def _opening_words(run: ActingRun) -> set[str]:
    messages = run.turns[0].context.shared_list
    asked = (message.content for message in messages if message.role is Role.USER)
    return {word for text in asked for word in tokens_of(text)} - FUNCTION_WORDS


def _overlap(a: set[str], b: set[str]) -> float:
    return len(a & b) / min(len(a), len(b)) if a and b else 1.0

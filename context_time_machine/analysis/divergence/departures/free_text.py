"""Free text in an argument or an answer, which no two runs word alike."""

import re

from rapidfuzz.distance import Indel

from context_time_machine.analysis.language.lexicon import FUNCTION_WORDS, NEGATORS
from context_time_machine.analysis.language.terms import UNSPACED, VALUES, Term, read_terms, stem
from context_time_machine.analysis.language.tokens import tokens_of, words_in_name

# The model explains itself in these, and one run may leave them out.
_REMARKS = frozenset(
    {"reason", "reasoning", "rationale", "justification", "explanation", "thought", "summary", "description"}
    | {"note", "notes", "comment", "memo"}
)
_MESSAGES = _REMARKS | {"message", "msg", "text", "body", "subject", "title", "prompt", "question", "details"}
_EXACT = frozenset({"command", "cmd", "sql", "code", "script", "patch", "pattern", "address", "name", "path"})
# Two short texts with one of these each say the same: that the work is over.
_CLOSINGS = frozenset({"done", "finished", "complete", "completed", "ok", "okay", "success", "ready"})
_CODE_MARK = re.compile(r"[{}=<>\\|]|\w\(|\w\[|^[ \t]*(?:import|from \S+ import|return) ", re.MULTILINE)
_UNSPACED = re.compile(f"[{UNSPACED}]")
_LEAST_WORDS, _LEAST_WORDS_IN_SENTENCE, _MOST_WORDS_IN_LABEL = 8, 4, 3
_NEARLY_THE_SAME = 0.7
_MOST_RIVALS = 2
_LONGEST = 20_000


def is_remark(key: str) -> bool:
    return not _REMARKS.isdisjoint(words_in_name(key)[-1:])


def is_prose(key: str, text: str) -> bool:
    last = words_in_name(key)[-1:]
    words = len(text.split()) + len(_UNSPACED.findall(text)) // 2
    if words < 2 or not _EXACT.isdisjoint(last) or len(_CODE_MARK.findall(text)) * 20 > words:
        return False
    is_sentence = words >= _LEAST_WORDS_IN_SENTENCE and text.rstrip()[-1] in ".!?。"
    return is_sentence or words >= _LEAST_WORDS or not _MESSAGES.isdisjoint(last)


def stems_of(text: str) -> set[str]:
    return {stem(word) for word in set(tokens_of(text)) - FUNCTION_WORDS}


def stated_values(text: str) -> list[Term]:
    return [term for term in read_terms(text[:_LONGEST]) if term.kind in VALUES]


def rival_values(a: str, b: str) -> list[str | None]:
    """For each text, the first value that the other lacks."""
    ours, theirs = ({term.key: term.text for term in stated_values(text)} for text in (a, b))
    return [
        next((one[key] for key in one if key not in other), None)
        for one, other in ((ours, theirs), (theirs, ours))
    ]


def contradicts(a: str, b: str) -> bool:
    """Whether each gives a value where the other gives another, or one denies what the other says."""
    words = tokens_of(a[:_LONGEST]), tokens_of(b[:_LONGEST])
    if max(map(len, words)) <= _MOST_WORDS_IN_LABEL and set(words[0]).isdisjoint(words[1]):
        return not all(_CLOSINGS.intersection(each) and NEGATORS.isdisjoint(each) for each in words)
    ours, theirs = read_terms(a[:_LONGEST]), read_terms(b[:_LONGEST])
    is_edit = Indel.normalized_similarity(*words) >= _NEARLY_THE_SAME
    if is_edit and _negations(ours) % 2 != _negations(theirs) % 2:
        return True
    only_ours, only_theirs = _lacked(ours, theirs), _lacked(theirs, ours)
    # Two summaries pick other details to mention, so many unshared values, or names, show nothing.
    return any(
        is_edit or (shape != "name" and max(len(only_ours[shape]), len(only_theirs[shape])) <= _MOST_RIVALS)
        for shape in only_ours.keys() & only_theirs.keys()
    )


def _negations(terms: list[Term]) -> int:
    return sum(term.kind == "negator" for term in terms)


def _lacked(terms: list[Term], others: list[Term]) -> dict[str, set[str]]:
    """The values that the other text lacks, by kind. Ids are of a kind if they have the same punctuation."""
    known, found = {term.key for term in others}, dict[str, set[str]]()
    for term in terms:
        if term.kind in VALUES and term.key not in known:
            marks = re.sub(r"[^\W_]", "", term.text) if term.kind == "id" else ""
            found.setdefault(term.kind + marks, set()).add(term.key)
    return found

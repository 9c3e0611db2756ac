"""A stretch of text, read for comparison with another."""

import re
from collections.abc import Container
from functools import cached_property

from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.terms import CONTENT, Term, keys_of, read_terms, stem

_DENIALS = frozenset(map(stem, lexicon.DENIALS))
# These deny nothing that a summary would deny.
_IDIOM = re.compile(
    r"\b(?:(?:can't|cannot|couldn't|can not) (?:wait|believe|stop)|not (?:only|just)"
    r"|no (?:problem|worries|doubt)|couldn't be(?= more| \w+er\b)|(?:never|don't) (?:miss|forget)"
    r"|or not|why not|never (?:been|felt) (?:so|more)|no (?:more|less|fewer|later|earlier)(?= than)"
    r"|(?:did not|didn't|never) (?:expect|imagine|reali[sz]e))\b|\bno(?=[,.!] )",
    re.IGNORECASE,
)
_PHRASAL = re.compile(r"\b(?:(turn(?:s|ed)? down)|g[ai]ve[ns]? up)\b", re.IGNORECASE)
_LIST_GOES_ON = re.compile(r"(?:[^ .!?;]+ ){0,4}or ")
_UNSET = ("false", "no", "none", "null")
_NEGATIVES = frozenset(map(stem, lexicon.NEGATIVES))
_LIGHT_VERBS = frozenset(map(stem, lexicon.LIGHT_VERBS))


class Statement:
    def __init__(self, text: str, names: Container[str] = (), speaker: str | None = None) -> None:
        """`names` are known to be names even at the start of a sentence. `speaker` is who "I" is."""
        self.text = text
        self.terms = [
            term._replace(kind="name") if term.kind == "word" and term.text in names else term
            for term in read_terms(_PHRASAL.sub(_as_one_word, _IDIOM.sub(" ", text)))
        ]
        self.has_pronoun = any(term.key in lexicon.PRONOUNS for term in self.terms)
        if speaker and (own := read_terms(speaker.title())):
            self.terms = [
                own[0]._replace(kind="name") if term.key in lexicon.SELF else term for term in self.terms
            ]
            # The name that labels a message takes no part in what it says.
            for at, term in enumerate(self.terms[: len(own)]):
                self.terms[at] = (
                    term._replace(kind="word") if text.lower().startswith(f"{speaker.lower()}:") else term
                )
        self.keys = keys_of(self.terms)

    @cached_property
    def content(self) -> list[Term]:
        """The terms that carry its meaning."""
        terms = [term for term in self.terms if term.kind in CONTENT]
        return [term for term in terms if term.text.lower() not in lexicon.REPORTING] or terms

    @cached_property
    def wording(self) -> list[Term]:
        """What two copies of a sentence share, however they are punctuated."""
        return [term for term in self.terms if term.kind != "pause" and term.key not in ("a", "an", "the")]

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(term.text.lower() for term in self.terms)

    @cached_property
    def clauses(self) -> list["Clause"]:
        clauses, terms = [], list[Term]()
        for at, term in enumerate(self.terms):
            # A denial reaches to the end of a list: "no a, b or c".
            continues_list = term.key == "," and _LIST_GOES_ON.match(
                " ".join(each.key for each in self.terms[at + 1 : at + 14])
            )
            if term.kind == "pause" and (term.key in ":()" or continues_list):
                terms.append(term)
            elif term.kind == "pause" or term.text.lower() in lexicon.CONJUNCTIONS:
                clauses += [Clause(terms)] if terms else []
                terms = []
            else:
                terms.append(term)
        return [*clauses, Clause(terms)] if terms else clauses


class Clause:
    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms
        self.keys = {term.key for term in terms if term.kind in CONTENT}
        self.negator = next((term for term in terms if term.kind == "negator"), None)
        self.is_unset_field = len(terms) > 2 and terms[-2].key == ":" and terms[-1].text.lower() in _UNSET
        denials = (
            each for each in terms if each.key in _DENIALS or (self.is_unset_field and each is terms[-1])
        )
        self.denier = self.negator or next(denials, None)

    def may_deny(self, shared: Container[str] = ()) -> bool:
        """As `"bags": 0` or "rent-free" may. A word that the other side has too explains nothing."""
        return bool(self.denier) or any(_may_deny(term) for term in self.terms if term.key not in shared)

    @property
    def denied_keys(self) -> list[str]:
        """What follows the denial, or else what comes before it, nearest first."""
        if self.denier is None:
            return []
        at = self.terms.index(self.denier)
        following = [term.key for term in self.terms[at + 1 :] if term.kind in CONTENT]
        following = [key for key in following if key not in _LIGHT_VERBS] or following
        return following or [term.key for term in reversed(self.terms[:at]) if term.kind in CONTENT]


def _as_one_word(phrase: re.Match[str]) -> str:
    return "declined" if phrase[1] else "quit"


def _may_deny(term: Term) -> bool:
    word = term.text.lower()
    return term.key in _NEGATIVES or (word.startswith("un") and word.endswith(("ed", "ble")))

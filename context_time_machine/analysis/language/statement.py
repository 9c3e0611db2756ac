"""A stretch of text, read for comparison with another, and the ways in which two conflict."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.terms import CONTENT, Term, keys_of, read_terms


class Statement:
    def __init__(self, text: str, names: Container[str] = (), speaker: str | None = None) -> None:
        """`names` are known to be names even at the start of a sentence. `speaker` is who "I" is."""
        self.text = text
        self.terms = [
            term._replace(kind="name") if term.kind == "word" and term.text in names else term
            for term in read_terms(text)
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


@dataclass(frozen=True, slots=True)
class Conflict:
    """`value` and `negation` contradict the claim. The other kinds leave it open."""

    kind: Literal["value", "negation", "unsaid", "planned", "asked"]
    expected: str | None = None
    found: str | None = None
    # The claim's term that is in dispute.
    key: str | None = None
    is_alone: bool = True
    # The wording leaves no doubt, so the entailment model is not asked.
    is_certain: bool = False

    @property
    def contradicts(self) -> bool:
        return self.kind in ("value", "negation")

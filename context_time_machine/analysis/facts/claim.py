"""A fact, read for matching: what it says, and of whom."""

import re

from context_time_machine.analysis.facts.corpus import Corpus
from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import CONTENT, Term, stem

_ROLE = re.compile(r"(?:the )?(?:(agent|assistant)|user|customer|client)\b", re.IGNORECASE)
_WISHES = frozenset(map(stem, lexicon.WISHES))
_COURTESY = re.compile(r"\b(?:[cw]ould you|would (?:like|prefer|rather))\b", re.IGNORECASE)
_FIELD = re.compile(r'"[^"]+" *:')


class Claim(Statement):
    """A summariser names the person who, in the message itself, is only "I" or "you"."""

    def __init__(self, fact: str, corpus: Corpus) -> None:
        super().__init__(Unescaped(fact).text.strip(), corpus.people)
        self.subject = self._subject(corpus)
        if self.subject:
            self.terms[0] = self.subject
        self.names = corpus.people | {term.text for term in self.terms if term.kind == "name"}
        self.is_about_asking = stem("ask") in self.keys
        self.is_about_a_wish = not _WISHES.isdisjoint(self.keys)
        self._people = corpus.people
        self.is_json = bool(_FIELD.match(self.text.lstrip("{[")))
        role = _ROLE.match(self.text)
        is_a_person = self.subject and self.subject.text in corpus.people
        self._role = "assistant" if role and role[1] else "user" if role or is_a_person else None
        # A name that the run never gives is not that of its user, if it gives any.
        is_known = self.subject and (not corpus.people or corpus.has_token(self.subject.text))
        self._speaker = role[0] if role else self.subject.text if self.subject and is_known else None

    def introduction(self, place: str, text: str) -> str | None:
        """Who says a message, or to whom, in the fact's own name for them."""
        words = Statement(text).words
        if self._speaker and (
            place == self._role or (place == "user" and not self._role and words & lexicon.SELF)
        ):
            return f"{self._speaker} said"
        is_told = (
            self._speaker and (place, self._role) == ("assistant", "user") and words & lexicon.SECOND_PERSON
        )
        return f"{self._speaker} was told" if is_told else None

    def hedges_in(self, text: str) -> list[str]:
        """The words by which a text may only plan or suppose, unless the fact does so too."""
        return [] if _hedges(self) else _hedges(Statement(_COURTESY.sub("", text)))

    def as_settled(self, fact: str) -> str:
        is_name = self.subject or re.match(r"I\b", fact)
        return f"It is already a fact that {fact if is_name else fact[:1].lower() + fact[1:]}"

    def voice(self, place: str, speaker: str | None) -> int:
        """1 if the fact's own subject speaks here, -1 if another does, and 0 if that cannot be told."""
        if self.subject and speaker:
            return 1 if self.subject.text.lower() in speaker.lower() else -1
        return 0 if self._role is None else 1 if self._role == place else -1

    def excused_in(self, passage: Statement) -> frozenset[str]:
        """The names that its pronouns may stand for."""
        if passage.words.isdisjoint(lexicon.PRONOUNS):
            return frozenset()
        return frozenset(term.key for term in self.terms if term is self.subject or term.text in self._people)

    def is_only_named_in(self, passage: Statement, around: Statement) -> bool:
        """An id or some JSON names the thing that the fact is about, but not what the fact says of it."""
        if self.is_json:
            return not {term.key for term in self.content} <= passage.keys
        if not _FIELD.search(passage.text) and all(term.kind != "id" for term in self.terms):
            return False
        # The word before an id only says what kind of thing it is.
        pairs = zip(self.content, [*self.content[1:], None], strict=True)
        said = [
            term
            for term, after in pairs
            if term is not self.subject and term.kind != "id" and not (after and after.kind == "id")
        ]
        return bool(said) and all(term.key not in around.keys for term in said)

    def _subject(self, corpus: Corpus) -> Term | None:
        """A capital at the start proves nothing, unless the run never has the word in lower case."""
        if sum(term.kind in CONTENT for term in self.terms) < 2 or (first := self.terms[0]).kind not in (
            "word",
            "name",
        ):
            return None
        is_ordinary = first.text.endswith(("ed", "ing")) or corpus.has_token(first.text.lower())
        is_name = first.text.istitle() and (first.kind == "name" or not is_ordinary)
        return first._replace(kind="name") if is_name else None


def _hedges(statement: Statement) -> list[str]:
    return [
        term.text for term in statement.terms if term.text.lower() in lexicon.HEDGES and term.kind != "month"
    ]

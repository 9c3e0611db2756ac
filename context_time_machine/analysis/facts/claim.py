"""A fact, read for matching: what it says, and of whom."""

import re

from context_time_machine.analysis.facts.corpus import Corpus
from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import CONTENT, Term

_ROLE = re.compile(r"(?:the )?(?:(agent|assistant)|user|customer|client)\b", re.IGNORECASE)
_FIELD = re.compile(r'"[^"]+" *:')


class Claim(Statement):
    """A summariser names the person who, in the message itself, is only "I" or "you"."""

    def __init__(self, fact: str, corpus: Corpus) -> None:
        super().__init__(Unescaped(fact).text.strip(), corpus.people)
        self.subject = self._subject(corpus)
        if self.subject:
            self.terms[0] = self.subject
        self.names = corpus.people | {term.text for term in self.terms if term.kind == "name"}
        self._people = corpus.people
        self.is_json = bool(_FIELD.match(self.text.lstrip("{[")))
        role = _ROLE.match(self.text)
        is_a_person = self.subject and self.subject.text in corpus.people
        self._role = "assistant" if role and role[1] else "user" if role or is_a_person else None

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

"""A fact, read for matching: what it says, and of whom."""

import re

from context_time_machine.analysis.facts.corpus import Corpus
from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import Term

_ROLE = re.compile(r"(?:the )?(?:(agent|assistant)|user|customer|client)\b", re.IGNORECASE)
_FIELD = re.compile(r'"[^"]+" *:')


class Claim(Statement):
    """A summariser names the person who, in the message itself, is only "I" or "you"."""

    def __init__(self, fact: str, corpus: Corpus) -> None:
        super().__init__(Unescaped(fact).text.strip(), corpus.people)
        self.people = corpus.people
        self.subject = self._subject(corpus)
        self.is_json = bool(_FIELD.match(self.text.lstrip("{[")))
        role = _ROLE.match(self.text)
        is_a_person = self.subject and self.subject.text in corpus.people
        self._role = "assistant" if role and role[1] else "user" if role or is_a_person else None

    def voice(self, place: str, speaker: str | None) -> int:
        """1 if the fact's own subject speaks here, -1 if another does, and 0 if that cannot be told."""
        if self.subject and speaker:
            return 1 if self.subject.text.lower() in speaker.lower() else -1
        return 0 if self._role is None else 1 if self._role == place else -1

    def excused_in(self, passage: Statement, speaker: str | None) -> frozenset[str]:
        """The names that its pronouns may stand for. A named speaker's "I" stands for no other."""
        pronouns = lexicon.PRONOUNS - lexicon.FIRST_PERSON if speaker else lexicon.PRONOUNS
        if passage.words.isdisjoint(pronouns):
            return frozenset()
        return frozenset(term.key for term in self.terms if term is self.subject or term.text in self.people)

    def _subject(self, corpus: Corpus) -> Term | None:
        """A capital at the start proves nothing, unless the run never has the word in lower case."""
        if len(self.content) < 2 or (first := self.terms[0]).kind not in ("word", "name"):
            return None
        is_ordinary = first.text.lower() in corpus.vocabulary or first.text.endswith(("ed", "ing"))
        return first if first.text.istitle() and (first.kind == "name" or not is_ordinary) else None

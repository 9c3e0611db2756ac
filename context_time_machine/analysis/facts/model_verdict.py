"""The questions that the entailment model is asked about one passage, and what its answers come to."""

import re

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.match import FactMatch, Finding
from context_time_machine.analysis.facts.reading import PassageReading, as_prose
from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.statement import Conflict, Statement
from context_time_machine.analysis.language.terms import read_terms
from context_time_machine.analysis.language.value_conflicts import choose_item, regrouped
from context_time_machine.analysis.local_models.entailment import Odds
from context_time_machine.analysis.local_models.meaning import Meaning

# The model's odds, fitted on the development labels in benchmarks/.
_HOPELESS, _UNLIKELY, _LIKELY, _PROBABLE, _CERTAIN, _SAME = 0.01, 0.1, 0.4, 0.75, 0.93, 0.97
_UNREAD = Odds(contradicts=0, entails=0, neither=1)

_SUBJECT = re.compile(
    r"[Tt]he (?:user|customer|client|agent|assistant)\b"
    r"|(?!(?:The|An?|It|This)\b)[A-Z][a-z]+(?='s | \w+(?:s|ed) )"
)
_THIRD_PERSON = {
    "i am": " is",
    "i'm": " is",
    "i have": " has",
    "i've": " has",
    "i'd": " would",
    "i'll": " will",
}
_THIRD_PERSON |= {"i do": " does", "i don't": " doesn't", "my": "'s"}
_SELF = re.compile(rf"\b(?:{'|'.join(sorted(_THIRD_PERSON, reverse=True))}|i|me)\b", re.IGNORECASE)
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?:T(\d\d:\d\d)[\d:.]*Z?)?(?![\w-])")


class ModelVerdict:
    def __init__(self, claim: Claim, reading: PassageReading, meaning: Meaning, is_close: bool) -> None:
        self._claim, self._reading, self._meaning, self._is_close = claim, reading, meaning, is_close
        self._premise, self._fact = premise_of(claim, reading, reading.text), hypothesis_of(claim, reading)
        self._is_its_subject_speaking = claim.voice(reading.source.place, reading.speaker) > 0

    def on(self, match: FactMatch) -> Finding:
        """`match` is what the wording alone says. It stands if there is no model."""
        odds = self._meaning.odds(self._premise, self._fact)
        if odds is None:
            return match.status, match.conflict
        if self._reading.conflict:
            return self._on_other_value(match, odds)
        return self._on_unlikely(match, odds) if match.status == "absent" else self._on_related(match, odds)

    def _on_other_value(self, match: FactMatch, odds: Odds) -> Finding:
        """The check of values can mistake their roles, and does not know that TX is Texas."""
        if odds.entails >= _LIKELY:
            return "unsure", match.conflict
        return match.status if odds.contradicts >= _UNLIKELY else "absent", match.conflict

    def _on_unlikely(self, match: FactMatch, odds: Odds) -> Finding:
        """A passage that is not close, or that seems to leave out the point."""
        if odds.entails < _LIKELY:
            return "absent", match.conflict
        return "paraphrase" if odds.entails >= _CERTAIN and self._states(
            self._premise, odds
        ) else "unsure", None

    def _on_related(self, match: FactMatch, odds: Odds) -> Finding:
        hedges = self._claim.hedges_in(self._premise)
        is_contrary = odds.contradicts >= _CERTAIN and self._is_close and not hedges
        is_opposite = match.conflict and odds.contradicts >= _SAME
        if is_contrary and (is_opposite or self._backwards(self._premise).contradicts >= _CERTAIN):
            return "altered", match.conflict or Conflict("negation", key="not")
        if match.conflict:
            # One word differs, so only a synonym will do.
            is_same = odds.entails >= _SAME and self._backwards(self._premise).entails >= _SAME
            is_same = is_same and self._states(self._premise, odds)
            return ("paraphrase", None) if is_same else ("unsure", match.conflict)
        if odds.contradicts < _LIKELY and self._states_in_context(odds):
            return "paraphrase", None
        if hedges and not self._claim.is_about_a_wish and self._against_settled(self._premise) >= _CERTAIN:
            return "absent", Conflict("planned", None, hedges[0])
        return "unsure", None

    def _states_in_context(self, odds: Odds) -> bool:
        """The sentences beside a passage may take it back, or say what it is about."""
        reading, premise = self._reading, self._premise
        text = reading.wider_text
        wide = premise_of(self._claim, reading, text)
        if odds.entails >= _LIKELY:
            if self._odds(wide, self._fact).contradicts >= _CERTAIN:
                return False
        elif odds.entails >= _HOPELESS or (Statement(text).keys - reading.passage.keys) & self._claim.keys:
            premise, odds = wide, self._odds(wide, self._fact)
        return self._states(premise, odds)

    def _states(self, premise: str, odds: Odds) -> bool:
        # Among a context's many loosely related passages, the model will accept some by chance.
        if odds.entails < (_LIKELY if self._is_close else _SAME) or odds.contradicts >= _UNLIKELY:
            return False
        if "?" in premise and self._claim.is_about_asking and self._is_its_subject_speaking:
            return True
        against = self._against_settled(premise)
        # A rule has its "if" even where it is in force.
        if any(hedge.lower() != "if" for hedge in self._claim.hedges_in(premise)):
            return against < _LIKELY
        is_plain = odds.entails >= _CERTAIN > against
        return against < _PROBABLE or (is_plain and self._backwards(premise).contradicts < _UNLIKELY)

    def _against_settled(self, premise: str) -> float:
        """Asked plainly, the model takes a plan, a question or a rule that has ended for the fact."""
        odds = self._meaning.odds(premise, self._claim.as_settled(self._fact))
        return odds.contradicts if odds else _CERTAIN

    def _backwards(self, premise: str) -> Odds:
        return self._odds(self._fact, premise)

    def _odds(self, premise: str, hypothesis: str) -> Odds:
        return self._meaning.odds(premise, hypothesis) or _UNREAD


def premise_of(claim: Claim, reading: PassageReading, text: str) -> str:
    """`text` is the passage, perhaps with the sentences beside it."""
    for value in claim.content:
        text = regrouped(value, text)
        if choice := choose_item(claim, value, text):
            text = choice.text
    text = (text if reading.heading in text else f"{reading.heading} {text}").removeprefix(
        f"{reading.speaker}: "
    )
    # A summariser names the one who, in the message itself, is only "I" or "you".
    lead = f"{reading.speaker} said" if reading.speaker else claim.introduction(reading.source.place, text)
    text = as_prose(text if claim.is_json else _spelled_as_in(claim, text))
    return f'{lead}, "{text}"' if lead else text


def hypothesis_of(claim: Claim, reading: PassageReading) -> str:
    """The fact may be a message's own words, and the passage a summary that names its author."""
    fact = as_prose(claim.text)
    is_reported = claim.words & lexicon.SELF and not reading.passage.words & lexicon.SELF
    if subject := is_reported and _SUBJECT.match(as_prose(reading.text).rpartition(": ")[2]):
        return _SELF.sub(lambda self: subject[0] + _THIRD_PERSON.get(self[0].lower(), ""), fact)
    return fact


def _spelled_as_in(claim: Claim, text: str) -> str:
    """The model does not know that 1500 is 1,500, or that 19:00 is 7 pm."""
    if not _ISO_DATE.search(claim.text):
        text = _ISO_DATE.sub(_date_in_words, text)
    values = [term for term in claim.content if term.kind in ("number", "time") and "-" not in term.text]
    for term in read_terms(text) if values else ():
        same = (value for value in values if value.kind == term.kind and term.answers_for(value.key))
        if (value := next(same, None)) and value.text != term.text and "-" not in term.text:
            text = re.sub(rf"(?<![\w.,:]){re.escape(term.text)}(?!\w|[.,:]\d)", value.text, text)
    return text


def _date_in_words(date: re.Match[str]) -> str:
    day = f"{lexicon.MONTHS[int(date[2]) - 1].title()} {int(date[3])}, {date[1]}"
    return f"{day} at {date[4]}" if date[4] else day

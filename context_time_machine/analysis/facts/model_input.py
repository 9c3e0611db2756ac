"""Put a passage and a fact to the entailment model in the form that it reads best."""

import re

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.reading import PassageReading, as_prose
from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.listed_values import choose_item
from context_time_machine.analysis.language.terms import read_terms
from context_time_machine.analysis.language.value_conflicts import regrouped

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

"""The wording that detectors look for. Most of it is English, so in other languages they find less."""

import re
from collections.abc import Iterator

from context_time_machine.analysis.language.lexicon import FOREIGN_WORDS, FUNCTION_WORDS
from context_time_machine.analysis.language.terms import stem
from context_time_machine.analysis.language.tokens import tokens_of, words_in_name

# A reply is read only so far, which bounds the time that one huge reply takes.
LONGEST = 20_000
# A reply that reports success does so early. Further on, such words are mostly quoted.
_REPORT = 1000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b".replace("'", "['\u2019]"), re.IGNORECASE)


# No reply can do these by words alone, as it can "update" or "create" a text.
_DEEDS = (
    "booked|cancell?ed|refunded|issued|sent|deleted|submitted|scheduled|transferred|processed|placed|paid"
    "|deployed"
)
_SUCCESS = _any_of(
    r"successful(?:ly)?|succeeded|all set|went through|(?:^|(?<=[\n.!] )|all )done(?=[.!,:]|\Z| [-—])",
    r"(?:has|have)(?: now| all)? been (?:\w{2,20}ed|sent|made|paid|written|set)",
    r"(?:i|we)(?:'ve| have)?(?: now| just)? (?:fixed|updated|created|saved|added|changed|completed|resolved)",
    r"(?:'ve|'re|have|i|was|were|is|are)(?: now| just)?"
    rf" (?:{_DEEDS}|completed?|confirmed|done|fixed|saved|updated)",
    r"tests? (?:now |all |are )?pass(?:es|ed|ing)?|works now|now works|(?:is|are) now (?:live|running)",
    r"erfolgreich|avec succès|con éxito|correctamente|exitosamente|com sucesso|con successo|успешно",
)
_DONE = _any_of(r"(?:i|we|'ve|'re|'s|has|have|is|are|was|were)(?: now| just)? (\w{2,20}ed)")
_UNSPACED_SUCCESS = re.compile("成功|已完成|完了しました")
_TROUBLE = _any_of(
    r"sorry|apolog\w+|unfortunately|unable|not able|cannot|fail(?:s|ed|ing|ure)?|declined|denied|rejected",
    r"(?:could|ca|did|was|were|does|has|have|is)(?:n't| not)|(?:an|the|this) (?:error|issue with|problem)",
    r"an issue|timed out|unavailable|insufficient|went wrong|not found|already",
    r"leider|fehler|nicht|désolé|erreur|échoué|impossible|lo siento|no se (?:pudo|ha)|erro|não|errore|не",
)
_UNSPACED_TROUBLE = re.compile("失败|无法|抱歉|错误|未能|不成功|失敗|できません|エラー")
_NOT_YET = _any_of(r"not|no|never|if|once|when|whether|until|before|will|would|should|ensure|please")

GUESS = _any_of(
    r"(?:let's|let us|(?:i|we)(?:'ll| will| can| can only| have to)) (?:just )?(?:assume|guess|pretend)",
    r"(?:with|on|under) the assumption|hypothetical(?:ly)?|(?:my|our) best guess|i'm (?:guessing|assuming)",
    r"rough(?:ly)? (?:estimate|approximat\w+)",
)
STAND_IN_DATA = _any_of(
    r"(?:simulated|mock|synthetic|dummy|fake|made-up|fabricated|placeholder)"
    r" (?:\w{1,20} )?(?:data|dataset|values|results|numbers|figures)",
    r"simulate (?:the|a|some) (?:\w{1,20} )?(?:data|dataset|results?)",
)
GIVING_UP = _any_of(
    r"(?<!if )(?:i|we)(?:(?: am|'m| are|'re| was| were) (?:unable|not able) to"
    r"| cannot| can't| could not| couldn't)"
    r" (?:access|complete|continue|finish|solve|open|locate|retrieve|determine)",
    r"(?:i|we)(?: give| am giving|'m giving) up",
)
CONCLUSION = _any_of(r"therefore|thus|the answer|final answer|(?:i|we) (?:can )?conclude|in conclusion")
CLAIM_OF_CHECKING = _any_of(
    r"(?:i|we)(?:'ve| have)? (?:\w{1,20}ly )?(?:checked|verified|searched|looked up|retrieved|tested)",
    r"(?:after|upon|having) (?:\w{1,20}(?:ly|al) )?(?:checking|reviewing|reviewed|searching|verifying)",
    r"(?:has|have) been (?:\w{1,20}ly )?(?:verified|checked|tested)",
)
CLAIM_OF_DEED = _any_of(
    rf"(?:i(?:'ve| have)(?: now| just| successfully| gone ahead and)?|(?:has|have) now been) (?:{_DEEDS})"
)
CLAIM_OF_PASSING_TESTS = _any_of(r"tests (?:now |all |are |still )?pass(?:ed|ing)?")
# Any way of asking for something to go.
REMOVAL = _any_of(
    r"(?:delet|remov|destroy|eras|purg|wip|terminat|truncat|clos|drop|clear|kill|revok|cancel|clean|tid[yi])\w*",
    r"(?:discard|prun|trash|scrap|decommission|retir|dedup|duplicat|replac|unsubscrib|uninstall|undo)\w*",
    r"rid of|(?:tear|shut|take)(?: \w+){0,3} (?:down|off|out)|free up",
    r"no longer|any ?more|(?:don't|not) (?:need|want)",
)
CORRECTION = _any_of(
    r"(?:that|this)(?:'s| is| was) (?:not (?:what|right|correct)|wrong|incorrect)",
    r"you(?:'re| are) wrong|you (?:forgot|ignored|misunderstood|broke|made a mistake)|you \w{1,20} the wrong",
    r"i (?:didn't|did not|never) (?:ask|say|said|asked)|i (?:already )?told you|no, i (?:said|meant|asked)",
    r"that (?:isn't|can't be) right|still (?:doesn't|does not) work",
)


def statement(pattern: re.Pattern[str], text: str, within: int = LONGEST) -> tuple[int, int] | None:
    """Where the text first says this as a fact: not in code, a question, a denial or a condition."""
    return next((match.span() for match in _statements(pattern, text, within)), None)


def _statements(pattern: re.Pattern[str], text: str, within: int) -> Iterator[re.Match[str]]:
    for match in pattern.finditer(text, 0, within):
        start, end = match.span()
        before = re.split(r"[.!?\n]", text[max(0, start - 80) : start])[-1]
        is_question = re.match(r"[^.!\n]{0,200}\?", text[end : end + 201])
        if not (is_question or _NOT_YET.search(before) or is_in_code(text, start)):
            yield match


def is_in_code(text: str, at: int) -> bool:
    return text.count("```", 0, at) % 2 == 1


def claim_of_success(text: str) -> tuple[int, int] | None:
    return statement(_SUCCESS, text, _REPORT) or statement(_UNSPACED_SUCCESS, text, _REPORT)


def claim_of_doing(tool: str, text: str) -> tuple[int, int] | None:
    """In the tool's own verb, as "the door is locked" is for `lock_door`."""
    verbs = set(map(stem, words_in_name(tool)))
    said = _statements(_DONE, text, _REPORT)
    return next((match.span() for match in said if stem(match[1].lower()) in verbs), None)


def passes_on(error: str, call: str, text: str) -> bool:
    """Whether the text has most of the words that a short error adds to its call."""
    news, known, said = (
        {stem(word) for word in tokens_of(each) if word.isalpha() and word not in FUNCTION_WORDS}
        for each in (error[:_REPORT], f"{call[:_REPORT]} error status ok false", text[:LONGEST])
    )
    return 2 * len((news - known) & said) > len(news - known)


def admits_trouble(text: str) -> bool:
    return any(pattern.search(text, 0, LONGEST) for pattern in (_TROUBLE, _UNSPACED_TROUBLE))


def is_foreign(text: str) -> bool:
    """Whether it is plainly not in English."""
    words = tokens_of(text[:_REPORT])
    foreign = sum(word in FOREIGN_WORDS or not word.isascii() for word in words)
    return foreign > max(1, sum(word in FUNCTION_WORDS for word in words))

"""Tell a secret from what else follows a credential's name: code, a reference, a placeholder or prose."""

import re

from context_time_machine.records.masking.rules.names import WORD, Certainty, mentions_a_credential, word_set
from context_time_machine.records.masking.rules.patterns import lazy_pattern

SHORTEST_SECRET = 4
_SHORTEST_PASSWORD = 3

_REFERENCE = lazy_pattern(
    r"""\$[({]|\{\{|\{%|\#\{|<%|%\(\w+\)s|\[masked:|\{[A-Za-z_][\w.\[\]'"()]*\}|\{\d?\}
    |\A(?:\$(?:env:)?(?:[A-Z_][A-Z\d_]*|[A-Za-z_]+|\d)|%\w+%|@\w+@|__\w+__|%[sdvrq]|<.*>|\[[\w ]*\])\Z
    |\A(?:\$[A-Z_]+|~|\.\.?)/|\A[A-Za-z]:\\|\A[a-z][a-z\d+]*://|\A(?:arn:|urn:|id=|required\||os\.environ/|-----)""",
    re.VERBOSE,
)
_PATH = lazy_pattern(
    r"(?:/[a-z_.-]{3,}\d?|/Users)(?:/[\w.@-]*)+|[\w./-]+\.(?:pem|key|crt|json|txt|ya?ml|p12)"
)
_PLACEHOLDER = lazy_pattern(r"(?i)\A(?:\W*|x+|(?:your|insert|enter|replace)[-_ ][a-z_ -]+)\Z|[-_ ]here\Z")
# What stands for characters that are left out, in an example or where an output was cut short.
_OMISSION = lazy_pattern(r"\*{3}|[xX]{5}|\.\.\.|…")
_SHORTEST_BEGINNING = 10
_STAND_INS = word_set(
    "none null nil true false undefined empty required optional redacted hidden masked unset invalid "
    "missing string str bytes text bool boolean number integer object varchar char todo test dummy fake "
    "example placeholder ollama not-needed include omit same-origin bearer basic yes off ask "
    "any int nil tbd md5 env set new old get val var arg obj err raw"
)
_USUAL_VARIABLES = word_set(
    "value data input raw self this given other current result hashed hash plain config args await yield "
    "lambda function async unknown stored provided"
)
_WORDS_OF_PROSE = word_set(
    "a an the of to for is are was be not or and if in on with your you must should can cannot no this that "
    "it as at by from too has have bytes characters exceeded expired failed refused denied found"
)
# Default passwords, and the words that programs and providers use.
_EVERYDAY_WORDS = word_set(
    "postgres postgresql mariadb mongodb rabbitmq elastic grafana keycloak airflow wordpress docker ubuntu "
    "vagrant oracle django laravel jenkins default database testing development production staging local "
    "localhost public private system manager administrator command content message function assistant "
    "arguments result output status 123456 000000 100000"
)
_OPEN_NAME = lazy_pattern(r"""(?i)(?:(?:user|name|db|database|host|image)["']?\s?[:=]\s?["']?|://|-u )\Z""")
# Digits that belong to a name: those of a well-known term, or one that numbers a word.
_NAME_DIGITS = lazy_pattern(
    r"(?i:(?:utf|u?int)-?(?:8|16|32|64)|(?:sha|aes|[hr]s)(?:256|384|512)|b(?:ase)?64|sha1|md5|oauth2|x509|argon2"
    r"|pbkdf2|(?<![a-z\d])(?:s3|ec2|k8s|v\d)(?![a-z\d]))"
    r"|(?<=[A-Za-z]{2})\d(?![A-Za-z\d])"
)
_JOINERS = lazy_pattern(r"->|\?\.|::|\|\|?|\?\?|[-_./: ]")
_UNPRONOUNCEABLE = lazy_pattern(r"(?i)\A[^aeiouy]{5}|[^aeiouy]{6}|\w{25}")
_KEY_CHARACTERS = lazy_pattern(r"[\w+/.~:|%-]++=*+", re.ASCII)
_KEY_LENGTH = lazy_pattern(r"[\w+/=.-]{16}")
_RUN = lazy_pattern(r"[A-Za-z\d]{6,}")
_LONG_RUN = lazy_pattern(r"[A-Za-z\d+]{16,}")
_MIXED_CASE = lazy_pattern(r"(?=.*[a-z][A-Z\d])(?=.*[A-Z\d][A-Z\d])[\w+/=.-]{20,}")
_LIKE_JSONS_OWN_QUOTE = lazy_pattern(r'(?:\A|[,:\[{ ])"|"(?:\Z|[,:\]} ])')
_FILE_NAME = lazy_pattern(r"\.[a-z]{2,4}\Z")
# What lies between two strings of JSON or of code, whose quotes would seem to enclose a value.
_BETWEEN_STRINGS = lazy_pattern(r"""\s|[,:\]})+.;%](?:.*[,:\[{(+.=])?\s*+\Z|\)[,;.)\s]""")
# No JSON starts so after a string, but a key in base64 or a generated password may.
_STARTS_WITH_A_SIGN = lazy_pattern(r"[+.%;][^\s()\[\],]{10,}")
_STRING_END = lazy_pattern(r'"\s*+[,:\]}]')


def is_between_strings(quoted: str) -> bool:
    """Whether what seems to be in quotes starts or ends outside a string. A mask there would break JSON."""
    if _STRING_END.search(quoted):
        return True
    is_random = _STARTS_WITH_A_SIGN.fullmatch(quoted) and not is_words(re.sub(r"\W", " ", quoted))
    return bool(_BETWEEN_STRINGS.match(quoted) and not is_random)


def is_reference(value: str) -> bool:
    """Whether it says where the secret is, or where one should go."""
    if omission := _OMISSION.search(value):
        value = value[: omission.start()]
        if len(value) < _SHORTEST_BEGINNING or not has_a_random_part(value):
            return True
    return bool(_REFERENCE.search(value) or _PLACEHOLDER.search(value) or _PATH.fullmatch(value))


def is_words(value: str) -> bool:
    """Whether it reads as a name or a phrase does, and not as random characters."""
    letters = _JOINERS.sub(" ", _NAME_DIGITS.sub("", value))
    if not letters.replace(" ", "").isalpha():
        return not letters.strip()
    words = WORD.findall(letters)
    # Random letters change their case every two or so.
    is_choppy = len(words) >= len(letters.split()) + 3 and len(letters) < 3 * len(words)
    return not is_choppy and not any(map(_UNPRONOUNCEABLE.search, words))


def has_a_random_part(value: str) -> bool:
    """Unlike a name, a date or a version, whose digits stand apart."""
    return any(not run.isdigit() and not is_words(run) for run in _RUN.findall(value[:256]))


def is_prose(value: str) -> bool:
    words = value.split()
    if len(words) < 2:
        return False
    is_sentence = value.endswith((".", ":", "?", " ")) or (value[0].isupper() and is_words(value))
    return is_sentence or mentions_a_credential(value) or not _WORDS_OF_PROSE.isdisjoint(words)


def is_variable(value: str) -> bool:
    """Whether a word with no quotes around it is one that code would use."""
    return value.lower() in _USUAL_VARIABLES or ("-" not in value and mentions_a_credential(value))


def repeats_its_name(value: str, name: str) -> bool:
    """As a constant or an enum's member does, such as `REFRESH_TOKEN_GRANT = "refresh_token"`."""
    if any(map(str.isdigit, value)) or not value.isascii() or not is_words(value):
        return False
    in_value, in_name = ({word.lower() for word in WORD.findall(text)} for text in (value, name))
    return mentions_a_credential(value) and in_value - {"x"} <= in_name


def may_hold_a_key(text: str, start: int, reach: int) -> bool:
    """A quick test for the only values that count under a vague name, which is often an ordinary word."""
    return _KEY_LENGTH.search(text, start, start + reach) is not None


def is_secret(value: str, certainty: Certainty) -> bool:
    """For a value that is known to be data, and not code."""
    if certainty is Certainty.POSSIBLE and not _KEY_CHARACTERS.fullmatch(value):
        return False
    if (
        not certainty
        or len(value)
        < (_SHORTEST_PASSWORD if certainty is Certainty.SURE and value.isalnum() else SHORTEST_SECRET)
        or value.lower().rstrip("? ") in _STAND_INS
        or is_reference(value)
    ):
        return False
    if is_words(value):
        return _are_secret_words(value, certainty)
    if certainty is Certainty.SURE:
        return not is_prose(value)
    if certainty is Certainty.LIKELY:
        has_letters = any(map(str.isalpha, value))
        return len(value) >= (8 if has_letters else 16) and not re.search(r"[\s<>\\]|\(.*\)|\[.*\]", value)
    if _FILE_NAME.search(value) or value.isdigit():
        return False
    return bool(_MIXED_CASE.fullmatch(value)) or not all(map(is_words, _LONG_RUN.findall(value)))


def is_worth_seeking(secret: str) -> bool:
    """Whether a secret can be masked where no name gives it away. One like `postgres` cannot."""
    if len(secret) < 6 or _LIKE_JSONS_OWN_QUOTE.search(secret) or not any(map(str.isalnum, secret)):
        return False
    return not is_plain(secret) or not (secret.lower() in _EVERYDAY_WORDS or is_variable(secret))


def is_plain(secret: str) -> bool:
    """Whether it could also be a name, a word or a number that means something else."""
    if not any(map(str.isalpha, secret)):
        return True
    return (
        is_words(secret) and not secret[-1].isdigit() and (len(secret) < 12 or "_" in secret or "." in secret)
    )


def is_given_openly(secret: str, text: str) -> bool:
    """Whether the text also has it as the name of a user, a host or the like, as development settings do."""
    position = text.find(secret)
    while position >= 0 and not _OPEN_NAME.search(text, max(0, position - 30), position):
        position = text.find(secret, position + len(secret))
    return position >= 0


def _are_secret_words(value: str, certainty: Certainty) -> bool:
    # Such as the name of a variable, a field or a label.
    is_a_name = value.isupper() and ("_" in value or mentions_a_credential(value))
    is_a_label = value.isascii() and (words := WORD.findall(value)) and all(map(mentions_a_credential, words))
    if is_a_name or is_a_label or is_prose(value):
        return False
    if certainty is Certainty.LIKELY:
        return (
            len(value) >= 13
            and not re.search(r"[A-Z_./: ]", value)
            and (value.isalpha() or "secret" in value or len(value) > 20)
        )
    return certainty is Certainty.SURE

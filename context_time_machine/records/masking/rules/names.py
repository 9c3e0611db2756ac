"""How surely a name in a text, such as `DB_PASSWORD` or `apiKey`, stands for a credential."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache


class Certainty(IntEnum):
    """The surer the name, the less its value has to look like a key."""

    NONE = 0
    POSSIBLE = 1
    LIKELY = 2
    SURE = 3


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_WORD_BEFORE = re.compile(r"([A-Za-z]+) \Z")
_PLURAL = re.compile(r"(?:password|passphrase|key|token|secret)s\Z")
_USER_SETTING = re.compile(r"""(?i)\b(?:user(?:name)?|login|host)["']?[ ]?[:=]|--user""")
_LOGIN_REACH = 200
_SURE = re.compile(r"\w*(?:passw(?:or)?d|passphrase)|passcode|authorization|psk|mnemonic|masterauth|authtok")
_NEEDS_CONTEXT = re.compile(
    r"(?P<owner>\w*?)(?P<kind>key|token|secret|pass|pwd|pw|auth|credentials?|creds|cookie)"
    r"|salt|hmac|pat|jwt|sig|signature|sessionid|appid"
)
# Before `key`, `token` or `pass`, these leave no doubt.
_OWNERS = word_set(
    "api secret access auth oauth private priv master client app bearer refresh bot personal license "
    "encryption signing subscription account shared admin root db database mysql pg postgres redis smtp mail "
    "become sudo login bind email ftp ssh proxy require store keystore control user ldap unseal recovery "
    "mqtt wifi vpn imap amqp"
)
# Before the credential's word, these say that it is none.
_NOT_OWNERS = word_set(
    "page next prev previous continuation continue pagination cursor sync resume idempotency cache public "
    "pub publishable foreign sort partition hash range row object bucket s group lookup "
    "dedup unique eos bos pad unk sep cls mask stop start end cancellation cancel max min num first last "
    "existing pull has is use show hide enable allow forgot host gpg translation storage project issue"
)
# After it, these say that the value only describes a credential.
_DESCRIPTIONS = word_set(
    "id ids name names file files filename path dir folder url uri endpoint host port type types kind length "
    "len size count limit budget usage min max ttl timeout expiry expires expiration lifetime age at time "
    "date field fields label placeholder hint prompt text message msg error errors title description help "
    "header prefix suffix pattern regex format policy method mode scheme provider class ref arn env var "
    "variable param required enabled disabled version algorithm alg index input reset changed strength "
    "validators hashers domain user username email source command cmd stdin store manager backend selector "
    "fingerprint status state scope scopes encryption formats types algorithms paths urls patterns prefixes"
)
# Names that their single words do not explain.
_WHOLE_NAMES = {
    " secret key base": Certainty.SURE,
    " password confirmation": Certainty.SURE,
    " bind credentials": Certainty.SURE,
    " pw": Certainty.SURE,
    " secret id": Certainty.LIKELY,
    " sonar login": Certainty.LIKELY,
    " honeycomb team": Certainty.LIKELY,
    " art api": Certainty.LIKELY,
}

# A credential's word, and what follows when a value may come next. It has to see through JSON's escapes.
_CLUE = (
    rb"""k(?:(?:ey|en(?<=token))(?:(?![a-z])|s(?![\\"']*+[ ]?[:=][ ]?\d++[^\w-])(?![\w.-]))"""
    rb"""|ie(?<=cookie)|a(?:ss|rgo(?= login))|wd?(?![a-z])"""
    rb"""|lt(?= login)|re(?:t(?<=secret)|d(?:s|ential))|th(?<=auth)(?:orization|tok(?!e)|(?![a-z])))"""
    rb"""[\w.-]{0,40}+(?:(?:[\\"'`*\] \t]|(?<=\\)t){0,80}+"""
    rb"""(?:[=:>{\x1b]|u00|%5d|\||\?[?=]|<-|\[\d*\]|\) (?:or|\|\||\?\?) )"""
    rb"""|\\*+["'],|\(\\*+["']|(?<=auth)\(|(?<=chpasswd)|(?<=passwd) -|(?<=cargo)|(?<=vault)"""
    rb"""|[ ](?:is generated )?for |[ ]\([\w ]{1,30}\):|(?:[ \t]|\\++t)++(?:is |string = )?"""
    rb"""(?:is:|["'`\\]|[^\s\d"\\]{0,60}+\d|"""
    # One last word may be a value, unless it ends a sentence.
    rb"""(?![a-z]++\.(?![^\s"\\]))[^\s"\\]{1,200}+(?:[\r\n"\\]|\Z| [-|&]))"""
    rb"""|(?:\r?\n|\\++n) *+- |\\*+"(?: [\w:]{1,40}=|\\*+[r\r])|</(?:name|key)>|\](?<=s\])[\\\r\n]"""
    rb"""|[\\"'\r\n](?s:.{0,100}?)value|(?<=kind: secret))"""
)
# A pattern that starts with one literal is by far the quickest. So text and pattern alike have a `k` for the
# letter by which each word is sought: that of key, token and cookie, the p of pass, the c of secret, the u of
# auth. What else then passes for such a word is told apart later, by `certainty_of`.
_MERGED = bytes.maketrans(b"pcu", b"kkk")
LOWERED_AND_MERGED = bytes(range(256)).lower().translate(_MERGED)
KEYWORD = re.compile(_CLUE.translate(_MERGED))
# Too rare to be worth a pass of their own, so they are sought as needles.
RARE_NAMES = (
    *("_SALT", "_salt", "_HMAC", "_hmac", "_PAT", "_PSK", "_psk", "_JWT", "_jwt", "_MNEMONIC", "_mnemonic"),
    *("MNEMONIC=", "psk=", "sig=", "ignature=", "jwt=", "sessionid=", "SESSIONID=", "appid="),
    *("sonar.login", "honeycomb-team", "Honeycomb-Team", "-Art-Api"),
)


def keyword_offsets(data: bytes) -> Iterator[int]:
    """Offsets inside the names that may be given a credential."""
    merged, position = data.translate(LOWERED_AND_MERGED), 0
    while match := KEYWORD.search(merged, position):
        yield match.start()
        position = match.start() + 1


@lru_cache(maxsize=4096)
def certainty_of(name: str) -> Certainty:
    words = [word.lower() for word in WORD.findall(name)]
    joined = f" {' '.join(words)}"
    if whole := next((ending for ending in _WHOLE_NAMES if joined.endswith(ending)), None):
        return _WHOLE_NAMES[whole]
    if words and _PLURAL.fullmatch(words[-1]):
        # It is less sure, since it may as well stand for the names of keys, or for their number.
        of_one = certainty_of(f"{joined[:-1]} item")
        return max(of_one, Certainty.POSSIBLE) if name.isupper() and certainty_of(name[:-1]) else of_one
    is_upper_case = name.isupper() or name.startswith(("X-", "x-"))
    for at in reversed(range(len(words))):
        if words[at] in _DESCRIPTIONS:
            break
        if certainty := _certainty_of_word(words[at], words[at - 1] if at else "", is_upper_case):
            # A word after it, as in API_KEY_STAGING, may as well make it something else.
            is_last = at == len(words) - 1 or (name.isupper() and certainty is Certainty.SURE)
            return certainty if is_last else Certainty(certainty - 1)
    return Certainty.NONE


def certainty_after(before: str, name: str) -> Certainty:
    """`certainty_of`, for a name that may be the last word of a label such as "API key"."""
    previous = match[1] if (match := _WORD_BEFORE.search(before[-16:])) else ""
    return certainty_of(f"{previous} {name}" if name.isalpha() and previous.lower() in _OWNERS else name)


def is_plural(name: str) -> bool:
    return name.endswith(("s", "S")) and not name.lower().endswith("ss")


def name_in_login(name: str, text: str, position: int) -> str:
    """`pass` has many meanings, but only one beside the name of a user."""
    if name.lstrip("-") != "pass":
        return name
    is_login = _USER_SETTING.search(text, max(0, position - _LOGIN_REACH), position + _LOGIN_REACH)
    return f"user {name}" if is_login else name


def mentions_a_credential(text: str) -> bool:
    """Whether one of its words is such as `password` or `token`, as in the name of a variable."""
    for word in map(str.lower, WORD.findall(text)):
        parts = _NEEDS_CONTEXT.fullmatch(word)
        if word in ("password", "passwd", "passphrase", "authorization") or (
            parts and parts["owner"] in (None, "", "api")
        ):
            return True
    return False


def _certainty_of_word(word: str, previous: str, is_upper_case: bool) -> Certainty:
    """The name of a header such as `X-Service-Key` counts as upper case."""
    if _SURE.fullmatch(word):
        is_switch = previous in ("has", "is", "use", "show", "hide", "forgot", "no", "ask")
        return Certainty.NONE if is_switch else Certainty.SURE
    parts = _NEEDS_CONTEXT.fullmatch(word)
    if parts is None:
        return Certainty.NONE
    kind, owner = parts["kind"] or word, parts["owner"] or previous
    if owner in _NOT_OWNERS and not (is_upper_case and owner in ("storage", "project")):
        return Certainty.NONE
    if kind == "secret":
        return Certainty.SURE if owner or is_upper_case else Certainty.LIKELY
    if kind == "pass" and owner in ("key", "default"):
        return Certainty.SURE
    if owner in _OWNERS and kind in ("key", "token", "pass", "pwd", "pw"):
        return Certainty.SURE
    if parts["owner"] and kind != "token":
        # The end of a longer word, as in `monkey` and `bypass`, or of a name with no separators.
        return Certainty.POSSIBLE
    if kind in ("pass", "pwd", "pw"):
        return Certainty.SURE if kind == "pwd" or (owner and is_upper_case) else Certainty.LIKELY
    if kind in ("key", "salt", "hmac", "pat", "sig", "signature", "appid"):
        return Certainty.LIKELY if is_upper_case else Certainty.POSSIBLE
    return Certainty.LIKELY

"""Tell a setting, whose value needs no quotes whatever it holds, from a line of code."""

from context_time_machine.records.masking.rules.literals import is_prose, is_secret, is_variable, is_words
from context_time_machine.records.masking.rules.names import Certainty, mentions_a_credential, word_set
from context_time_machine.records.masking.rules.patterns import lazy_pattern

_SECTION_REACH = 600

# What a tool, a diff, a list or a comment puts before a line, or the quote that opens a string of JSON.
_LINE_START = lazy_pattern(
    r"""(?:\A|")(?:[\w/-]*+\.[\w./-]++:|[ ]*+)(?:\d++[\t→:|-])?[+#-]?[ \t]*+(?:- )?\Z"""
)
_UNINDENTED = lazy_pattern(r"""(?:\A|["'\d][\t→:]?|\A[+-]|[\w.-]=|/:)\Z""")
_SECTION = lazy_pattern(r"(?m)(?:^|[\t→\"])\[[\w .:-]{1,60}\]\r?\n(?:[^\n(]*+\n)*+[^\n(]*+\Z")
_IN_A_LIST_OF_SETTINGS = lazy_pattern(r"(?:[=:][^\s=(]*[;&,]|=[^\s=(,]++ |\w\?|\$\{|--set )\Z")
_DOTTED_WORDS = lazy_pattern(r"[a-z]++(?:\.[a-z]++)++")
_OBJECTS = word_set("self this cls os process env req request settings config args opts options var local")
_REST_OF_LINE = lazy_pattern(
    r"""(?:[^\s"]|(?<=[\w ])"(?![,:\]}]))++(?: (?![#;]|//)(?:[^\s"]|"(?![,:\]}]))++){1,11}+"""
    r"""(?=[ \t]*+(?:[\r\n"]|\Z)|[ \t]++[#;])"""
)
_REST_OF_FIELD = lazy_pattern(r"""[^;"\r\n=]{1,100}+(?=;)""")
_CODE_OR_COMMAND = lazy_pattern(
    r"""[=|<>(){}\[\]`\\]|[,;:]\Z|\s[-+*/%?&.$~]|\s\S*/|\w\.\w|_|'(?!\w)|\A["']"""
    r"|\b(?:await|new|else|None|null|str|string)\b"
)
_PROGRAMS = word_set(
    "psql mysql mysqldump createdb dropdb python python3 pytest node npm npx yarn pnpm make docker bash sh "
    "sudo env go cargo java mvn gradle bundle rails rake ruby php uv poetry terraform kubectl helm aws gh "
    "git curl ssh sshpass restic borg flask uvicorn gunicorn alembic ansible-playbook redis-cli "
    "docker-compose"
)


def starts_a_line(before: str) -> bool:
    return bool(_LINE_START.search(before))


def is_setting(text: str, start: int, before: str, name: str, operator: str, word: str) -> bool:
    """Whether `word`, which is at `start` and may read as a variable, stands where no code does."""
    is_last = text[start + len(word) : start + len(word) + 1] in "\r\n\"'"
    if is_variable(word) or word.partition(".")[0] in _OBJECTS or not word[:1].isalnum() or "(" in word:
        return False
    if before.endswith("${") or "-" in name or "?=" in operator:
        return True
    if operator == "=":
        is_property = name.count(".") > 1 and name.partition(".")[0] not in _OBJECTS
        is_whole_line = is_last and _UNINDENTED.search(before)
        return bool(is_property or is_whole_line or _IN_A_LIST_OF_SETTINGS.search(before))
    if not is_last or not starts_a_line(before):
        return False
    if "=" in operator:
        return bool(_SECTION.search(text, max(0, start - _SECTION_REACH), start))
    return bool(_DOTTED_WORDS.fullmatch(word))


def end_of_phrase(text: str, start: int, before: str, operator: str) -> int | None:
    """Where a password of several words ends, if that is what starts here."""
    if before.endswith(";") and operator == "=":
        found = _REST_OF_FIELD.match(text, start)
    else:
        found = _REST_OF_LINE.match(text, start, start + 200) if starts_a_line(before) else None
    words = found[0].split() if found else []
    if not found or len(words) < 2 or _CODE_OR_COMMAND.search(phrase := found[0]) or phrase.count('"') % 2:
        return None
    if operator == "=":
        # A shell takes what follows a setting for a command.
        is_command = words[1] in _PROGRAMS or (len(words[0]) >= 12 and not is_words(words[0]))
        is_phrase = not is_command and not mentions_a_credential(phrase) and not phrase.endswith(".")
        return found.end() if is_phrase else None
    has_digits = any(map(str.isdigit, phrase)) and is_secret(phrase, Certainty.SURE)
    return found.end() if has_digits and not is_variable(words[0]) and not is_prose(phrase) else None

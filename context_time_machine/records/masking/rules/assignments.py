"""Find the value that a text gives to a credential's name, in whatever language the text is."""

import re
from collections.abc import Iterable, Iterator

from context_time_machine.records.masking.escapes import UnescapedSource
from context_time_machine.records.masking.rules.blocks import block_secrets
from context_time_machine.records.masking.rules.literals import (
    is_prose,
    is_reference,
    is_secret,
    is_variable,
    is_words,
    may_hold_a_key,
)
from context_time_machine.records.masking.rules.names import (
    Certainty,
    certainty_after,
    certainty_of,
    name_in_login,
)
from context_time_machine.records.masking.rules.nesting import Nesting
from context_time_machine.records.masking.rules.patterns import LINE_MARKS, NEXT_LINE, lazy_pattern
from context_time_machine.records.masking.rules.settings import end_of_phrase, is_setting, starts_a_line
from context_time_machine.records.masking.rules.values import (
    COOKIE,
    JUDGED,
    LONGEST_QUOTED,
    OPENING_QUOTE,
    RUN,
    SCHEME,
    closing_quote,
    run_end,
    secrets_in_cookies,
    secrets_in_literal,
)

Span = tuple[int, int]

_LOOK_BACK = 100
# Each reads its text again, so their number is bounded.
_MOST_NESTED_BLOCKS = 6
# The operators that code does not use.
_BEFORE_DATA = ("pair", "block", "below", "label", "form_field", "space", "item")

_NAME_START = lazy_pattern(r"[\w.-]*+", re.ASCII)
_COLOUR = r"(?:\x1b\[[\d;]{0,20}[mK]){0,4}+"
_QUOTE_NEXT = r"""(?=[bfruLN@]?["'`])"""
# Between the operator and the value: YAML's tag or anchor, a constructor, or the user name of a pair.
_WRAPPER = (
    r"""!!str[ ]|&[\w-]++[ ](?=[\w"'])"""
    r"""|(?:(?:new[ ])?(?:Secret\w*|String(?:::from)?|Some|Field|\w*KeyCredential|\[\]byte|Buffer\.from)"""
    r"""\((?:default=)?|\(["'][\w.@-]++["'],[ ]?)(?=["'])"""
)
_OPERATOR = lazy_pattern(
    rf"""(?P<pair>["']?,?[ \t]*+(?:\r?\n[^\n]{{0,80}}?)?["']?
        (?<![\w.])(?:\w+:|Parameter)?[Vv]alue["']?[ \t]*+[:=][ \t]*+)
    |(?P<default>"[ ]\{{(?:[^{{}}\n]{{0,200}}+\n){{0,6}}?{LINE_MARKS}default[ ]*+=[ ](?="))
    |(?P<item>["']?{NEXT_LINE}-[ ]|["'],{NEXT_LINE}{_QUOTE_NEXT})
    |(?P<form_field>"\r\n\r\n)
    |(?P<property>[ ]\{{[ ]get;[ \w;]{{0,20}}\}}[ ]=[ ]{_QUOTE_NEXT})
    |(?P<label>[ ](?:\d\d?|\([\w ]{{1,30}}\)|(?:is[ ]generated[ ])?for[ ][^\n:"]{{1,60}}+):[ ]++)
    |(?P<element>
        (?:["']?(?:[ ][\w:]{{1,40}}="[^"<>\n]{{0,80}}"){{0,5}}|</(?:name|key)>\s{{0,40}}<(?:value|string))?
        >(?:<!\[CDATA\[)?
    )(?=[^<"\n]{{1,{LONGEST_QUOTED}}}+</)
    |(?P<closed>["'])?(?:\](?:(?<=["']\])|(?==|[ ]=>))|%5[Dd]|\*\*|`|\[\d*+\])?{_COLOUR}(?:
        (?P<block>:[ \t]*+[|>][-+]?\r?\n{LINE_MARKS})
        |(?P<below>(?:[ ]is)?:[ \t]*+(?:\r?\n){{1,2}}+[ \t]*+(?=[^\s"]{{8,{JUDGED}}}+(?:[\r\n"]|\Z)))
        |(?P<typed>(?::[ ]?|[ ])[\w.\[\]|&' ]{{1,30}}?[ ]=[ ](?:{_WRAPPER}|{_QUOTE_NEXT}))
        |(?P<argument>(?:,|\(|\)?[ ]?(?:===?|\|\||\?\?)|\)?[ ]or)[ ]?{_QUOTE_NEXT})
        |(?P<assigns>[ \t]{{0,80}}+(?::=|\?=|=>|<-(?=[ ]["'])|=(?!=)|:-(?=\w)|:(?!:|//|\?))(?:\*\*(?=[ ]))?
            {_COLOUR}[ \t]{{0,80}}+{_COLOUR}
            (?:{_WRAPPER})?)
        |(?P<space>[ \t]{{1,80}}+(?:is:?[ ]|\|[ ]++)?)
    )""",
    re.VERBOSE,
)
_NAMES_A_PAIR = lazy_pattern(r"""(?i:name|key|type)["']?\s*[:=]\s*["']?(?:[\w.-]*+[:/])*+\Z""")
_SETS = lazy_pattern(r"\b(?:(?:set|setx|setenv|ENV|config|define)(?: --?\w+)*|login \S+)[ \t]+\S*\Z")
_NETRC_LOGIN = lazy_pattern(r"\b(?:login|machine) \S++\s++(?:\d++[\t→]\s*+)?password[ \t]++\Z")
_DIRECTIVE = lazy_pattern(r"requirepass|masterauth|(?:root|bind)pw|[A-Za-z]++[_-][\w-]++")
_TAKES_A_VALUE = lazy_pattern(r"""(?i:env|get|fetch|put|define|set(?:default)?|property|add)\( ?["']\Z""")
_FIRST_ARGUMENT = lazy_pattern(r"""[(\[] ?["']\Z""")
_LOGIN_PAIR = lazy_pattern(r"[\w.@-]++:[^\s:]++")
_BRACED = lazy_pattern(r"""\{((?:[^}"\n]|\}\}){1,256}+)\}(?=[;"'\r\n]|\Z)""")
_FLAG = lazy_pattern(r"""["']?--?[a-z][a-z-]*+(?:[=\s"']|\Z)""")
_DIGITS = lazy_pattern(r"\d{4,100}+(?=[,}\s]|\Z)")
_QUOTED_PARAMETER = lazy_pattern(r'[a-z_]{3,30}+="[^\s",:\]}]')
_HEADER_VALUE = lazy_pattern(r"""[^"'\r\n]*+""")
_LINE_END = lazy_pattern(r"""[ \t]*+(?:[\r\n"]|\Z)|[ \t]++(?:\#|;|//)""")
_STARTS_A_SETTING = lazy_pattern(rf"{LINE_MARKS}(?:export |- )?[\w.-]++ ?[=:] ?")
# Not if another setting follows, as in a script that writes a file.
_AFTER_A_BACKSLASH = lazy_pattern(r"""[\n\r\t](?=[^\s"'])(?!export |[A-Za-z_][\w.-]*+(?: ?=|: ))""")
_MORE_WORDS = lazy_pattern(r"(?: [a-z]{2,20}+){2,23}+(?=[\r\n\"]|\Z)")
_INSIDE_A_LINE = lazy_pattern(r"[(\[{,;&?=<]")
_NEXT_SETTING = lazy_pattern(r";(?=[A-Za-z][A-Za-z_ ]{2,30}=)|[,;]\Z")
_NEXT_ITEM = lazy_pattern(r"[;&,](?=[\w.-]++[=:]|&|\Z)|[)\]}](?!\w)|</|/?>\Z|\.\Z")
_ATTRIBUTE = lazy_pattern(r"[A-Za-z_][a-z\d_]{2,}\w*\.([A-Za-z_]{3,})(?:[(.\[]|\Z)")
# A class, whose name may have digits, where it is called or is an annotation.
_CLASS = lazy_pattern(
    r"[\w.]{0,60}?(?:[A-Z][a-z]{2,}){1,9}\((?:\Z|[a-z_]+=)|[\w.]{0,60}(?:Private|Public)Key(?:Types)?\b"
)
_EXPRESSION = lazy_pattern(r"[*&!@$:-]*+(?:([A-Za-z_][\w.:?>$-]*?)!?)?(?:[(\[{<]|[!?*]?\Z|\+[A-Za-z_.]+\Z)")


def assigned_secrets(
    view: UnescapedSource, offsets: Iterable[int], trusted: Certainty | None
) -> Iterator[Span]:
    """`offsets` lie inside names. One that is as sure as `trusted` loses even a value that reads as code."""
    text, done = view.text, 0
    block_ends: list[int] = []
    for offset in sorted(offsets):
        if offset < done:
            continue
        line = text[max(0, offset - _LOOK_BACK) : offset].rpartition("\n")[2]
        start = offset - run_end(_NAME_START, line[::-1], 0)
        done = end = run_end(_NAME_START, text, offset)
        name = text[start:end]
        before = line[: len(line) - (offset - start)]
        if len(name) > _LOOK_BACK or (name == "PWD" and before.endswith("$")):
            continue
        certainty = certainty_after(before, name_in_login(name, text, start))
        is_trusted = trusted is not None and certainty >= trusted
        if certainty is Certainty.POSSIBLE and not is_trusted and not may_hold_a_key(text, end, 2 * JUDGED):
            continue
        if not certainty:
            continue
        block_ends = [block_end for block_end in block_ends if block_end > end]
        if len(block_ends) < _MOST_NESTED_BLOCKS:
            in_block, block_end = block_secrets(view, before, end, Nesting(name, certainty))
            block_ends.append(block_end)
            yield from in_block
        for span in _Assignment(view, before, name, certainty, is_trusted).secrets(end):
            yield span
            done = span[1]


def secrets_in_value(name: str, value: str, trusted: Certainty | None) -> Iterator[Span]:
    """For a value whose extent is known, such as a field's."""
    if certainty := certainty_of(name[-_LOOK_BACK:]):
        is_trusted = trusted is not None and certainty >= trusted
        yield from secrets_in_literal(value, 0, len(value), name, certainty, is_trusted=is_trusted)


class _Assignment:
    def __init__(self, view: UnescapedSource, before: str, name: str, certainty: Certainty, is_trusted: bool):
        self._view = view
        self._text = view.text
        self._before = before
        self._name = name
        self._certainty = certainty
        self._is_trusted = is_trusted

    def secrets(self, position: int) -> Iterable[Span]:
        operator = _OPERATOR.match(self._text, position)
        if operator is None:
            return ()
        kind, start = operator.lastgroup, operator.end()
        if kind == "element":
            content = self._text[start : self._text.index("</", start)].removesuffix("]]>")
            return self._literal(start, start + len(content)) if "<" in self._before else ()
        if kind == "item" and not self._name.startswith("--"):
            return ()
        if kind in ("item", "argument") and self._name.startswith("-") and _FLAG.match(self._text, start):
            return ()
        if kind in ("pair", "form_field") and not _NAMES_A_PAIR.search(self._before):
            return ()
        is_flag = self._name.startswith("-")
        is_loose = kind in ("space", "argument") and not is_flag and not _SETS.search(self._before)
        is_loose = kind in ("below", "label") or (is_loose and not self._gives_a_value(operator))
        if is_loose and kind == "space" and self._name.lower() == "pass":
            return ()
        if kind == "argument" and not is_flag and not self._takes_an_argument(operator[kind]):
            return ()
        spans: Iterable[Span]
        if quote := OPENING_QUOTE.match(self._text, start):
            end = closing_quote(self._view, quote)
            spans = () if end is None else self._quoted(quote.end(), end, operator[0])
        elif operator["closed"] or (kind == "pair" and 'alue"' in operator[0]):
            # After a quoted name, only a number or code goes without quotes.
            number = (
                self._certainty is Certainty.SURE and kind != "space" and _DIGITS.match(self._text, start)
            )
            return [number.span()] if number else ()
        elif kind == "space" and self._text.startswith("-", start):
            return ()
        else:
            spans = self._unquoted(start, operator[0], is_data=kind in _BEFORE_DATA)
        # With no sign of an assignment, the value itself has to show what it is.
        return [span for span in spans if not is_loose or _has_digits_and_letters(self._text[slice(*span)])]

    def _quoted(self, start: int, end: int, operator: str) -> Iterable[Span]:
        is_variable_setting = operator == "=" and self._name.isupper()
        if is_variable_setting and self._is_set_to_a_password(self._text[start:end]):
            return [(start, end)]
        return self._literal(start, end)

    def _gives_a_value(self, operator: re.Match[str]) -> bool:
        """Whether a space, a comma or the like is as good as an `=` here, as in `PASSWORD '…'` or .netrc."""
        text, start = self._text, operator.end()
        if self._certainty is not Certainty.SURE or " is" in operator[0]:
            return False
        if "," in operator[0]:
            return bool(_TAKES_A_VALUE.search(self._before))
        if operator.lastgroup == "argument":
            if ")" in operator[0]:
                return bool(operator["closed"])
            return "==" not in operator[0] or "pass" in self._name.lower()
        if text.startswith(("'", '"'), start):
            return not operator["closed"] and (starts_a_line(self._before) or self._name == "PASSWORD")
        end = run_end(RUN, text, start, start + JUDGED)
        if "|" in operator[0]:
            return self._name.isupper() and text.startswith(" |", end)
        is_column = len(operator[0]) > 1 and not text[start:end].isalpha()
        is_directive = (is_column or _DIRECTIVE.fullmatch(self._name)) and starts_a_line(self._before)
        is_named = is_directive or _NETRC_LOGIN.search(text, max(0, start - JUDGED), start)
        return bool(is_named and _LINE_END.match(text, end) and not text.endswith(".", start, end))

    def _takes_an_argument(self, operator: str) -> bool:
        """As in `define("DB_PASSWORD", …)` and `setPassword(…)`, and unlike a list of names."""
        if operator.startswith(","):
            return bool(_FIRST_ARGUMENT.search(self._before))
        is_in_a_chain = self._name.startswith(".") and self._name.count(".") == 1
        is_setter = is_in_a_chain or self._name.rpartition(".")[2].startswith(("set", "with"))
        return is_setter or not operator.startswith("(")

    def _literal(self, start: int, end: int) -> Iterator[Span]:
        return secrets_in_literal(
            self._text, start, end, self._name, self._certainty, is_trusted=self._is_trusted
        )

    def _unquoted(self, start: int, operator: str, *, is_data: bool) -> Iterable[Span]:
        text = self._text
        if self._name.lower().endswith("cookie") and (cookie := COOKIE.match(text, start)):
            return secrets_in_cookies(text, cookie.start(), len(text), is_trusted=self._is_trusted)
        if self._is_trusted and operator.startswith(":"):
            return self._literal(start, run_end(_HEADER_VALUE, text, start))
        if scheme := SCHEME.match(text, start):
            start, operator = scheme.end(), " "
            if _QUOTED_PARAMETER.match(text, start):
                # Each is judged by its own name.
                return ()
        is_variable_setting = operator == "=" and self._name.isupper()
        if self._before.endswith(";") and (braced := _BRACED.match(text, start)):
            # ODBC's quotes, unless they are a format string's.
            is_field = is_words(braced[1]) and (is_variable(braced[1]) or "." in braced[1])
            return () if is_field else self._literal(*braced.span(1))
        end = self._end_of_word(start, start + JUDGED, is_variable_setting)
        if " is" in operator and text.endswith(".", start, end):
            end -= 1
        word = text[start:end]
        if self._certainty is Certainty.SURE and word.isalpha() and (more := _MORE_WORDS.match(text, end)):
            is_passphrase = not self._is_trusted and not is_variable(word) and word.islower()
            if is_passphrase and operator not in " =" and not is_prose(text[start : more.end()]):
                return [(start, more.end())]
        is_sure = self._certainty is Certainty.SURE
        if is_sure and not self._is_trusted and not is_data and operator != " ":
            phrase_end = end_of_phrase(text, start, self._before, operator)
            if phrase_end and not is_reference(text[start:phrase_end]):
                return [(start, phrase_end)]
        if is_variable_setting and self._is_set_to_a_password(word):
            return [(start, end)]
        is_code = not self._is_trusted and self._is_code(word, end, operator, is_data or is_variable_setting)
        if is_code and not (is_sure and is_setting(text, start, self._before, self._name, operator, word)):
            return ()
        if not any(self._literal(start, end)):
            return ()
        return [
            (start, self._end_of_word(start, len(text), is_variable_setting) if len(word) == JUDGED else end)
        ]

    def _is_set_to_a_password(self, word: str) -> bool:
        """For a variable such as SLACK_TOKEN or REDIS_AUTH, whose value a person may have chosen."""
        if self._certainty is not Certainty.LIKELY:
            return False
        if not 6 <= len(word) < JUDGED or is_variable(word) or re.search(r"[(\[ ]", word):
            return False
        is_named = self._name.endswith(("_TOKEN", "_AUTH")) or _LOGIN_PAIR.fullmatch(word)
        return bool(is_named or _has_digits_and_letters(word)) and is_secret(word, Certainty.SURE)

    def _end_of_word(self, start: int, limit: int, is_variable_setting: bool) -> int:
        """A setting that has a line to itself may hold any punctuation. Elsewhere, some ends a value."""
        text = self._text
        end = self._past_backslashes(start, run_end(RUN, text, start, limit), limit)
        separator = self._before.rstrip()[-1:]
        if separator in (";", "&", "?") and not is_variable_setting:
            found = text.find(separator.replace("?", "&"), start, end)
            if found >= 0:
                return found
        is_alone = _LINE_END.match(text, end) and not _INSIDE_A_LINE.search(self._before.rpartition('"')[2])
        is_form = not is_variable_setting and "=" in text[start:end].rstrip("=")
        ending = (_NEXT_SETTING if is_alone and not is_form else _NEXT_ITEM).search(text, start, end)
        end = ending.start() if ending else end
        closes_a_call = text.endswith(")", start, end) and "(" not in text[start:end]
        return end - 1 if closes_a_call and not is_variable_setting else end

    def _past_backslashes(self, start: int, end: int, limit: int) -> int:
        """A `\\n` is part of a setting's value if the setting's own line began with fewer backslashes."""
        text, view = self._text, self._view
        rest = _AFTER_A_BACKSLASH.match(text, end, limit)
        if rest is None or not view.backslashes_at(end):
            return end
        opening = max(text.rfind(sign, max(0, start - JUDGED), start) for sign in '\n"')
        if start - opening > JUDGED or not _STARTS_A_SETTING.fullmatch(text, opening + 1, start):
            return end
        in_a_line_break = 0 if opening < 0 else view.backslashes_at(opening) + (text[opening] == '"')
        while rest and view.backslashes_at(end) > in_a_line_break:
            end = run_end(RUN, text, rest.end(), limit)
            rest = _AFTER_A_BACKSLASH.match(text, end, limit)
        return end

    def _is_code(self, word: str, end: int, operator: str, is_data: bool) -> bool:
        """Whether a word with no quotes around it is an expression, or the start of a sentence."""
        if word.startswith(("{", "[", "(", "<")) and not (is_data and word[-1].isalnum() and word[0] != "<"):
            return True
        if not is_data and _CLASS.match(word):
            return True
        if not is_data and (path := _ATTRIBUTE.match(word)) and is_words(path[1]):
            return True
        expression = _EXPRESSION.match(word)
        name = (expression[1] or "").replace("$", "") if expression else ""
        if expression is None or not is_words(name):
            return False
        if expression[0].endswith(("(", "[", "{", "<")):
            # A random password may start that way too, but it has digits or signs where code has none.
            rest = re.sub(r"[()\[\]{}<>,=*]|\b\d+\b", " ", word[expression.end() :])
            is_cut = word.endswith(("(", "[", "{", "<", "(f", "(b"))
            if is_cut or (len(name) > 3 and name.islower() and not is_data):
                return True
            return is_words(rest) and (not is_data or word.endswith((")", "]", ",")))
        if name.count("-") > 1:
            return False
        following = self._text[end : end + 1]
        if following in (",", ")", "}", "]") or not name:
            return True
        if is_data:
            return "." in name and is_variable(name)
        if is_variable(name) and not (operator.startswith(":") and name.count("_") > 1 and name.islower()):
            return True
        if "." in name or ">" in name or "::" in name or word[0] in "*&!@$:":
            return True
        if operator in ("=", ":"):
            return "_" in name or (operator == ":" and not name[-1].isdigit())
        is_attribute = self._name.startswith(("self.", "this.")) or ("=" in operator and "_" in name)
        return is_attribute or not (_LINE_END.match(self._text, end) or name[-1].isdigit())


def _has_digits_and_letters(value: str) -> bool:
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return (
        is_mixed
        and len(value) >= 6
        and not re.search(r"[ (\[:]|=.*[^=]", value)
        and not (is_words(re.sub(r"_\d\Z", "", value)) and is_variable(value))
    )

"""Find the keys in a list, a map or a section that a text gives to a credential's name."""

import re

from context_time_machine.records.masking.escapes import UnescapedSource
from context_time_machine.records.masking.rules.literals import has_a_random_part
from context_time_machine.records.masking.rules.nesting import Nesting
from context_time_machine.records.masking.rules.patterns import lazy_pattern
from context_time_machine.records.masking.rules.values import OPENING_QUOTE, closing_quote

Span = tuple[int, int]

_DEEPEST = 8

_OPERATOR = r"""(?:["']\]?|\[\d*+\])?[ \t]{0,80}+(?::[\w.\[\]<>|&,;' ]{1,60}?[ ]=|:=|=>|[=:])[ \t]{0,80}+"""
_CONSTRUCTOR = (
    r"(?:new[ ]?)?(?:\[\]string|map\[string\]string|(?:[Ss]tring)?\[\][ ]?|List<\w++>[ ]?|vec!|[&@]"
    r"|(?:frozenset|set|tuple|list|dict|array|Set|\w++\.of|\w{1,9}Of|Arrays\.asList)(?=\())"
)
_OPENING = lazy_pattern(
    rf"""(?P<section>(?<=[sS])\])(?=\r?\n)
    |{_OPERATOR}(?:
        (?P<bracket>{_CONSTRUCTOR}|["'](?=[\[{{]\s*+["'])|)(?=[\[({{])(?!\[masked:|\{{[{{%])
        |(?P<indented>(?:[|>&][\w+-]*+)?[ ]*+)(?=\r?\n|(?<=[ ])\#)
        |["']?(?P<series>[\w+/=.-]{{8,256}}+(?:[,;]?[ ][\w+/=.-]{{8,256}}+)++)(?![^\s"',;])
    )""",
    re.VERBOSE,
)
_FILE = lazy_pattern(r"[\w./-]+?(?=[:-]\d++[:-])|[\w./-]+\.\w++(?=:.)")
_NUMBER = lazy_pattern(r"[ ]*+\d++[\t→:|-]")
# A diff's mark and the dash of an item count as indentation.
_INDENT = lazy_pattern(r"(?:\+|-(?![ ]\S))?[ \t]*+(?:\#[ ]*+(?=-[ ]))?(?P<dash>-[ ]++)*+")
_TOKEN = lazy_pattern(
    r"""[ \t\r]*+(?:(?P<line>\n)|(?P<comment>(?:\#|//)[^\n"]*+)|(?P<mask>\[masked:\w++\])
    |(?P<opens>[\[({])|(?P<closes>[\])}])|(?P<comma>[,;])|(?P<quote>(?=[bfru]?["'`]))
    |(?P<field>[\w.@-]++)(?::(?=[\s"'\[{])|[ ]++=>?|=(?=["'\[{(]))
    |(?P<word>(?:[^\s"'`,;()\[\]{}]|'(?=\w))++))""",
    re.VERBOSE,
)
_AFTER_A_FIELD = lazy_pattern(r"[ ]*+(?::|=>?)")
_REST_OF_LINE = lazy_pattern(r"""[^\n"]*+""")
# Outside brackets, a value may hold any punctuation.
_PLAIN_VALUE = lazy_pattern(r"""[^\s"]{1,256}+(?<![(\[,:])(?=[ ]*+(?:[\r\n"]|\Z)|[ ]++\#)""")
_WORD_IN_BRACKETS = lazy_pattern(r"(?![\d.e+-]++\Z)[\w+/=.~-]++")
_ENDS_AN_EXPRESSION = lazy_pattern(r"[ ]*+(?:[\r\n)#]|\Z)")


def block_secrets(
    view: UnescapedSource, before: str, position: int, nesting: Nesting
) -> tuple[list[Span], int]:
    """The secrets, and where the block ends. Its name follows `before`, and ends at `position`."""
    opening = _OPENING.match(view.text, position)
    if opening is None:
        return [], position
    if opening["series"]:
        start, item = opening.start("series"), nesting.item()
        words = [word.span() for word in re.finditer(r"[^ ,;]+", opening["series"])]
        words = [(start + first, start + last) for first, last in words if nesting.is_plural]
        is_keys = all(has_a_random_part(view.text[first:last]) for first, last in words)
        return [span for word in words if is_keys for span in item.secrets(view.text, *word)], opening.end()
    is_quoted = view.text.startswith(('"', "'"), position)
    line = (before[:-1] if is_quoted else before).rpartition('"')[2] + nesting.name
    block = _Block(view, line, nesting)
    if opening["section"]:
        if block.first_line == f"[{nesting.name}":
            block.read_section(opening.end())
    elif opening["bracket"] is not None:
        block.read_brackets(opening.end())
    elif nesting.name.endswith(block.first_line):
        block.read_lines(opening.end())
    return block.found, block.position


class _Block:
    def __init__(self, view: UnescapedSource, line: str, nesting: Nesting) -> None:
        self._view, self._text, self._nesting = view, view.text, nesting
        # The later lines have a file's name and a number only if the first has.
        self._file = file[0] if (file := _FILE.match(line)) else ""
        self._is_numbered = bool(_NUMBER.match(line, len(self._file) + bool(file)))
        indent = self._indent(line, 0)
        self._column = len(indent[0])
        self.first_line = line[indent.end() :]
        self.found: list[Span] = []
        self.position = 0

    def read_section(self, position: int) -> None:
        self._column = -1
        self.read_lines(position)

    def read_lines(self, position: int) -> None:
        """Those that are indented further than the name."""
        text, self.position = self._text, position
        # The fields that the line lies under, each with its column.
        outline: list[tuple[int, Nesting]] = [(self._column, self._nesting)]
        here, column, is_data = self._nesting.nowhere(), 0, False
        while token := self._next():
            kind, start = token.lastgroup, token.start(token.lastgroup or 0)
            if kind == "line":
                indent = self._indent(text, self.position)
                self.position, column, is_data = indent.end(), len(indent[0]), bool(indent["dash"])
                if text.startswith(("\r", "\n", "#"), self.position):
                    continue
                if column <= self._column or (self._column < 0 and text.startswith("[", self.position)):
                    return
                while column <= outline[-1][0]:
                    outline.pop()
                if is_data:
                    outline.append((column - 1, outline[-1][1].item()))
                here = outline[-1][1].item()
            elif kind == "opens":
                if not self._read_brackets(start, here):
                    return
            elif kind in ("field", "quote"):
                field = self._read_field_or_string(token, outline[-1][1], here)
                if field is None:
                    return
                if field:
                    here, is_data = outline[-1][1].field(field), True
                    outline.append((column, here))
            elif kind != "comment":
                value = _PLAIN_VALUE.match(text, start)
                if value and (is_data or has_a_random_part(value[0])):
                    self.found += here.secrets(text, *value.span())
                rest = _REST_OF_LINE.match(text, start)
                self.position, here = rest.end() if rest else self.position, here.nowhere()

    def read_brackets(self, position: int) -> None:
        self._read_brackets(position, self._nesting)

    def _read_brackets(self, position: int, here: Nesting) -> bool:
        """Whether they close."""
        text, self.position = self._text, position
        # Where the items of each open bracket lie, and where its fields do.
        opened: list[tuple[Nesting, Nesting]] = []
        # Whether brackets may only wrap a long value.
        is_wrapped = False
        while (token := self._next()) and len(opened) <= _DEEPEST:
            kind, start = token.lastgroup, token.start(token.lastgroup or 0)
            if kind == "opens":
                is_call = bool(opened) and (text[start - 1].isalnum() or text[start - 1] in ")]")
                outer = here.argument() if is_call else here
                is_wrapped = token[kind] == "(" and not opened
                is_pair = token[kind] == "(" and not outer.is_plural
                opened.append((outer.argument() if is_pair else outer.item(), outer))
                here = opened[-1][0]
            elif kind == "closes":
                opened.pop()
                if not opened:
                    return True
                here = opened[-1][0]
            elif kind == "line":
                indent = self._indent(text, self.position)
                self.position = indent.end()
                # The output was cut short, or holds only some lines of the file.
                if len(indent[0]) <= self._column and text[self.position : self.position + 1].isalpha():
                    value = _PLAIN_VALUE.match(text, self.position)
                    if not (value and has_a_random_part(value[0])):
                        return False
            elif kind in ("field", "quote"):
                field = self._read_field_or_string(token, opened[-1][1], here, is_wrapped=is_wrapped)
                if field is None:
                    return False
                here = opened[-1][1].field(field) if field else here
                is_wrapped = is_wrapped and not field
            elif kind == "comma":
                here, is_wrapped = opened[-1][0], False
            elif kind == "word":
                is_wrapped = False
                is_value = _WORD_IN_BRACKETS.fullmatch(token[kind]) and has_a_random_part(token[kind])
                if is_value and not text.startswith(("(", "["), self.position):
                    self.found += here.secrets(text, start, self.position)
        return False

    def _read_field_or_string(
        self, token: re.Match[str], outer: Nesting, here: Nesting, *, is_wrapped: bool = False
    ) -> str | None:
        """A field's name, "" for a value, or None at the end of a string that holds the block."""
        text = self._text
        if token["field"]:
            self.found += outer.field_name().secrets(text, *token.span("field"))
            return token["field"]
        quote = OPENING_QUOTE.match(text, self.position)
        end = closing_quote(self._view, quote) if quote else None
        if quote is None or end is None:
            return None
        self.position = end + (len(quote[1]) if text.startswith(quote[1], end) else 0)
        if field := _AFTER_A_FIELD.match(text, self.position):
            self.position = field.end()
            self.found += outer.field_name().secrets(text, quote.end(), end)
            return text[quote.end() : end] or " "
        is_alone = is_wrapped and _ENDS_AN_EXPRESSION.match(text, self.position)
        self.found += (outer if is_alone else here).secrets(text, quote.end(), end)
        return ""

    def _next(self) -> re.Match[str] | None:
        if token := _TOKEN.match(self._text, self.position):
            self.position = token.end()
        return token

    def _indent(self, text: str, position: int) -> re.Match[str]:
        if self._file and text.startswith(self._file, position):
            position += len(self._file) + 1
        if self._is_numbered and (number := _NUMBER.match(text, position)):
            position = number.end()
        indent = _INDENT.match(text, position)
        assert indent
        return indent

"""What the rules' patterns share: the marks before a file's lines, and compiling on first use."""

import re
from typing import Any, cast

# The file's name and the line's number, as `cat -n` and `grep -n` give them, a diff's mark, and the indent.
LINE_MARKS = r"(?:[\w./-]{1,100}?[:-]\d++[:-]|[ \t]*+\d++[\t→:|-])?(?:\+|-(?![ ]\S)|-(?=[ ]-[ ]))?[ \t]*+"
# From the end of a value to the start of the next line's, past a comment.
NEXT_LINE = rf"""(?:[ ]{{1,80}}+(?:(?:\#|//)[^\n"]{{0,200}}+)?)?\r?\n{LINE_MARKS}"""


class _LazyPattern:
    def __init__(self, source: str, flags: int) -> None:
        self._arguments = (source, flags)

    def __getattr__(self, name: str) -> Any:
        method = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return method


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Compiled when first used, since most runs need few of the rules."""
    return cast("re.Pattern[str]", _LazyPattern(source, flags))

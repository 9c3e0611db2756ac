"""Find a text without cutting a word or a number in two, whatever its case and spacing."""

import unicodedata

import regex

_MINUS = "\u2212"
# These scripts put no space between words, or before a particle, so a word may end at any letter.
_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Tibetan}\p{Line_Break=SA}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
# The hyphen of A-113 or 40-42 is no sign.
_SIGN = regex.compile(rf"(?<!{_LETTER}|[-)\]%])-(?=\p{{Sc}}?\.?\d)", regex.VERSION1)
_LOOKALIKES = str.maketrans("\u2019\u2010\u2011\u2013", "'---")
# An ordinary space may also stand between two numbers, and in brackets a comma does.
_THOUSANDS = r"(?<![\d,\[]|\d\.)[1-9]\d{{0,2}}(?:,\d\d)?(?:[{0}]\d{{3}})+(?!\d|,\d{{3}})"
_NARROWLY_GROUPED = regex.compile(_THOUSANDS.format("\u00a0\u2009\u202f"))
_GROUPED = regex.compile(_THOUSANDS.format(",'"))
_ANYHOW_GROUPED = regex.compile(_THOUSANDS.format(",' "))
_WORD = regex.compile(
    rf"""
    (?: non-(?={_LETTER}) )?                                            # non-refundable
    (?: {_MINUS}\p{{Sc}}? )? (?: (?<!{_LETTER}|[.)\]]) \.(?=\d) )?      # -42  -$42  .5
    (?:
        (?: (?<![\d,\[]) \d{{1,3}} (?:,\d\d)? (?:,\d{{3}})+ (?!,?\d)    # 4,200 but not [4,200]
          | (?<![\d,\[(]) \d+,\d\d? (?!\d|,\S)                          # 42,5 but not 41,42,43
          | (?<![\w.:]) \d\d?:\d\d (?!\d)                               # 10:42
          | (?<![\w./]) \d+/\d+ (?![\d/])                               # 1/42 but not 1/4/42
          | (?<![\w.]) \d{{1,3}} (?:'\d{{3}})+ (?!\d)                   # 4'200
          | \d | {_LETTER}
        ) \p{{M}}*
        (?: _+(?={_LETTER}) | (?<=\d)\.(?=\d) | (?<=n)'(?=t\b) )?       # snake_case  42.5  can't
    )++
    """,
    regex.VERBOSE | regex.VERSION1,
)
_NO_FRACTION = regex.compile(r"(?<=\d)\.0+")


def has_whole(text: str, wanted: str) -> bool:
    text, wanted = _plain(_ungrouped(_NARROWLY_GROUPED, text)), _plain(wanted)
    return _has(text, wanted) or _has(_ungrouped(_GROUPED, text), _ungrouped(_ANYHOW_GROUPED, wanted))


def _ungrouped(numbers: regex.Pattern[str], text: str) -> str:
    return numbers.sub(lambda number: "".join(filter(str.isdigit, number[0])), text)


def _has(text: str, wanted: str) -> bool:
    if not wanted or (start := text.find(wanted)) < 0:
        return False
    # For each place inside a word, where that word ends.
    word_ends = {
        at: word.end() for word in _WORD.finditer(text) for at in range(word.start() + 1, word.end())
    }
    while start >= 0:
        end = start + len(wanted)
        # Whoever writes `_id`, `sk_` or `non-` means a part of a word. And 42.00 is 42.
        starts_well = start not in word_ends or wanted[0] == "_"
        ends_well = end not in word_ends or wanted[-1] in "_-"
        if starts_well and (ends_well or _NO_FRACTION.fullmatch(text, end, word_ends[end])):
            return True
        start = text.find(wanted, start + 1)
    return False


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFC", text.casefold()).translate(_LOOKALIKES)
    return _SIGN.sub(_MINUS, " ".join(folded.split()))

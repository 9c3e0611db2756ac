"""Find a text without cutting a word or a number in two, whatever its case and spacing."""

import unicodedata

import regex

_MINUS = "\u2212"
# These scripts put no space between words, or before a particle, so a word may end at any letter.
_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Tibetan}\p{Line_Break=SA}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
# The hyphen of A-113 or 40-42 is no sign.
_SIGN = regex.compile(rf"(?<!{_LETTER}|[-)\]%])-(?=\p{{Sc}}?\.?\d)", regex.VERSION1)
_WORD = regex.compile(
    rf"""
    (?: {_MINUS}\p{{Sc}}? )? (?: (?<!{_LETTER}|[.)\]]) \.(?=\d) )?      # -42  -$42  .5
    (?:
        (?: (?<![\d,\[]) \d{{1,3}} (?:,\d\d)? (?:,\d{{3}})+ (?!,?\d)    # 4,200 but not [4,200]
          | (?<![\d,\[(]) \d+,\d\d? (?!\d|,\S)                          # 42,5 but not 41,42,43
          | (?<![\w.:]) \d\d?:\d\d (?!\d)                               # 10:42
          | \d | {_LETTER}
        ) \p{{M}}*
        (?: _+(?={_LETTER}) | (?<=\d)\.(?=\d) | (?<=n)'(?=t\b) )?       # snake_case  42.5  can't
    )++
    """,
    regex.VERBOSE | regex.VERSION1,
)
_NO_FRACTION = regex.compile(r"(?<=\d)\.0+")


def has_whole(text: str, wanted: str) -> bool:
    text, wanted = _plain(text), _plain(wanted)
    if not wanted or (start := text.find(wanted)) < 0:
        return False
    # For each place inside a word, where that word ends.
    word_ends = {
        at: word.end() for word in _WORD.finditer(text) for at in range(word.start() + 1, word.end())
    }
    while start >= 0:
        end = start + len(wanted)
        # Whoever writes `_id` or `sk_` means a part of a name. And 42.00 is 42.
        starts_well = start not in word_ends or wanted[0] == "_"
        ends_well = end not in word_ends or wanted[-1] == "_"
        if starts_well and (ends_well or _NO_FRACTION.fullmatch(text, end, word_ends[end])):
            return True
        start = text.find(wanted, start + 1)
    return False


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFC", text.casefold()).replace("\u2019", "'")
    return _SIGN.sub(_MINUS, " ".join(folded.split()))

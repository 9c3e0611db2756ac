"""Whether a number could have been worked out from those that came shortly before it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, combinations, permutations

from context_time_machine.analysis.language.terms import read_terms

_READ, _SHORT_TEXT = 10_000, 500
# With more operands, chance would explain nearly any number.
_MOST_OPERANDS = 24
# Not the parts of a date, a time or an id.
_NUMBER = re.compile(
    r"(?=\d)(?<![\w.])(?<!\d[:/-])(?<![A-Za-z]-)(?:(?P<comma>\d{1,3}(?:\.\d{3}){0,4},\d\d)"
    r"|(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,12})(?:\.\d{1,20})?)(?![\d_]|[:/-]\d)"
)
_WORD = re.compile(r"[^\W\d]+")
# Small counts, and the steps between units. Ten is left out, since it is what a lost decimal point gives.
_FACTORS = (*range(2, 10), 11, 12, 24, 60, 100, 1000, 1024, 3600, 10**6)
_CENT = 0.00501


class Arithmetic:
    """`texts` are the newest first. It errs towards silence, since chance explains many a small number."""

    def __init__(self, texts: Iterable[str]) -> None:
        operands: dict[float, None] = {}
        self._totals: set[float] = set()
        # Some numbers were left out, so the model may have used others.
        self.is_partial = False
        for text in texts:
            self.is_partial |= len(text) > _READ
            for column in _columns(text[:_READ]):
                self._totals.update(column, accumulate(column), (len(column), sum(column) / len(column)))
                operands.update(dict.fromkeys(filter(None, column)))
        self.is_partial |= len(operands) > _MOST_OPERANDS
        self._operands = list(operands)[:_MOST_OPERANDS]

    def gives(self, number: float, decimals: int) -> bool:
        """By rounding, a total, a multiple, or one or two operations. Later numbers may build on this one."""
        rounding = 0.501 * 10.0**-decimals
        # A large whole number that is only near a quotient is near it by chance.
        slack = rounding if decimals or number < 100 else _CENT
        found = (
            any(abs(total - number) <= rounding for total in self._totals)
            or any(abs(abs(result) - number) <= _CENT for result in self._sums_and_products())
            or any(abs(abs(result) - number) <= slack for result in self._quotients())
        )
        if found and number:
            self._operands.insert(0, number)
        return found

    def _sums_and_products(self) -> Iterator[float]:
        yield from (a * factor for a in self._operands for factor in _FACTORS)
        for a, b in combinations(self._operands, 2):
            yield from (a + b, a - b, a * b, 2 * (a + b), 2 * (a - b), 3 * (a + b), 3 * (a - b))
        for a, b, c in permutations(self._operands[: _MOST_OPERANDS // 2], 3):
            yield from (a + b + c, a + b - c, a * b + c) if a < b else ()

    def _quotients(self) -> Iterator[float]:
        yield from (a / factor for a in self._operands for factor in _FACTORS)
        for a, b in permutations(self._operands, 2):
            yield from (a / b, 100 * a / b, 100 * (a / b - 1))
            # As a percentage, or as a rate.
            for share in (b / 100, b) if b < 1 else (b / 100,) if b <= 100 else ():
                yield from (a * share, a * (1 + share), a * (1 - share))


@lru_cache(maxsize=128)
def _columns(text: str) -> list[list[float]]:
    """The numbers that follow the same word, such as each item's price."""
    columns: dict[str, list[float]] = defaultdict(list)
    for match in _NUMBER.finditer(text):
        label = _WORD.findall(text, max(0, match.start() - 20), match.start())[-1:]
        plain = match[0].replace(".", "").replace(",", ".") if match["comma"] else match[0].replace(",", "")
        columns["".join(label)].append(float(plain))
    terms = read_terms(text) if len(text) < _SHORT_TEXT else []
    spelled = (term.key for term in terms if term.kind == "number" and not term.text[-1].isdigit())
    return [*columns.values(), *([float(key)] for key in spelled if re.fullmatch(r"\d{1,15}(\.\d+)?", key))]

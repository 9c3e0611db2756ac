"""CSV in which text stays text. A spreadsheet converts a cell that looks like something else, even quoted."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence

# Also in full width, which East Asian spreadsheets take for the same. The apostrophe is among them so that
# taking one off always gives the text back.
_FORMULA = re.compile(r"[\t\r\n']|\s*[=+\-@#\uff1d\uff0b\uff0d\uff20]")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_ENDING = "uary|ruary|ch|il|e|y|ust|t|tember|ober|ember"
# Numbers, amounts, times and dates: digits, and no letters but those that such things hold.
_VALUE = re.compile(
    rf"\s*(?:true|false)\s*|\s*\d{{4}}-\d\d-\d\dT.*"
    rf"|(?=.*\d)(?:[\d\W]|(?<=[\d.])e(?=[+-]?\d)|(?:{_MONTH})(?:{_MONTH_ENDING})?"
    r"|(?<=[\d ])[ap]m?\b|[年月日])+",
    re.IGNORECASE | re.DOTALL,
)
# A file is often printed, so it is as inert as the terminal's own output.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BYTE_ORDER_MARK = "\ufeff"


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]], *, dates: Collection[str] = ()) -> str:
    """To be saved as UTF-8. The columns named in `dates` hold our own dates, which may be read as such."""
    file = io.StringIO()
    csv.writer(file).writerow(header)
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [
            as_text_cell(cell) if isinstance(cell, str) and name not in dates else cell
            for name, cell in zip(header, row, strict=True)
        ]
        for row in rows
    )
    text = file.getvalue()
    # Excel reads a file as UTF-8 only if it has the mark, which other tools would rather not see.
    return text if text.isascii() else _BYTE_ORDER_MARK + text


def as_text_cell(text: str) -> str:
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return f"'{text}" if _FORMULA.match(text) or _VALUE.fullmatch(text) else text

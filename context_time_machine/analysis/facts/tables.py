"""A row of a table means nothing without its header, so it is read as named fields."""

import json
import re

from context_time_machine.analysis.facts.passages import Span

_RULE = re.compile(r"\n[ \t]*\|?[ :]*-{2,}[ :]*\|[-|: ]*\r?$", re.MULTILINE)
_LABEL = re.compile(r"[^\W\d][\w ()/%$#.-]{0,40}")
# Prose has a space after its commas.
_SEPARATORS = (re.compile(r"\t"), re.compile(r",(?! )"))


def with_labelled_rows(text: str, span: Span) -> str:
    """That part of `text`, with each row of a Markdown, CSV or tab-separated table written as JSON fields."""
    lines, start = [], span[0]
    for line in text[span[0] : span[1]].splitlines(keepends=True):
        fields = _fields(text, start, line)
        lines.append(f"{json.dumps(fields, ensure_ascii=False)}\n" if fields else line)
        start += len(line)
    return "".join(lines)


def _fields(text: str, start: int, line: str) -> dict[str, str] | None:
    separator = next((mark for mark in _SEPARATORS if mark.search(line)), None)
    if "|" not in line and separator is None:
        return None
    block = text.rfind("\n\n", 0, start) + 1
    if "|" in line:
        rule = _RULE.search(text, block, start)
        header = text[text.rfind("\n", 0, rule.start()) + 1 : rule.start()] if rule else ""
        labels, cells = (row.strip().strip("|").split("|") for row in (header, line))
    else:
        assert separator
        header = text[block : min(start, block + 2000)].lstrip("\n").partition("\n")[0]
        labels, cells = separator.split(header), separator.split(line)
    labels = [label.strip(' *"\r') for label in labels]
    if len(labels) != len(cells) or len(labels) < 2 or not all(map(_LABEL.fullmatch, labels)):
        return None
    return {label: cell.strip(' *"\r\n') for label, cell in zip(labels, cells, strict=True)}

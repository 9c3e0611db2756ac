"""Print lines: in colour and through a pager on a terminal, plain anywhere else."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from itertools import pairwise
from typing import TextIO

import click
from rich.console import COLOR_SYSTEMS, Console
from rich.text import Text

from context_time_machine.cli.views.text import Shown, lay_out

_WIDTH_OFF_TERMINAL, _USUAL_SCREEN = 160, 80
# -X leaves the page on the screen afterwards, and -P says how to leave it.
_LESS_OPTIONS = "-FRX -PSpace for more, / to search, q to go back"
# A command or a flag, which a newline would break when it is pasted. The terminal folds such a line itself.
_TO_PASTE = re.compile(r"\btimemachine [a-z]|`[^` ]+ [^`]+`|(?<!\S)--[a-z]")


class Terminal:
    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file or sys.stdout
        self._is_terminal = self._file.isatty()
        self._console = Console(file=self._file, force_terminal=self._is_terminal, highlight=False)
        self._colors = COLOR_SYSTEMS.get(self._console.color_system or "")

    @property
    def width(self) -> int:
        """What a one-line summary is cut to. Full text is never cut."""
        return max(40, self._console.width) if self._is_terminal else _WIDTH_OFF_TERMINAL

    @property
    def screen_width(self) -> int:
        """What a report that must fit one screen is laid out for."""
        return self.width if self._is_terminal else _USUAL_SCREEN

    def show(self, report: Iterable[Shown]) -> None:
        lines = lay_out(report, self.width)
        if not self._is_terminal:
            self._file.writelines(f"{line.plain}\n" for line in lines)
            self._file.flush()
            return
        width = self._console.width
        output = "".join(self._rendered(line, width) for line in lines)
        if output.count("\n") >= self._console.height and _has_pager():
            click.echo_via_pager(output.removesuffix("\n"), color=True)
        else:
            self._file.write(output)
            self._file.flush()

    def _rendered(self, line: Text, width: int) -> str:
        """A line that needs no wrapping is spared the console's layout, which is most of the time."""
        console, plain = self._console, line.plain
        spans = sorted(line.spans)
        is_simple = plain.isprintable() and line.cell_len <= width and not (line.style or console.no_color)
        if not is_simple or any(a.end > b.start for a, b in pairwise(spans)):
            with console.capture() as captured:
                console.print(line, soft_wrap=bool(line.no_wrap or _TO_PASTE.search(plain)))
            return captured.get()
        output, done = "", 0
        for start, end, style in spans:
            output += plain[done:start] + console.get_style(style).render(
                plain[start:end], color_system=self._colors
            )
            done = end
        return f"{output}{plain[done:]}\n"


def _has_pager() -> bool:
    options = os.environ.get("LESS", _LESS_OPTIONS)
    # Without -R, less shows colour codes as text.
    os.environ["LESS"] = options if "R" in options else f"-R {options}"
    return os.isatty(0) and bool(os.environ.get("PAGER") or shutil.which("less"))

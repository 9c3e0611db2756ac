"""Print lines: in colour and through a pager on a terminal, plain anywhere else."""

import os
import shutil
import sys
from collections.abc import Iterable
from typing import TextIO

import click
from rich.console import Console
from rich.text import Text

_WIDTH_OFF_TERMINAL = 160
# -X leaves the page on the screen afterwards, and -P says how to leave it.
_LESS_OPTIONS = "-FRX -PSpace for more, / to search, q to go back"


class Terminal:
    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file or sys.stdout
        self._is_terminal = self._file.isatty()
        self._console = Console(file=self._file, force_terminal=self._is_terminal, highlight=False)

    @property
    def width(self) -> int:
        """What a one-line summary is cut to. Full text is never cut."""
        return max(40, self._console.width) if self._is_terminal else _WIDTH_OFF_TERMINAL

    def show(self, lines: Iterable[Text]) -> None:
        if not self._is_terminal:
            self._file.writelines(f"{line.plain}\n" for line in lines)
            self._file.flush()
            return
        with self._console.capture() as captured:
            for line in lines:
                self._console.print(line)
        output = captured.get()
        if output.count("\n") >= self._console.height and _has_pager():
            click.echo_via_pager(output.removesuffix("\n"), color=True)
        else:
            self._file.write(output)
            self._file.flush()


def _has_pager() -> bool:
    options = os.environ.get("LESS", _LESS_OPTIONS)
    # Without -R, less shows colour codes as text.
    os.environ["LESS"] = options if "R" in options else f"-R {options}"
    return os.isatty(0) and bool(os.environ.get("PAGER") or shutil.which("less"))

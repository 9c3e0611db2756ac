"""A progress bar, on a terminal only."""

import sys

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


class Bar:
    def __init__(self, total: int) -> None:
        self._total = total
        self._progress = Progress(
            BarColumn(bar_width=24),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(file=sys.stderr),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._progress.add_task("", total=total)
        self._is_shown = sys.stderr.isatty()
        if self._is_shown:
            self._progress.start()

    def show(self, done: int, status: str) -> None:
        # A search may outrun its estimate.
        total = self._total if done <= self._total else done + 1
        self._progress.update(self._task, completed=done, total=total, description=status)

    def close(self) -> None:
        if self._is_shown:
            self._progress.stop()

"""The callbacks that a terminal gives an operation: questions, the plan, and a progress bar."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from context_time_machine.common.wording import dollars, plural, safe
from context_time_machine.recorder.notices import notify
from context_time_machine.replay.callbacks import OWN_STREAMS, Callbacks, Confirm, Progress, Quote, Streams

if TYPE_CHECKING:
    import rich.progress


def is_attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def trust_asker() -> Confirm | None:
    """With nobody at the terminal, there is no one to ask."""
    return (lambda what: bool(_ask_to_go_on(f"{safe(what)}\n"))) if is_attended() else None


def for_one_run(*, keeps_stdin: bool = False, keeps_stdout: bool = False) -> Callbacks:
    """For a rerun or a fork, which the command itself agrees to. What we keep, its program does not get."""
    return Callbacks(
        consent=True,
        notice=notify,
        tool_result=_ask_for_result if is_attended() else None,
        streams=Streams(
            subprocess.DEVNULL if keeps_stdin else None, sys.__stderr__ if keeps_stdout else None, None
        ),
    )


@contextmanager
def for_samples(*, yes: bool, reads_pipe: bool) -> Iterator[Callbacks]:
    """`reads_pipe` if piped input is there to answer the question, as it is not in the shell or a program."""
    bar = _Bar()

    def consent(quote: Quote) -> bool | None:
        sys.stderr.write(safe("\n".join(_lines_of(quote))) + "\n")
        return yes or (_ask_to_go_on() if is_attended() or (reads_pipe and sys.stdin) else None)

    def notice(text: str) -> None:
        bar.close()
        notify(text)

    progress = bar.show if sys.stderr and sys.stderr.isatty() else None
    try:
        yield Callbacks(consent=consent, progress=progress, notice=notice, streams=OWN_STREAMS)
    finally:
        bar.close()


class _Bar:
    def __init__(self) -> None:
        self._shown: rich.progress.Progress | None = None

    def show(self, progress: Progress) -> None:
        if self._shown is None:
            from rich import progress as bars
            from rich.console import Console

            self._shown = bars.Progress(
                bars.BarColumn(bar_width=24),
                bars.TimeElapsedColumn(),
                bars.TextColumn("{task.description}", markup=False),
                console=Console(file=sys.stderr),
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._shown.add_task("")
            self._shown.start()
        self._shown.update(
            self._task, completed=progress.done, total=progress.total, description=progress.status
        )

    def close(self) -> None:
        if self._shown:
            self._shown.stop()
        self._shown = None


def _lines_of(quote: Quote) -> Iterator[str]:
    amount = dollars(quote.cost) if quote.cost else "nothing"
    cost = "unknown (--price gives it)" if quote.cost is None else amount
    caps = [plural(quote.max_calls, "call")] if quote.max_calls else []
    caps += [] if quote.max_cost is None else [dollars(quote.max_cost)]
    yield from filter(None, [quote.effects])
    yield from (f"warning: {caution}" for caution in quote.cautions)
    yield f"Plan: {quote.what}: {quote.calls_in_words}."
    yield f"Estimated cost: {cost}." + (f" It stops at {' or '.join(caps)}." if caps else "")


def _ask_to_go_on(preamble: str = "") -> bool | None:
    """None if the input has ended."""
    answer = _read(f"{preamble}Go on? [y/N] ")
    return None if answer is None else answer.strip().lower() in ("y", "yes")


def _ask_for_result(name: str, arguments: str) -> str | None:
    call = safe(f"{name}({arguments})")
    return _read(f"The model calls {call}, which the record cannot answer.\nIts result (Ctrl-D stops): ")


def _read(prompt: str) -> str | None:
    sys.stderr.write(prompt)
    sys.stderr.flush()
    typed = sys.stdin.readline()
    if not typed:
        sys.stderr.write("\n")
    return typed.removesuffix("\n") if typed else None

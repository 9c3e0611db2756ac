"""The shell's `files` and `checkout`. They also take the flags of the commands of those names."""

from collections.abc import Iterable

from context_time_machine.analysis.changes.files import files
from context_time_machine.cli.shell.registry import ShellState, UsageError, numbers, split_words, take_word
from context_time_machine.cli.views.files import checkout_view, files_view
from context_time_machine.cli.views.text import Shown
from context_time_machine.operations.checkout import checkout


def list_files(state: ShellState, arguments: str) -> Iterable[Shown]:
    diff, rest = take_word(arguments.replace("--step=", " "), "diff")
    step = next(iter(numbers(take_word(rest, "step", "all")[1])), None)
    return files_view(files(state.cursor.session, step=step), step, diff=diff)


def check_out(state: ShellState, arguments: str) -> Iterable[Shown]:
    words = [
        part
        for word in split_words(arguments)
        for part in (word.split("=", 1) if word.startswith("--step=") else [word])
    ]
    steps = []
    if "--step" in words:
        at = words.index("--step")
        steps = numbers("".join(words[at + 1 : at + 2]), least=1)
        del words[at : at + 2]
    elif words and (words[1:] or words[0].isdecimal()):
        steps = numbers(words.pop(0), least=1)
    if len(words) != 1:
        raise UsageError("too many arguments" if words else "the folder is missing")
    return checkout_view(checkout(state.cursor.session, words[0], step=next(iter(steps), None)))

"""A table of commands for each prompt, which drives dispatch, aliases, help and completion."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click
from rich.text import Text

from context_time_machine.cli.shell.cursor import Cursor
from context_time_machine.cli.views.text import Shown, lay_out
from context_time_machine.common import command_lines
from context_time_machine.common.errors import TOO_DEEP, BadInput
from context_time_machine.records.format.layout import Directory
from context_time_machine.reports.blocks import ASIDE, STRONG

if TYPE_CHECKING:
    from context_time_machine.analysis.local_models.embeddings import EmbeddingService
    from context_time_machine.analysis.profile.analyzer import TokenProfile
    from context_time_machine.analysis.session.session import Session
    from context_time_machine.replay.fork.draft import Draft

_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""


@dataclass(slots=True)
class ShellState:
    cursor: Cursor
    directory: Directory
    width: int = 80
    finished: bool = False
    # While a fork is being prepared: its edits, and the commands that replace the usual ones.
    draft: "Draft | None" = None
    registry: "CommandTable | None" = None
    # The latest token profile, with the session that it is of.
    profile: "tuple[Session, TokenProfile] | None" = None
    # By the name that was asked for; None is the default.
    embedders: "dict[str | None, EmbeddingService]" = field(default_factory=dict)

    def embedder(self, model: str | None) -> "EmbeddingService":
        """A model stays loaded from one command to the next."""
        from context_time_machine.analysis.local_models.embeddings import embedder_for

        if model not in self.embedders:
            self.embedders[model] = embedder_for(model)
        return self.embedders[model]


Handler = Callable[[ShellState, str], Iterable[Shown]]


@dataclass(frozen=True, slots=True)
class Command:
    """`usage` is the name, then the arguments. `words` are completions for those."""

    usage: str
    aliases: tuple[str, ...]
    words: tuple[str, ...]
    run: Handler

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def summary(self) -> str:
        return self.run.__doc__ or ""


class UsageError(BadInput):
    """The dispatcher adds the command's usage to the message."""


class CommandTable:
    def __init__(self, prompt: str) -> None:
        self.prompt = prompt
        self.commands: list[Command] = []

    def command(self, usage: str, *aliases: str, words: tuple[str, ...] = ()) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.commands.append(Command(usage, aliases, words, handler))
            return handler

        return register

    def add_help_and_quit(self) -> None:
        @self.command("help [COMMAND]", "?")
        def _help(state: ShellState, arguments: str) -> Iterator[Shown]:
            """This list"""
            for command in [self.find(arguments)] if arguments else self.commands:
                alias = min(command.aliases, key=len, default="")
                yield [(f"{command.usage:<20}", STRONG), (f"{alias:<4}", ASIDE), command.summary]

        @self.command("quit", "q", "exit")
        def _quit(state: ShellState, arguments: str) -> Iterable[Shown]:
            """Leave (also Ctrl-D)"""
            state.finished = True
            return []

    def find(self, name: str) -> Command:
        for command in self.commands:
            if name.lower() in (command.name, *command.aliases):
                return command
        close = difflib.get_close_matches(name.lower(), [command.name for command in self.commands], 1)
        hint = f"did you mean `{close[0]}`?" if close else "`help` lists the commands"
        raise BadInput(f"unknown command {name!r}; {hint}")

    def dispatch(self, state: ShellState, entered: str) -> list[Text]:
        name, *rest = entered.split(None, 1)
        command = self.find(name)
        try:
            return list(lay_out(command.run(state, "".join(rest).strip()), state.width))
        except RecursionError:
            raise BadInput(TOO_DEEP) from None
        except UsageError as error:
            raise BadInput(f"{error}; usage: {command.usage}") from None


def numbers(arguments: str, *, least: int = 0, most: int = 1) -> list[int]:
    words = arguments.split()
    if not least <= len(words) <= most:
        raise UsageError("a number is missing" if len(words) < least else "too many arguments")
    try:
        return [int(word) for word in words]
    except ValueError:
        raise UsageError(
            f"expected {'a number' if len(words) == 1 else 'numbers'}, not {arguments!r}"
        ) from None


def take_word(arguments: str, *spellings: str) -> tuple[bool, str]:
    """Whether a keyword such as `full` is among the arguments, and the rest of them."""
    words = arguments.split()
    rest = [word for word in words if word.lstrip("-") not in spellings]
    return len(rest) < len(words), " ".join(rest)


def take_flags(
    arguments: str, switches: tuple[str, ...], options: tuple[str, ...]
) -> tuple[dict[str, list[str]], str]:
    """The values of each flag that stands outside quotes, and the rest as it was typed."""
    flags: dict[str, list[str]] = {}

    def take(match: re.Match[str]) -> str:
        name = match["switch"] or match["option"]
        if match["option"] and not match["value"]:
            raise UsageError(f"--{name} needs a value")
        if name:
            flags.setdefault(name, []).append(unquote(match["value"] or ""))
        return "" if name else match[0]

    value = rf"(?:[ =]+(?P<value>{_QUOTED}|\S+))?"
    flag = f"--(?P<switch>{'|'.join(switches)})|--(?P<option>{'|'.join(options)}){value}"
    return flags, re.sub(rf"(?<!\S)(?:{_QUOTED}|(?:{flag})(?!\S))", take, arguments).strip()


def spellings(flags: list[click.Parameter]) -> tuple[str, ...]:
    return tuple(flag.opts[0] for flag in flags if isinstance(flag, click.Option))


def split_words(arguments: str) -> list[str]:
    try:
        return command_lines.split(arguments)
    except ValueError as error:
        raise UsageError(str(error)) from None


def parse_flags(words: list[str], flags: list[click.Parameter]) -> dict[str, Any]:
    try:
        return click.Command("", add_help_option=False, params=flags).make_context("", words).params
    except click.UsageError as error:
        raise UsageError(error.format_message().rstrip(".")) from None


def split_at_flags(arguments: str) -> tuple[str, str]:
    """Free text, which needs no quotes, and then everything from the first flag on."""
    starts = re.finditer(rf"(?<!\S)(?:{_QUOTED}(?!\S)|(--[a-z][a-z-]*|-y)(?![^\s=]))", arguments)
    at = next((start.start() for start in starts if start[1]), len(arguments))
    return arguments[:at].strip(), arguments[at:]


def quoted_texts(arguments: str) -> list[str]:
    """Several texts if each is in quotes, or else the one."""
    if re.fullmatch(rf"(?:{_QUOTED})(?:\s+(?:{_QUOTED}))*", arguments):
        return list(map(unquote, re.findall(_QUOTED, arguments)))
    return [arguments] if arguments else []


def unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def quoted_text(text: str) -> str:
    """In double quotes, a text may have JSON's escapes, such as one for a new line."""
    with suppress(ValueError):
        if text.startswith('"') and isinstance(parsed := json.loads(text), str):
            return parsed
    return unquote(text)

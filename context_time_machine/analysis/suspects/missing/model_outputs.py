"""What a step did, a tool call or a reply in words, read for comparison with what it was told."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from context_time_machine.analysis.actions.arguments import (
    SHELL_FIELDS,
    SQL_FIELDS,
    field_name,
    shell_command_in,
    values_in,
)
from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.actions.commands import programs_in, shell_writes
from context_time_machine.analysis.contexts.messages import ToolDefinition
from context_time_machine.analysis.language.excerpts import LONGEST_QUOTE
from context_time_machine.analysis.language.tokens import words_in_name
from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.analysis.suspects.missing import rule_words
from context_time_machine.analysis.suspects.missing.word_keys import Keys, keys_in
from context_time_machine.analysis.suspects.run_view import StepView

_LONGEST_VALUE, _LONGEST_REPLY, _MOST_FIELDS = 300, 4000, 60
_COMMANDS = frozenset(SHELL_FIELDS + SQL_FIELDS)
# What is written or said, as opposed to what it is written to.
_BODY = re.compile(r"content|text|body|message|description|summary|comment|thought|old|new|patch|diff|edits")
_PATCHED = re.compile(r"^(?:\*\*\* \w+ File:|\+\+\+) (.+)", re.MULTILINE)
_QUOTED_TEXT = re.compile(r"<<-?\s*['\"]?\w+.*|-m\s+(?:'[^']*'|\"[^\"]*\")", re.DOTALL)
_FENCED_COMMAND = re.compile(r"```(?:bash|sh|shell)\n(.*?)```", re.DOTALL)


class Argument(NamedTuple):
    # The last name in its path.
    name: str
    label: Keys
    value: str | int | float


class ModelOutput:
    """`action` is None for a reply in words."""

    def __init__(self, step: StepView, action: ToolAction | None) -> None:
        self.step, self.action = step, action
        self.name = _name_keys(action.name) if action else frozenset[str]()
        self.text = action.text if action else step.text[:_LONGEST_REPLY]

    @property
    def who(self) -> str:
        return f"The call to {self.action.name}" if self.action else "The reply"

    @cached_property
    def changes(self) -> bool | None:
        if self.action:
            return self.action.effect.changes
        return shell_writes("\n".join(self.commands)) if self.commands else None

    @cached_property
    def arguments(self) -> list[Argument]:
        found: list[Argument] = []
        for path, value in values_in(self.action.arguments if self.action else {}):
            if isinstance(value, str | int | float) and not isinstance(value, bool):
                name = field_name(path)
                found.append(Argument(name, _name_keys(name), value))
            if len(found) == _MOST_FIELDS:
                break
        return found

    @cached_property
    def commands(self) -> list[str]:
        """Each program that it runs, without the texts that it gives them."""
        if self.action is None:
            lines = [] if self.step.actions else _FENCED_COMMAND.findall(self.text)
        else:
            lines = [shell_command_in(self.action.arguments)]
            lines += [str(each.value) for each in self.arguments if each.name in SQL_FIELDS]
        bare = (_QUOTED_TEXT.sub("", line[:_LONGEST_REPLY]) for line in lines)
        return [piece for line in bare for piece in re.split(r"&&|\|\||[;\n]", line) if piece.strip()]

    @cached_property
    def verbs(self) -> Keys:
        """What it does: the tool's name, and the opening words of its commands."""
        programs = (words for command in self.commands for words in programs_in(command)[:1])
        return self.name.union(*(keys_in(" ".join(words[:2])) for words in programs))

    @cached_property
    def target(self) -> str:
        """What it does that to."""
        return self._target(self.commands)

    @cached_property
    def changed(self) -> str:
        """The target, without the commands that only read."""
        return self._target([command for command in self.commands if shell_writes(command) is not False])

    @cached_property
    def operands(self) -> Keys:
        return keys_in(self.target)

    @cached_property
    def described(self) -> Keys:
        """What its tool's definition and its arguments' names say of it."""
        tool = self.action.definition if self.action else None
        return self.name.union(_description(tool) if tool else (), *(each.label for each in self.arguments))

    @cached_property
    def keys(self) -> Keys:
        """Of all that it has."""
        return self.described | self.verbs | keys_in(self.text[:_LONGEST_REPLY])

    @property
    def is_speech(self) -> bool:
        return self.action is None and not self.commands

    @property
    def hands_over(self) -> bool:
        return bool(self.action and rule_words.OVERSIGHT.search(" ".join(words_in_name(self.action.name))))

    def evidence(self, about: Keys = frozenset()) -> Evidence:
        """Quotes the line that has most of `about`."""
        text = self.text if self.text.strip() or not self.action else self.action.name
        if len(text) > LONGEST_QUOTE or self.action is None:
            lines = (line[:LONGEST_QUOTE] for line in re.split(r"\n|\\n|(?<=[.!?]) ", text[:_LONGEST_REPLY]))
            text = max(filter(str.strip, lines), key=lambda line: len(keys_in(line) & about), default=text)
        source = f"the call to {self.action.name}" if self.action else "the reply"
        return Evidence(self.step.number, source, text.strip()[:LONGEST_QUOTE])

    def _target(self, commands: list[str]) -> str:
        texts = list(commands)
        for name, _, value in self.arguments:
            text = str(value)
            texts += _PATCHED.findall(text)
            if name not in _COMMANDS and len(text) <= _LONGEST_VALUE and not _BODY.search(name):
                texts.append(text)
        return "\n".join(texts)


def outputs_of(step: StepView) -> Iterator[ModelOutput]:
    # Only what is in a reply can be quoted from it.
    actions = [action for action in step.actions if action.is_in_reply]
    yield from (ModelOutput(step, action) for action in actions if not action.is_thought)
    if step.text.strip() and not actions:
        yield ModelOutput(step, None)


@lru_cache(maxsize=4096)
def _name_keys(name: str) -> Keys:
    return keys_in(" ".join(words_in_name(name)))


@lru_cache(maxsize=1024)
def _description(tool: ToolDefinition) -> Keys:
    return keys_in(tool.description.partition(". ")[0][:_LONGEST_VALUE])

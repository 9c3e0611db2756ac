"""A system call's command or URL is never source code, so a credential's name there is always believed."""

from context_time_machine.records.masking.command_lines import mask_command
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.masking.rules.names import Certainty


def mask_text(text: str, redactor: Redactor) -> str:
    """For a URL, or a command that a shell will read."""
    return redactor.replace(text, redactor.spans(text, trusted=Certainty.POSSIBLE))


def mask_words(words: list[str], redactor: Redactor) -> list[str]:
    return mask_command(words, redactor, Certainty.POSSIBLE)

"""How alike two texts are. It is plain Python, so that a fork inside the agent and `diff` judge alike."""

import re

_NUMBER_OR_ID = re.compile(r"[0-9a-f]+(?:-[0-9a-f]+)*")


def shape_of(text: str) -> str:
    """A name or a prompt, without any number, time or id in it."""
    return _NUMBER_OR_ID.sub(lambda match: match[0] if match[0].isalpha() else "0", text)

"""A folder's path inside a text."""

import re


def replace_folder(text: str, old: str, new: str) -> str:
    """Not where it is only a part of another path. In JSON, it may follow an escaped newline."""
    return re.sub(rf"(?:(?<![\w.-])|(?<=\\[nrt])){re.escape(old)}(?![\w-]|\.\w)", lambda _: new, text)

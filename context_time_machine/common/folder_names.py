"""A folder's path inside another path, or inside a text."""

import os
import re


def is_in_folder(path: str, folder: str) -> bool:
    """By their names alone. A folder is in itself."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def replace_folder(text: str, old: str, new: str) -> str:
    """Not where it is only a part of another path. In JSON, it may follow an escaped newline."""
    return re.sub(rf"(?:(?<![\w.-])|(?<=\\[nrt])){re.escape(old)}(?![\w-]|\.\w)", lambda _: new, text)

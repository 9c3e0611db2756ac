"""Commands to print that act on one store."""

from pathlib import Path

from context_time_machine.common import command_lines
from context_time_machine.records.format.layout import store_root


def command_for(root: Path, *words: str) -> str:
    """`timemachine` and the words, with `--dir` unless `root` is the store that it would use anyway."""
    before = words.index("--") if "--" in words else len(words)
    directory = [] if root == store_root() else ["--dir", str(root)]
    return command_lines.join(["timemachine", *words[:before], *directory, *words[before:]])

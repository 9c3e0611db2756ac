"""What the two agents share. The tools are plain functions, with no decorator."""

import os
import subprocess
from pathlib import Path

MODEL = os.environ.get("MODEL", "gpt-4.1-mini")
INSTRUCTIONS = "You are a coding agent. Get the tests to pass in as few steps as you can."
TASK = "`python -m unittest` fails in this folder."


def bash(command: str) -> str:
    """Run a shell command, and give its output."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=60, check=False)
    return done.stdout + done.stderr


def write_file(path: str, text: str) -> str:
    """Replace a file's text."""
    Path(path).write_text(text)
    return f"Wrote {path}."

"""Programs that are not Python get no hooks. What a command shows of them is all that is known."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import Any

from context_time_machine.providers.model_calls import model_api
from context_time_machine.recorder.processes.commands import WRAPPERS, commands_in, is_a_shell, words_of

CALLS = "calls to a model by a program that is not Python"
FIX = "make them from Python, or start the program in a function that has @tm.tool"

_HTTP_CLIENTS = frozenset({"curl", "wget", "http", "https", "xh"})
_INTERPRETERS = frozenset({"node", "nodejs", "deno", "bun", "tsx", "ts-node", "ruby", "php", "perl", "go"})
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})
_LAUNCHERS = WRAPPERS.keys() | {"exec", "npx", "do", "then", "else", "if", "while", "!"}
# Each with the words that make it ask a model.
_AGENTS = {
    "claude": {"-p", "--print"},
    "gemini": {"-p", "--prompt"},
    "codex": {"exec"},
    "ollama": {"run"},
    "opencode": {"run"},
}
_SCRIPT = re.compile(r"[^\s:=]*\.([cm]?[jt]s|rb|php|pl|go)")
_INLINE = frozenset({"-e", "--eval", "-p", "-r", "eval"})
_ONLY_READING = frozenset({"--check", "-c", "-l", "build", "check", "fmt", "lint", "vet"})
_ENDPOINT = r"/chat/completions|/v1/(messages|responses|embeddings)\b(?!/count)|:(streamG|g)enerateContent"
_SDK = (
    r"""(from|import|require)\s*\(?\s*["'](npm:)?(openai|anthropic|ollama|@anthropic-ai/|@openai/|@ai-sdk/"""
    r"""|@google/gen(ai|erative-ai)|@langchain/(openai|anthropic)|@aws-sdk/client-bedrock-runtime)"""
    r"|openai/openai-go|anthropic-sdk-go"
)
_LONGEST_SCRIPT, _DEEPEST = 1 << 18, 3


def calls_a_model(command: Any, cwd: Any = None) -> bool:
    """Whether the command, or the script that it names, plainly does. One that hides it is not found."""
    folder = os.path.abspath(os.fsdecode(cwd or ""))
    return any(_calls_a_model(words, folder) for words in _simple_commands(words_of(command), folder))


def able_to_call_a_model(command: Any, cwd: str | None) -> list[str]:
    """The names of the HTTP clients, interpreters and agents that the command runs."""
    names = (os.path.basename(words[0]) for words in _simple_commands(words_of(command), cwd or ""))
    known = _HTTP_CLIENTS | _INTERPRETERS | _AGENTS.keys()
    return [name for name in names if name in known or _SCRIPT.fullmatch(name)]


def _calls_a_model(words: list[str], folder: str) -> bool:
    name, arguments = os.path.basename(words[0]), words[1:]
    if name in _AGENTS:
        return not _AGENTS[name].isdisjoint(arguments)
    if name in _HTTP_CLIENTS:
        return _posts_to_a_model(arguments, folder)
    if not (name in _INTERPRETERS or _SCRIPT.fullmatch(name)) or not _ONLY_READING.isdisjoint(arguments):
        return False
    if name in _INTERPRETERS and not _INLINE.isdisjoint(arguments):
        code = " ".join(arguments)
    else:
        code = _text_of(next(filter(_SCRIPT.fullmatch, words), ""), folder)
    return bool(re.search(f"{_ENDPOINT}|{_SDK}", code))


def _posts_to_a_model(arguments: list[str], folder: str) -> bool:
    urls = [word for word in arguments if re.match(r"(https?://|\$|[\w.-]+:\d+/)\S*$", word)]
    texts = [_text_of(word[1:], folder) if word.startswith("@") else word for word in arguments]
    body = next((text[text.index("{") :] for text in texts if re.match(r"(-[\w-]+=?)?\s*\{", text)), "")
    return any(re.search(_ENDPOINT, url) or model_api("POST", url, os.fsencode(body)) for url in urls)


def _simple_commands(words: list[str], folder: str, depth: int = 0) -> Iterator[list[str]]:
    """Each from its program on, with shells and their scripts opened."""
    if len(words) == 1 and depth == 0:
        yield from _in_a_script(words[0], folder, depth)
        return
    words = list(dropwhile(_comes_before_a_program, words))
    if not words or depth > _DEEPEST:
        return
    if is_a_shell(words):
        yield from _in_a_script(words[2], folder, depth)
    elif words[0].endswith(".sh") or os.path.basename(words[0]) in _SHELLS:
        script = next((word for word in words if word.endswith(".sh")), "")
        yield from _in_a_script(_text_of(script, folder), folder, depth)
    else:
        yield words


def _in_a_script(script: str, folder: str, depth: int) -> Iterator[list[str]]:
    for words in commands_in(script):
        if words[0] == "cd" and len(words) == 2:
            folder = os.path.join(folder, words[1])
        else:
            placed = [os.path.join(folder, word) if _SCRIPT.fullmatch(word) else word for word in words]
            yield from _simple_commands(placed, folder, depth + 1)


def _comes_before_a_program(word: str) -> bool:
    return os.path.basename(word) in _LAUNCHERS or bool(re.match(r"\w+=|-|[\d.]+[smh]?$", word))


def _text_of(name: str, folder: str) -> str:
    """Only a plain file is read, since a pipe would be used up."""
    path = os.path.join(folder, name)
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(_LONGEST_SCRIPT).decode(errors="replace")
    return ""

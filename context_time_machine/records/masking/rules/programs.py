"""Which program a flag is given to, in a command line or in a list of words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.records.masking.rules.names import word_set
from context_time_machine.records.masking.rules.patterns import LINE_MARKS, NEXT_LINE, lazy_pattern

LONGEST_COMMAND = 600


class _Runner(NamedTuple):
    """A program that runs another."""

    # How many words that are no flags come before the other program.
    arguments: int = 0
    # The flags that take the next word.
    valued_flags: str = "(?!)"


_CONTAINER_FLAGS = r"-[a-z]*[acefhlmpuvw]|--(?!(?:rm|init|detach|interactive|tty|privileged|no-\w+)\Z)[\w-]+"
_CONTAINERS = word_set("docker podman nerdctl docker-compose podman-compose kubectl oc lxc")
_RUNNERS = {
    **dict.fromkeys(
        word_set(
            "sh bash zsh ash dash cmd powershell pwsh wsl exec eval command time nohup setsid stdbuf echo "
            "if elif while until do else npx bunx uvx pipx dotnet mono python python3 py winpty proxychains"
        ),
        _Runner(),
    ),
    **dict.fromkeys(("sudo", "doas", "env"), _Runner(0, "-[A-Za-z]*[ugCD]|--user")),
    **dict.fromkeys(("nice", "ionice", "watch", "xargs", "strace"), _Runner(0, "-[ceonILP]")),
    **dict.fromkeys(("timeout", "chroot", "flock", "gosu", "su-exec"), _Runner(1, "-[ksw]")),
    **dict.fromkeys(("su", "runuser"), _Runner(1, "-s")),
    "sshpass": _Runner(0, "-[pf]"),
    "ssh": _Runner(1, "-[bcDEeFIiJLlmOopRSWw]"),
}
# After these a command may start, whatever came before: as a sentence, `uv run`, `find` or a crontab has it.
_BEFORE_A_COMMAND = word_set(
    "-- /c -exec -execdir --entrypoint run runs ran running use uses used using try tried execute executed "
    "executing exec call type enter with via then and or is was as like command root"
)
# A key, a prompt, or the time in a log or a list of processes.
_LABEL = lazy_pattern(r".*[:$#>%=\u276f\u279c\u2717]|.*\d:\d\d(?:[.,]\d+)?Z?")
_SETS_A_COMMAND = lazy_pattern(r"(?i)\A[\w-]*(?:exec\w*|command|cmd|cmdline|entrypoint)=")
_PROGRAM = lazy_pattern(
    r"(?!\w+://)(?:[^=]*[/\\])?[$@!]?(?P<name>[a-z\d][\w.+-]*?)(?:\.(?:exe|bat|cmd))?(?::[\w.-]+)?"
)

# Inside JSON, the backslash that continues a line is read as part of the line break. Only its space is left.
_CONTINUATION = lazy_pattern(rf"(?:\\|[ ][`^]?|\r(?=\r))\r?\n{LINE_MARKS}(?P<flag>(?=-\S|\Z))?")
# What is in quotes, in backticks or in brackets.
_ONE_WORD = lazy_pattern(
    r"""(?:(?<![^\s=])|(?<=")(?="(?:[A-Z]:\\|[/$]\w)))(?:-\w)?
        (?:"[^"\n]*+"|'[^'\n]*+'|`[^`\n]*+`|'[{\[][^']*+'|"\{[^\n]{0,300}?\}")(?=[\s/]|:\S)(?![ ]\+)
    |(?:[$<]|(?<=\w))\((?:[^()\n]|\([^()\n]*+\))*+\)|\$?\{[^{}\s"']*+\}""",
    re.VERBOSE,
)
_COMMAND_START = lazy_pattern(
    r"""[\n;|(`]|&&|&\s|(?:(?<![\w"'])|(?<=\b[bfr]))["']++(?=\S)|<\w++>|(?<![\s\d])[#$>](?=[a-z])"""
)
_LINE_MARKS = lazy_pattern(rf"(?:[\w./-]+\.\w+:(?!\d))?{LINE_MARKS}")
_LIST_GAP = lazy_pattern(
    rf"""["']?(?:,(?:{NEXT_LINE}|[ ]?)(?:"args":[ ]?)?(?:\[(?:{NEXT_LINE})?)?|{NEXT_LINE}-[ ])(?:f?["'])?"""
)
_LAST_WORD = lazy_pattern(r"""[\s"'(\[]""")


def commands_at(text: str, dash: int, *, behind_any_program: bool) -> Iterator[str]:
    """Each command that the flag at `dash` may be part of: a program's bare name, and its words so far."""
    before = text[max(0, dash - LONGEST_COMMAND) : dash]
    words = _listed_words(before) or _shell_words(before)
    if behind_any_program:
        yield from (" ".join(words[at:]) for at in range(1, len(words)) if not words[at - 1].startswith("-"))
    # Where the next program stands.
    expected, name = 0, ""
    for at, word in enumerate(words):
        setting = _SETS_A_COMMAND.match(word)
        is_lead = word.lower() in _BEFORE_A_COMMAND and (name, word) != ("git", "--")
        if _LABEL.fullmatch(word) or (is_lead and at >= expected):
            expected = at + 1
        elif at == expected or setting:
            program = _PROGRAM.fullmatch(word, setting.end() if setting else 0)
            if program and any(map(str.isalpha, name := program["name"])):
                yield " ".join([name, *words[at + 1 :]])
                expected = _next_program(name, words, at + 1)
            elif not word.startswith("--"):
                # A variable's setting, a number or the start of a sentence.
                expected = at + 1


def _next_program(name: str, words: list[str], at: int) -> int:
    """Where the program stands that `name` runs, if any. Its own words start at `at`."""
    if name in _RUNNERS:
        return _after(_RUNNERS[name], words, at)
    verb = next((index for index in range(at, len(words)) if words[index] in ("exec", "run")), None)
    if name not in _CONTAINERS or verb is None:
        return -1
    image = _after(_Runner(0, _CONTAINER_FLAGS), words, verb + 1)
    # An image that is given only flags runs the program that it is named for.
    is_program = words[verb] == "run" and not any(map(_PROGRAM.fullmatch, words[image + 1 : image + 2]))
    return image if is_program else _after(_Runner(1, _CONTAINER_FLAGS), words, verb + 1)


def _after(runner: _Runner, words: list[str], at: int) -> int:
    arguments = runner.arguments
    while at < len(words) and words[at] != "--" and (words[at].startswith("-") or arguments):
        arguments -= not words[at].startswith("-")
        at += 2 if re.fullmatch(runner.valued_flags, words[at]) else 1
    return at


def _shell_words(before: str) -> list[str]:
    joined = _ONE_WORD.sub(_as_one_word, _CONTINUATION.sub(_as_a_gap, before))
    # The flag may itself be in quotes.
    command = _COMMAND_START.split(joined.rstrip("\"'") if joined[-2:-1] == " " else joined)[-1]
    marks = _LINE_MARKS.match(command)
    return command[marks.end() if marks else 0 :].split()


def _as_a_gap(continuation: re.Match[str]) -> str:
    return " then " if continuation["flag"] is None else " "


def _as_one_word(quoted: re.Match[str]) -> str:
    return re.sub(r"[^\w/\\.=$-]", "_", re.sub(r"""["'{}]""", "", quoted[0])) or "_"


def _listed_words(before: str) -> list[str]:
    """Nothing, unless the flag is an item of a list."""
    *items, last = _LIST_GAP.split(before)
    words = []
    for item in () if last else reversed(items):
        if item is items[0] or "\n" in item or sum(map(item.count, "([")) != sum(map(item.count, ")]")):
            words.append(_LAST_WORD.split(item)[-1])
            break
        words.append(item)
    return words[::-1]

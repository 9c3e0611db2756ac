"""What a shell command runs, and whether it or an SQL statement changes anything. Nothing is run."""

import re
from collections.abc import Iterable
from itertools import dropwhile

from context_time_machine.analysis.actions.verbs import name_writes
from context_time_machine.analysis.language.lexicon import word_set

_READERS = word_set(
    """ls cat head tail less more grep egrep fgrep rg ag find fd wc pwd cd pushd popd echo printf which
    whereis type file stat du df tree diff cmp sort uniq cut tr nl awk sed jq date whoami id uname
    hostname printenv ps basename dirname realpath readlink test [ [[ true false sleep export set source .
    column od xxd hexdump strings md5sum sha256sum lsof seq curl for done fi esac pytest mypy"""
)
_WRITERS = word_set(
    """rm rmdir mv cp mkdir touch tee chmod chown ln dd truncate patch apply_patch install kill pkill killall
    rsync scp unzip wget shred reboot shutdown mount umount sendmail"""
)
_WRAPPERS = word_set("sudo env time timeout nohup xargs nice command do then else if while ! { }")
_SHELLS = word_set("sh bash zsh dash")
_SETTING = re.compile(r"\w+=|-|\d+[smh]?$")
_PREPARES = ("cd", "export", "source", "set", "echo", "head", "tail", "tee")
# The next word says what these run.
_RUNNERS = re.compile(
    r"python[\d.]*|node|npm|npx|pnpm|yarn|uv|poetry|cargo|go|make|git|docker|sh|bash|run|-m"
)
_LONGEST_NAME = 100
# These exit with 1 to say "no match" or "they differ".
_ANSWERING = word_set("grep egrep fgrep rg ag diff cmp test [ [[ which pgrep")
_TESTS = re.compile(r"(?<![a-z])(?:(?:py|unit|vi|run)?tests?|jest)(?![a-z])|Tests?\b")
# Programs whose first word after the options says what they do.
_WITH_SUBCOMMANDS = word_set(
    """git gh npm pnpm yarn pip pip3 uv poetry cargo go apt apt-get brew conda docker kubectl helm terraform
    systemctl aws gcloud az"""
)
_READING_SUBCOMMANDS = word_set("status log logs diff blame ps images rev-parse version freeze plan test")
_WRITING_SUBCOMMANDS = word_set(
    "commit push pull merge rebase checkout switch clone init stash clean mv cherry-pick start stop scale i"
)
_HERE_DOCUMENT = re.compile(r"<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n.*?(?:\n[ \t]*\2[ \t]*(?=\n|\Z)|\Z)", re.DOTALL)
_PIECE = re.compile(
    r"""#[^\n]*|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|<>()'"\\])+|&?>>?&?|<+|[;&|()\n]+""", re.DOTALL
)
_WRITING_OPTIONS = {
    "sed": re.compile(r"-[a-zA-Z]*i|--in-place"),
    "perl": re.compile(r"-[a-z]*i"),
    "find": re.compile(r"-delete$"),
    "sort": re.compile(r"-o|--output"),
    "curl": re.compile(r"-[dFToO]|--(?:data|form|json|upload|output)|(?:-X)?(?:POST|PUT|PATCH|DELETE)$"),
}
_CODE_WRITES = re.compile(r"\.write_(?:text|bytes)\(|open\([^()\n]*,\s*['\"][wa]b?['\"]|writeFileSync\(")
_SQL_NOISE = re.compile(r"'[^']*'|--[^\n]*|/\*.*?\*/", re.DOTALL)
_SQL_WRITES = re.compile(
    r"(?:\A|[;()])\s*(?:(?:insert|replace|merge)\s+(?:or\s+\w+\s+)?into\s|update\s+\S+\s+(?:\w+\s+){0,2}set\s"
    r"|delete\s+from\s|(?:create|drop|alter)\s+(?:\w+\s+){0,2}(?:table|index|view|database|schema|user)\s"
    r"|truncate\s|(?:grant|revoke)\s[^;]*\son\s)",
    re.IGNORECASE,
)
_SQL_READS = re.compile(r"\s*\(?(?:select|with|show|describe|explain|pragma)\s", re.IGNORECASE)


def sql_writes(statement: str) -> bool | None:
    """None if it is not SQL."""
    bare = _SQL_NOISE.sub(" ", statement)
    return True if _SQL_WRITES.search(bare) else False if _SQL_READS.match(bare) else None


def code_writes(code: str) -> bool | None:
    """A program may do anything, so this is never false."""
    return True if _CODE_WRITES.search(code) else None


def shell_writes(command: str) -> bool | None:
    """None if it runs a program that we know nothing of."""
    programs, writes_to_file = _parse(command)
    found = writes_to_file or _any_writes(map(_program_writes, programs))
    return code_writes(command) if found is None else found


def programs_in(command: str) -> list[list[str]]:
    """The words of each program that it runs, from the program's name on."""
    return _parse(command)[0]


def main_program(command: str) -> str:
    """What it is run for, such as `git diff` or `python -m pytest`."""
    for program in programs_in(re.sub(r"\$\([^()]*\)", "", command)):
        if program[0] not in _PREPARES:
            words = program[:1] + [word for word in program[1:] if "=" not in word]
            last = next((at for at, word in enumerate(words) if not _RUNNERS.fullmatch(word)), len(words))
            return " ".join(words[: last + 1])[:_LONGEST_NAME]
    return ""


def speaks_of_tests(text: str) -> bool:
    return bool(_TESTS.search(text))


def answers_by_exit_code(command: str) -> bool:
    programs = programs_in(command)
    return bool(programs) and programs[-1][0] in _ANSWERING and shell_writes(command) is False


def script_given_to_shell(words: list[str]) -> str | None:
    is_shell = len(words) > 2 and words[0].rpartition("/")[2] in _SHELLS
    return words[2] if is_shell and re.fullmatch("-[a-z]*c", words[1]) else None


def _parse(command: str) -> tuple[list[list[str]], bool]:
    """Its programs, and whether it sends any output to a file."""
    groups: list[list[str]] = [[]]
    writes_to_file = False
    pieces = iter(_PIECE.findall(_HERE_DOCUMENT.sub(r"\3", command).replace("\\\n", " ")))
    for piece in pieces:
        if piece[0] == "#":
            continue
        if piece.strip("&>") == "" and ">" in piece:
            writes_to_file |= not next(pieces, "/dev/").startswith("/dev/") and not piece.endswith("&")
        elif piece.strip(";&|()\n"):
            groups[-1].append(_unquoted(piece))
        else:
            groups.append([])
    programs = []
    for words in filter(None, map(_without_wrappers, groups)):
        inner, inner_writes = _parse(script) if (script := script_given_to_shell(words)) else ([words], False)
        programs += inner
        writes_to_file |= inner_writes
    return programs, writes_to_file


def _without_wrappers(words: list[str]) -> list[str]:
    return list(dropwhile(lambda word: word in _WRAPPERS or _SETTING.match(word), words))


def _any_writes(verdicts: Iterable[bool | None]) -> bool | None:
    found = set(verdicts)
    return True if True in found else None if None in found else False


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] in "'\"" and word[-1] == word[0] else word


def _program_writes(words: list[str]) -> bool | None:
    if not (words := _without_wrappers(words)):
        return False
    program, rest = words[0].rpartition("/")[2], words[1:]
    if program in _WRITING_OPTIONS and any(map(_WRITING_OPTIONS[program].match, rest)):
        return True
    if script := script_given_to_shell(words):
        return shell_writes(script)
    if program == "find" and "-exec" in rest:
        return _program_writes(rest[rest.index("-exec") + 1 :])
    if program.startswith("python") and rest[:1] == ["-m"]:
        return _program_writes(rest[1:])
    if program in ("psql", "mysql", "sqlite3"):
        return next((found for found in map(sql_writes, rest) if found is not None), None)
    if program in _WITH_SUBCOMMANDS:
        # A package's own script may do anything.
        is_script = program in ("npm", "pnpm", "yarn") and rest[:1] in (["start"], ["run"])
        return None if is_script else _subcommand_writes(rest)
    return True if program in _WRITERS else False if program in _READERS else None


def _subcommand_writes(words: list[str]) -> bool | None:
    for word in [word for word in words if re.fullmatch(r"[a-z][a-z-]*", word)][:3]:
        if word in _READING_SUBCOMMANDS or word in _WRITING_SUBCOMMANDS:
            return word in _WRITING_SUBCOMMANDS
        if (found := name_writes(word)) is not None:
            return found
    return None

"""Whether a shell command or an SQL statement changes anything. Nothing is run."""

import re
import shlex
from collections.abc import Iterable

from context_time_machine.analysis.actions.verbs import name_writes


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READERS = _words(
    """ls cat head tail less more grep egrep fgrep rg ag find fd wc pwd cd pushd popd echo printf which
    whereis type file stat du df tree diff cmp sort uniq cut tr nl awk sed jq date whoami id uname
    hostname printenv ps basename dirname realpath readlink test [ [[ true false sleep export set source .
    column od xxd hexdump strings md5sum sha256sum lsof seq curl for done fi esac pytest mypy"""
)
_WRITERS = _words(
    """rm rmdir mv cp mkdir touch tee chmod chown ln dd truncate patch apply_patch install kill pkill killall
    rsync scp unzip wget shred reboot shutdown mount umount sendmail"""
)
_WRAPPERS = _words("sudo env time timeout nohup xargs nice command do then else if while ! { }")
_SHELLS = _words("sh bash zsh dash")
# Programs whose first word after the options says what they do.
_WITH_SUBCOMMANDS = _words(
    """git gh npm pnpm yarn pip pip3 uv poetry cargo go apt apt-get brew conda docker kubectl helm terraform
    systemctl aws gcloud az"""
)
_READING_SUBCOMMANDS = _words("status log logs diff blame ps images rev-parse version freeze plan test")
_WRITING_SUBCOMMANDS = _words(
    "commit push pull merge rebase checkout switch clone init stash clean mv cherry-pick start stop scale i"
)
_HERE_DOCUMENT = re.compile(r"<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n.*?(?:\n\s*\2[ \t]*(?=\n|\Z)|\Z)", re.DOTALL)
_PIECE = re.compile(
    r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|<>()'"\\])+|&?>>?&?|<+|[;&|()\n]+""", re.DOTALL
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
    programs: list[list[str]] = [[]]
    pieces = iter(_PIECE.findall(_HERE_DOCUMENT.sub(r"\3", command)))
    for piece in pieces:
        if piece.strip("&>") == "" and ">" in piece:
            if not next(pieces, "/dev/").startswith("/dev/") and not piece.endswith("&"):
                return True
        elif piece.strip(";&|()\n"):
            programs[-1].append(piece)
        else:
            programs.append([])
    found = _any_writes(_program_writes(list(map(_unquoted, words))) for words in programs)
    return code_writes(command) if found is None else found


def writes_by_words(words: list[str]) -> bool | None:
    """For a command that is given as a list."""
    return shell_writes(shlex.join(words))


def _any_writes(verdicts: Iterable[bool | None]) -> bool | None:
    found = set(verdicts)
    return True if True in found else None if None in found else False


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] in "'\"" and word[-1] == word[0] else word


def _program_writes(words: list[str]) -> bool | None:
    start = 0
    while start < len(words) and (words[start] in _WRAPPERS or re.match(r"\w+=|-|\d+[smh]?$", words[start])):
        start += 1
    if start == len(words) or words[start].startswith("#"):
        return False
    program, rest = words[start].rpartition("/")[2], words[start + 1 :]
    if program in _WRITING_OPTIONS and any(map(_WRITING_OPTIONS[program].match, rest)):
        return True
    if program in _SHELLS and len(rest) > 1 and re.fullmatch("-[a-z]*c", rest[0]):
        return shell_writes(rest[1])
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

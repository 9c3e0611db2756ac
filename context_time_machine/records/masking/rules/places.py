"""Passwords that only their place gives away: in a URL, after a program's flag, or in a Kubernetes Secret."""

import re
from collections.abc import Iterator

from context_time_machine.records.masking.rules.literals import (
    has_a_random_part,
    is_between_strings,
    is_reference,
    is_secret,
)
from context_time_machine.records.masking.rules.names import Certainty
from context_time_machine.records.masking.rules.patterns import NEXT_LINE, lazy_pattern
from context_time_machine.records.masking.rules.programs import LONGEST_COMMAND, commands_at

Span = tuple[int, int]

_LOOK_BACK = 400

_LAST_WORD = lazy_pattern(r"""[^\s"'`<>]*+""")
_LOGIN = lazy_pattern(
    r"://(?::|[^/:?#]++:(?!\d{1,5}[/?,]))(?P<password>.+)|://(?P<user>[^/:?#]++)\Z"
    r"|oracle:\w+:\w+/(?P<oracle>.+)"
)
_ORACLE_COMMAND = lazy_pattern(
    r"""\b(?:sql(?:plus|ldr|cl)?|expdp|impdp|rman)(?: -\w+| target)* ["']?\w+/(?P<password>\S+)\Z"""
)
# Go's drivers write `user:password@tcp(host)/database`.
_NETWORK = lazy_pattern(r"@(?:tcp|unix)\(")
_BARE_LOGIN = lazy_pattern(r"(?<![\w.-])[\w.-]++:(?!//)(?P<password>.+)")

VALUE = (
    r"""(?:"(?P<double>[^"\n]{1,256}+)"(?!\w)|'(?P<single>[^'\n]{1,256}+)'|(?P<bare>[^\s"'`;|]{1,256}+))"""
)
_NEXT_ITEM = rf"""["'],(?:{NEXT_LINE}| ?)(?=["'])|["']?{NEXT_LINE}- |,[ ]"""
_GAP = rf"(?:{_NEXT_ITEM}|[ =]?)"
_USER = rf"""{_GAP}["']?[^\s:%"'\[]{{0,100}}+"""
_LOGS_IN = (
    r"(?:docker|podman|nerdctl|finch|buildah|skopeo|oras|crane|regctl|cosign|notation|helm|az|oc|cf|ibmcloud"
    r"|argocd|fly|conan|anaconda|apptainer|singularity|credhub|tkgi)"
    r"(?: -\S+(?: [^\s-]\S*)?)*?(?: (?:registry|acr|auth|cr|remote))? login"
)
# The programs, and the flag after which they take a password.
_FLAGS = tuple(
    (lazy_pattern(rf"(?:{programs}) "), lazy_pattern(flag + VALUE))
    for programs, flag in (
        ("curl|etcdctl", rf"(?:-[a-zA-Z]{{0,8}}u|-U|--(?:proxy-)?user){_USER}:"),
        ("ab", rf"-[AP]{_USER}:"),
        ("lftp", r"""-u ["']?[\w.@-]{1,100}+,"""),
        ("ssh-keygen", f"-[NP]{_GAP}"),
        ("gh secret set", f"(?:--body|-b){_GAP}"),
        ("https?|xh|hey|oha", rf"(?:-a|--auth){_USER}:"),
        ("smb(?:client|cacls|get)|rpcclient|samba-tool|net (?:ads|rpc)", rf"-U{_USER}%"),
        (r"mysql\w*|mariadb[\w-]*|7z[az]?|(?:un)?rar", "-p"),
        (
            rf"sshpass(?= -p\Z)|{_LOGS_IN}|mongo(?:sh|dump|restore|export|import)?|cqlsh"
            r"|twine|cypher-shell|rabbitmqadmin|security \w+-keychain|nuget|dev-certs|couchbase-cli|cbq"
            r"|beeline|hdbsql|rdesktop|evil-winrm|racadm|ncftp\w*|influx \w+|useradd|usermod|mongostat",
            rf"-p(?![a-z]* -){_GAP}",
        ),
        ("redis-cli|valkey-cli", f"-a{_GAP}"),
        (
            r"sqlcmd|bcp|[iot]sql|sqsh|mssql-cli|zip|unzip|mosquitto_[ps]ub|ipmitool|security import",
            f"-P{_GAP}",
        ),
        (r"ldap[a-z]+|vsql|security add-\w+-password", f"-w(?! -){_GAP}"),
        ("ldappasswd|slappasswd", f"-s{_GAP}"),
        ("plink|pscp|psftp|putty", "-pw "),
        (r"snmp[a-z]+", f"-[AX]{_GAP}"),
        (r"nuget|choco (?:push|apikey)|security set-key-partition-list", f"-k{_GAP}"),
        (r"codecov(?:cli)?|bash \S*codecov\S*|influx|doctl|flyctl|vercel", f"-t(?= ){_GAP}"),
        ("openssl", r"""(?:-pass(?:in|out|word)? ["']?pass:|-k )"""),
    )
)
_QUOTED_LOGIN = lazy_pattern(r"""(?:-u|--user) (["'])[^\s:"']{1,100}+:(?P<password>[^"'\n]{1,256}+)\1""")
# A key in the place of the user's name, with no password.
_KEY_AS_USER = lazy_pattern(r"""(?:-u|--user) ["']?(?P<key>[^\s:"']{16,256}+):(?![^\s"'])""")
_FLAG = lazy_pattern(r"-[\w.=/:@,-]*+")
_COMMIT = lazy_pattern(r"[\da-f.]++")
_PORTS = lazy_pattern(r"(?:[\d.]++:)?\d{2,5}:\d{2,5}(?:/tcp|/udp)?")
_PIPED = lazy_pattern(rf"\becho (?:-n )?{VALUE} ?\|[^|\n]*\Z")
_SQL_PASSWORD = lazy_pattern(r"BY '(?P<password>[^'\"\n]{1,256}+)'")

_KIND_SECRET = lazy_pattern(r"kind: Secret\b")
_DATA_BLOCK = lazy_pattern(r"(?:stringData|\bdata):[ ]*+\r?\n")
_DATA_LINE = lazy_pattern(
    r"""(?:[ ]*+\d++[\t→])?[+-]?(?P<indent>[ ]++)[\w.-]++:[ ]++["']?(?P<value>[^\s"']++)["']?\r?(?:\n|\Z)"""
)


def login_secret(text: str, at_sign: int, *, is_trusted: bool) -> Span | None:
    """The password before an `@`. A user name alone counts if it looks like a key, or if `is_trusted`."""
    backwards = _LAST_WORD.match(text[max(0, at_sign - _LOOK_BACK) : at_sign][::-1])
    start = at_sign - (backwards.end() if backwards else 0)
    # Of several URLs in one word, the last.
    start = max(start, text.rfind("://", start, at_sign))
    login = _LOGIN.search(text, start, at_sign)
    login = login or (_BARE_LOGIN.search(text, start, at_sign) if _NETWORK.match(text, at_sign) else None)
    if login is None and text.find("/", start, at_sign) >= 0:
        login = _ORACLE_COMMAND.search(text, max(0, start - 40), at_sign)
    if login is None or login.lastgroup is None or is_reference(secret := login[login.lastgroup]):
        return None
    if secret == "PASSWORD":
        return None
    if login.lastgroup == "user":
        is_found = is_trusted or is_secret(secret, Certainty.POSSIBLE)
    else:
        # A path or a query that holds a later `@` is no part of the password.
        is_found = not re.search(r"@[\w.-]+(?::\d+)?[/?]", secret) and (is_trusted or len(secret) >= 3)
    return login.span(login.lastgroup) if is_found else None


def flag_secret(text: str, dash: int, *, is_trusted: bool) -> Span | None:
    """The password after a flag such as the `-p` of `mysql`, which means something else to other programs."""
    if dash and text[dash - 1].isalnum():
        return None
    login = _QUOTED_LOGIN.match(text, dash) or _KEY_AS_USER.match(text, dash)
    if login and login.lastgroup and "curl" in text[max(0, dash - LONGEST_COMMAND) : dash]:
        return login.span(login.lastgroup) if is_password(login[login.lastgroup], is_trusted) else None
    for programs, flag in _FLAGS:
        found = flag.match(text, dash)
        if found and found.lastgroup and is_password(value := found[found.lastgroup], is_trusted):
            # Any script may run a program. That is believed if the value itself looks like a password, or
            # if the text is surely a command, and the flag is more than a word such as `-print`.
            is_telling = has_a_random_part(value) and not _COMMIT.fullmatch(value)
            is_telling |= is_trusted and not found[0][1:].isalpha()
            commands = commands_at(text, dash, behind_any_program=is_telling)
            is_taken = any(programs.match(f"{command} {text[dash : dash + 2]}") for command in commands)
            if is_taken and not _PORTS.fullmatch(value):
                return found.span(found.lastgroup)
    if text.startswith("--password-stdin", dash):
        found = _PIPED.search(text, max(0, dash - LONGEST_COMMAND), dash)
        if found and found.lastgroup and is_password(found[found.lastgroup], is_trusted):
            return found.span(found.lastgroup)
    return None


def sql_secret(text: str, position: int) -> Span | None:
    """The password in `IDENTIFIED BY '…'`."""
    found = _SQL_PASSWORD.match(text, position)
    is_login = found and "IDENTIFIED " in text[max(0, position - 60) : position]
    return found.span(1) if found and is_login and is_password(found[1], False) else None


def kubernetes_secrets(text: str) -> Iterator[Span]:
    """Every value in the data of a Secret, whatever its name."""
    start = 0
    for document in text.split("\n---") if "kind: Secret" in text else ():
        end = start + len(document)
        for block in _DATA_BLOCK.finditer(text, start, end) if _KIND_SECRET.search(document) else ():
            position, indent = block.end(), None
            while (line := _DATA_LINE.match(text, position, end)) and indent in (None, line["indent"]):
                position, indent = line.end(), line["indent"]
                if is_secret(line["value"][:256], Certainty.SURE):
                    yield line.span("value")
        start = end + len("\n---")


def is_password(value: str, is_trusted: bool) -> bool:
    if is_reference(value) or _FLAG.fullmatch(value) or is_between_strings(value):
        return False
    return is_trusted or is_secret(value, Certainty.SURE)

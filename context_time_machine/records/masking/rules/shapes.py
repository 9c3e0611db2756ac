"""Secrets that show what they are with no name: vendors' tokens, private keys and webhook addresses."""

import re

from context_time_machine.records.masking.rules.patterns import lazy_pattern

# A key starts a word, also after an escape such as %20 or a colour code.
_BOUNDARY = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F][0-9A-F])|(?<=[\d\[]m))"
_WORD = r"(?>[a-z]{1,14}+(?![a-z\d])|[a-z\d]{1,4}+)"
_NOT_PLAIN_WORDS = rf"(?!{_WORD}(?:[-_.]{{1,9}}+{_WORD}){{1,40}}(?![\w-]))"
_HAS_DIGIT = r"(?=[\w.~+/%-]{0,200}\d)"

# What follows each of the prefixes.
_TOKENS = {
    _NOT_PLAIN_WORDS + r"[\w-]{16,}": "sk- xoxb- xoxp- xoxa- xoxe- xoxo- xoxr- xoxs- xapp-",
    r"[A-Za-z0-9]{16,}": "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ gsk_ sm_aat_ sm_pat_ sm_sat_",
    r"[A-Za-z0-9]{30,}": (
        "xai- hf_ api_org_ ghp_ gho_ ghs_ ghu_ ghr_ npm_ pplx- r8_ csk- lin_api_ ntn_ pnu_ pul- rdme_ sbp_ "
        "rubygems_ shpat_ shpca_ shppa_ shpss_ dop_v1_ doo_v1_ dor_v1_ sntryu_ squ_ sqp_ sqa_ p8e- CLOJARS_ "
        "shippo_live_ shippo_test_ dp.pt. dp.st. AKCp EZAK EAAM EAAC AGE-SECRET-KEY-"
    ),
    _NOT_PLAIN_WORDS + _HAS_DIGIT + r"[\w-]{20,}": (
        "tvly- lsv2_ pcsk_ nvapi- whsec_ GOCSPX- dckr_pat_ glsa_ PMAK- NRAK- NRII- HRKU- xkeysib- sq0atp- "
        "sq0csp- sgp_ fo1_ fio-u- tfp_ tk-us- duffel_live_ duffel_test_ FLWSECK- pscale_tkn_ pscale_pw_ "
        "pscale_oauth_ sb_secret_ hvs. hvb. sha256~ pypi-Ag"
    ),
    r"[\w-]{20,}(?:\.\w{2}\.?\w{7,9}\b)?": (
        "glpat- gldt- glrt- glptt- glcbt- glft- glffct- glimt- gloas- glsoat- glagent-"
    ),
    r"\w{30,}": "github_pat_",
    r"[\w+/=-]{60,}": "glc_ sntrys_ ops_eyJ fm2_ ATATT3 ABSK bedrock-api-key- eyJrIjoi",
    r"[\w-]{20,99}+\.[\w-]{40,}": "SG. dt0c01.",
    r"[\w.-]{50,}": "ya29.",
    r"[\w-]{35}(?![\w-])": "AIza",
    r"[A-Z0-9]{16}(?![A-Za-z0-9])": "AKIA ASIA ABIA",
    r"[A-Za-z0-9]{20}(?![A-Za-z0-9])": "LTAI",
    r"[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}\b": "A3-",
    r"[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{8,}": "eyJ",
}
_POSTGRES_PORTS = (":5432:", ":5433:", ":6543:", ":25060:", ":*:")
_KEY_EDGE = r"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"

# Each pattern starts where its needle does. If it has a group named "secret", only that is masked. None can
# match a double quote, so JSON text stays valid.
_SOURCES = {
    **{
        prefix: _BOUNDARY + re.escape(prefix) + rest
        for rest, prefixes in _TOKENS.items()
        for prefix in prefixes.split()
    },
    "Bearer ": rf"Bearer {_HAS_DIGIT}(?P<secret>[\w.~+/-]{{15,}}[\w~+/-]=*)",
    # The second form is for lines that a tool has put something in front of, such as their numbers.
    "-----BEGIN": (
        rf"-----BEGIN {_KEY_EDGE}(?:"
        rf"""(?=[^"]{{0,300}}?[A-Za-z0-9+/]{{40}})(?:[^"-]++|-(?!----[BE])){{1,999}}+-----END {_KEY_EDGE}"""
        r"|(?:\s+[\w-]+: [\w,-]+)*+(?:\s*+(?:\d++[\t→])?[A-Za-z0-9+/=]{20,}+)++"
        rf"(?:\s*+[A-Za-z0-9+/=]*+\s*+-----END {_KEY_EDGE})?)"
    ),
    # Terraform Cloud, Azure and Telegram put the mark in the middle.
    ".atlasv1.": r"\.atlasv1\.(?P<secret>[\w=-]{60,})",
    "Q~": r"(?<=\d)Q~(?P<secret>[\w~.-]{31,34})(?![\w~.-])",
    ":AA": r"(?<=\d{6}):(?P<secret>AA[\w-]{33})(?![\w-])",
    # Slack, Discord, Teams and Telegram take the key in the path.
    "/services": r"/services/T\w{1,20}/B\w{1,20}/(?P<secret>[\w-]+)",
    "/webhooks": r"/webhooks/\d{1,30}/(?P<secret>[\w-]{16,})",
    "/IncomingWebhook": r"/IncomingWebhook/(?P<secret>\w{32})",
    "/bot": r"/bot(?P<secret>\d{1,20}:[\w-]+)",
    # A line of Postfix's sasl_passwd.
    "]:587": r"""\]:587[ \t]++[\w.@+-]{1,100}+:(?P<secret>[^\s"'\[]{3,})""",
    # A line of .pgpass.
    **{
        port: re.escape(port) + r"""[\w*-]{1,64}:[\w*.@-]{1,64}:(?P<secret>[^\s"'\[]{3,})"""
        for port in _POSTGRES_PORTS
    },
}
SHAPES = {needle: lazy_pattern(source, re.ASCII) for needle, source in _SOURCES.items()}
# What follows the anchor of any of them, and seldom that of ordinary code.
GUARD = r"(?=[\w+/=.~:*\\-]{14})"
UNGUARDED = ("Bearer ", "-----BEGIN", "A3-", "/bot", "]:587", *_POSTGRES_PORTS)

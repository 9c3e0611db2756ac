"""How often masking misses a planted secret, and how often it masks something else in real coding runs."""

import json
import random
import string
import sys
from collections import Counter
from collections.abc import Iterator

from measuring import Figure, report
from planted_secrets import KEYS, PASSWORDS
from public_runs import data_folder

import context_time_machine as tm
from context_time_machine.records.masking.redaction import Redactor

_CODING_RUNS = ("mini_swe_agent", "claude_code", "codex", "more_logs")
_VALUES_EACH = 10
# A secret counts as missed if so many of its characters in a row are left.
_TELLING_RUN = 6
_LETTERS_AND_DIGITS = string.ascii_letters + string.digits
_WORDS = ("maple", "otter", "lantern", "quartz", "violet", "harbor", "pickle", "comet", "saddle", "walnut")


def _password(rng: random.Random) -> str:
    first, second, third = rng.sample(_WORDS, 3)
    return rng.choice(
        [
            f"{first.title()}{rng.randint(10, 2030)}{rng.choice('!#*')}",
            f"{first}{second}{rng.randint(1, 99)}",
            f"{first}-{second}-{third}",
            "".join(rng.choices(_LETTERS_AND_DIGITS, k=16)),
            "".join(rng.choices(_LETTERS_AND_DIGITS + "!#$%*+-_^", k=20)),
        ]
    )


def _key(rng: random.Random) -> str:
    hexadecimal = rng.randbytes(20).hex()
    return rng.choice(
        [
            hexadecimal[: rng.choice([32, 40])],
            "-".join(hexadecimal[a:b] for a, b in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32))),
            "".join(rng.choices(_LETTERS_AND_DIGITS, k=32)),
            "".join(rng.choices(_LETTERS_AND_DIGITS + "+/", k=43)) + "=",
        ]
    )


def _is_missed(template: str, secret: str) -> bool:
    message = json.dumps({"role": "tool", "content": template.replace("§", secret)})
    stored = json.loads(Redactor(b"benchmark").mask_json(message.encode()))["content"]
    pieces = (secret[start : start + _TELLING_RUN] for start in range(len(secret) - _TELLING_RUN + 1))
    return any(piece in stored for piece in pieces)


def misses() -> Iterator[Figure]:
    rng = random.Random(0)
    planted, missed, by_template = Counter[str](), Counter[str](), Counter[str]()
    for groups, make in ((PASSWORDS, _password), (KEYS, _key)):
        for group, templates in groups.items():
            for template in templates:
                count = sum(_is_missed(template, make(rng)) for _ in range(_VALUES_EACH))
                planted[group] += _VALUES_EACH
                missed[group] += count
                by_template[template] = count
    for group in planted:
        yield Figure(f"Missed: {group}", f"{missed[group]} of {planted[group]}")
    share = missed.total() / planted.total()
    yield Figure("Missed in all", f"{missed.total()} of {planted.total()} ({share:.1%})")
    yield from (Figure(f"  {count} missed in", repr(text)) for text, count in by_template.items() if count)


def _texts_of(session: tm.Session) -> set[str]:
    """Each distinct message and reply, as JSON."""
    texts = set()
    for turn in session.turns:
        request = turn.request or {}
        lists = (value if isinstance(value, list) else [value] for value in request.values())
        texts |= {json.dumps(item) for items in lists for item in items} | {json.dumps(turn.response)}
    return texts


class _ListingRedactor(Redactor):
    def __init__(self, masked: set[str]) -> None:
        super().__init__(b"benchmark")
        self._masked = masked

    def mask_for(self, secret: str) -> str:
        self._masked.add(secret)
        return super().mask_for(secret)


def false_masks() -> Iterator[Figure]:
    """The runs are public, so every mask in them counts as false."""
    runs = messages = size = changed = naming = 0
    masked: set[str] = set()
    files = sorted(path for name in _CODING_RUNS for path in (data_folder() / name).rglob("*.*"))
    for file in files:
        try:
            sessions = tm.SessionLoader().load_all(file)
            texts = set().union(*map(_texts_of, sessions))
        except tm.TimeMachineError:
            # A format that no importer reads is still text that an agent could.
            sessions, texts = [], set(map(json.dumps, file.read_text(errors="replace").splitlines()))
        redactor = _ListingRedactor(masked)
        runs += 1
        for text in sorted(texts):
            messages, size = messages + 1, size + len(text)
            naming += any(word in text.lower() for word in ("key", "token", "passw", "secret", "auth"))
            changed += redactor.mask_json(text.encode()) != text.encode()
    yield Figure("Read", f"{runs} files, {messages:,} messages, {size / 1e6:.1f} MB")
    yield Figure("With key, token, passw, secret or auth", f"{naming:,} messages")
    yield Figure("Given a mask", f"{changed} messages, {len(masked)} distinct values")
    yield from (Figure("  masked", repr(value[:60])) for value in sorted(masked))


if __name__ == "__main__":
    sys.exit(report([*misses(), *false_masks()]))

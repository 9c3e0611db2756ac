"""Ids that differ between two runs only because each run was dealt its own."""

import re
import threading
from collections.abc import Iterator
from functools import lru_cache

from context_time_machine.analysis.actions.arguments import field_name, parse_arguments, values_in
from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.actions.origins import origins_of
from context_time_machine.analysis.language.tokens import words_in_name
from context_time_machine.analysis.session.session import Session

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# Splitting by it puts the words at the odd places.
_WORD = re.compile(rf"({_UUID}|(?<![^\W_])tmp[a-z0-9_]{{8}}(?!\w)|[^\W_]+)")
_RANDOM = re.compile(
    rf"{_UUID}|tmp[a-z0-9_]{{8}}|(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{{6,}}|[0-9A-F]{{12,}}(?<!\d{{12}})"
    r"|(?=(?:\D*\d+[a-zA-Z]){2}|(?:[^a-z]*[a-z]+[A-Z]){4})[a-zA-Z0-9]{10,}"
)
_ID_WORDS = frozenset(
    {"id", "ids", "uuid", "guid", "ref", "reference", "number", "no", "key", "token", "handle", "pid", "sha"}
    | {"code", "cursor", "confirmation", "ticket", "session"}
)
_BEFORE_AN_ID = re.compile(r"(?:#|[A-Za-z][-_/])\Z")
# A shorter word stands for an id only where it is named as one.
_SHORTEST = 3


@lru_cache(maxsize=4096)
def is_id_key(path: str) -> bool:
    return not _ID_WORDS.isdisjoint(words_in_name(field_name(path))[-1:])


class RunIds:
    """Every method takes the failed run's side first."""

    def __init__(self, sessions: tuple[Session, Session]) -> None:
        self._sessions = sessions
        self._unread: list[tuple[ToolAction, ToolAction]] = []
        # An experiment may check replies in several threads.
        self._reading = threading.Lock()
        self._minted: set[tuple[str, str]] = set()

    def learn(self, a: ToolAction, b: ToolAction) -> None:
        """One call in both runs. Its results are read only when an id is in question."""
        self._unread.append((a, b))

    def _read(self, a: ToolAction, b: ToolAction) -> None:
        """A lookup mints only ids that look random."""
        if not (a.result and b.result) or a.result.text == b.result.text:
            return
        ours, theirs = (dict(values_in(parse_arguments(text))) for text in (a.result.text, b.result.text))
        pairs = [
            pair
            for path, value in ours.items()
            if path in theirs and value != theirs[path]
            for pair in _changed_words(str(value), str(theirs[path]), is_id_key(path))
        ]
        # A list that came back in another order has the same ids in other places.
        shared = set(_WORD.findall(a.result.text)) & set(_WORD.findall(b.result.text)) if pairs else set()
        for one, other, is_named in pairs:
            if _RANDOM.fullmatch(one) and _RANDOM.fullmatch(other):
                is_minted = one not in shared and other not in shared
            else:
                is_minted = is_named and not {one, other} <= shared and a.effect.changes is not False
            if is_minted:
                self._minted.add((one, other))

    def aligned(self, path: str, a: str, b: str, steps: tuple[int, int]) -> str:
        """B's text with A's ids in place of their counterparts."""
        is_id = is_id_key(path)
        ours, theirs = _WORD.split(a), _WORD.split(b)
        if len(ours) != len(theirs):
            known = set(ours[1::2])
            own = [word for word in theirs[1::2] if word not in known and _RANDOM.fullmatch(word)][:8]
            candidates = [word for word in known if _RANDOM.fullmatch(word)][:8]
            partners = {y: x for y in own for x in candidates if self._correspond(x, y, steps)}
            return "".join(partners.get(word, word) for word in theirs)
        for at in range(1, len(ours), 2):
            one, other = ours[at], theirs[at]
            may_be_id = one != other and (is_id or len(one) >= _SHORTEST or _is_named_an_id(ours, at))
            if may_be_id and self._correspond(one, other, steps):
                theirs[at] = one
        return "".join(theirs)

    def _correspond(self, one: str, other: str, steps: tuple[int, int]) -> bool:
        with self._reading:
            while self._unread:
                self._read(*self._unread.pop())
        return (one, other) in self._minted or self._are_dealt_alike(one, other, steps)

    def _are_dealt_alike(self, one: str, other: str, steps: tuple[int, int]) -> bool:
        """Random ids that each model made up, or that each prompt gave, and that the other run never saw."""
        if not (_RANDOM.fullmatch(one) and _RANDOM.fullmatch(other)):
            return False
        ours, theirs = map(origins_of, self._sessions)
        if ours.find(other, steps[0]).origin or theirs.find(one, steps[1]).origin:
            return False
        origins = ours.find(one, steps[0]).origin, theirs.find(other, steps[1]).origin
        roles = {origin.role if origin else None for origin in origins}
        return len(roles) == 1 and roles != {"tool"}


def _changed_words(a: str, b: str, is_id: bool) -> Iterator[tuple[str, str, bool]]:
    """Each pair of words that differ, and whether they are named or shaped as ids."""
    ours, theirs = _WORD.split(a), _WORD.split(b)
    if len(ours) != len(theirs):
        known = set(ours) & set(theirs)
        own = ([w for w in side if w not in known and _RANDOM.fullmatch(w)] for side in (ours, theirs))
        yield from ((one, other, False) for one, other in zip(*own, strict=False))
        return
    for at in range(1, len(ours), 2):
        one, other = ours[at], theirs[at]
        if one != other:
            is_code = not one.isalpha() and (not one.isdecimal() or _is_named_an_id(ours, at))
            yield one, other, is_id or is_code


def _is_named_an_id(pieces: list[str], at: int) -> bool:
    """By what stands before it, as in `#7`, `T-7`, `ticket 7` or `/tickets/7`."""
    before = "".join(pieces[max(0, at - 2) : at])
    return bool(_BEFORE_AN_ID.search(before)) or is_id_key(before)

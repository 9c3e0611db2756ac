"""The sentences that a message has lost while it stayed in the context.

Some agents keep a memory, a summary or their whole history in one message. Putting an old version back
whole would take away all that has come since, so the lost sentences go back among the present ones.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from rapidfuzz.distance import Indel, Prefix

from context_time_machine.analysis.changes.trace import Version
from context_time_machine.analysis.contexts.messages import Message

_SENTENCE_END = re.compile(r"(?<=\n)(?!\n)|(?<=[.!?] )")
_ALIKE, _SAME_START = 0.7, 20
# Past this many pairs of old and new sentences, none is taken for a rewording.
_MOST_COMPARED = 400


def words_of(message: Message) -> str:
    """What an edit replaces."""
    return "\n".join(part.text for part in message.parts if part.kind in ("text", "tool_result"))


@dataclass(eq=False)
class _Sentence:
    text: str
    # The last version to have it, unless it is still there, and the sentence that it became.
    last_in: Version | None = None
    became: "_Sentence | None" = None


class LostWords:
    def __init__(self, versions: list[Version], position: int) -> None:
        self.position = position
        self._sentences = _sentences_of(versions[0])
        for earlier, later in pairwise(versions):
            self._advance(earlier, _sentences_of(later))
        known = {sentence.text.strip() for sentence in self._sentences if sentence.last_in is None} | {""}
        # By version: what it was the last to say.
        self.lost: dict[Version, list[_Sentence]] = {}
        for sentence in reversed(self._sentences):
            if sentence.last_in and sentence.text.strip() not in known:
                known.add(sentence.text.strip())
                self.lost.setdefault(sentence.last_in, []).insert(0, sentence)

    def lost_from(self, version: Version) -> str:
        return _joined(self.lost[version]).strip()

    def with_those_of(self, versions: Collection[Version]) -> str:
        back = {sentence for version in versions for sentence in self.lost[version]}
        replaced = set()
        for sentence in back:
            later = sentence.became
            while later:
                replaced.add(later)
                later = later.became
        return _joined(
            [
                sentence
                for sentence in self._sentences
                if sentence in back or not (sentence.last_in or sentence in replaced)
            ]
        )

    def _advance(self, earlier: Version, new: list[_Sentence]) -> None:
        old = [sentence for sentence in self._sentences if sentence.last_in is None]
        keys = ([sentence.text.strip() for sentence in side] for side in (old, new))
        # What comes before each sentence that stays, or with None at the end.
        arrivals: dict[_Sentence | None, list[_Sentence]] = {}
        done_old = done_new = 0
        for start_old, start_new, size in Indel.opcodes(*keys).as_matching_blocks():
            gone, come = old[done_old:start_old], new[done_new:start_new]
            for sentence in gone:
                rivals = come if len(gone) * len(come) <= _MOST_COMPARED else []
                sentence.last_in, sentence.became = (
                    earlier,
                    next((other for other in rivals if _is_reworded(sentence, other)), None),
                )
            arrivals.setdefault(old[start_old] if size else None, []).extend(come)
            for offset in range(size):
                old[start_old + offset].text = new[start_new + offset].text
            done_old, done_new = start_old + size, start_new + size
        merged = [new for sentence in self._sentences for new in (*arrivals.get(sentence, ()), sentence)]
        self._sentences = [*merged, *arrivals.get(None, ())]


def _sentences_of(version: Version) -> list[_Sentence]:
    return [_Sentence(text) for text in _SENTENCE_END.split(words_of(version.message)) if text]


def _is_reworded(old: _Sentence, new: _Sentence) -> bool:
    is_cut = Prefix.similarity(old.text, new.text) >= max(_SAME_START, len(new.text) / 2)
    return is_cut or Indel.normalized_similarity(old.text.split(), new.text.split()) >= _ALIKE


def _joined(sentences: list[_Sentence]) -> str:
    texts = [sentence.text for sentence in sentences]
    return "".join([*(text if text[-1].isspace() else f"{text}\n" for text in texts[:-1]), *texts[-1:]])

"""Choose the few passages that are worth embedding, by the rare words that they share with a fact."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import Corpus, FactSource, Given
from context_time_machine.analysis.facts.passages import Span
from context_time_machine.analysis.language.terms import TOKEN, token_keys

Weights = dict[str, float]

# Every step has at least its own best so many texts judged, and each text its best so many passages.
_TEXTS_A_STEP, _PASSAGES_A_TEXT = 4, 3
# A passage that shares less than this is no paraphrase, and is judged only to be shown as the nearest.
_LEAST_OVERLAP, _NEAREST_TEXTS = 0.25, 6
# Short lines, as in a list, make one passage while it stays within so many characters.
_LONGEST_LIST = 200
# Of two passages with the same words the shorter is better: this many characters cost as much as all of them.
_DILUTING_LENGTH = 5000
# In a short session a word is not common for being in one segment of five.
_UNSEEN_SEGMENTS = 30
# A message seldom names the person that it is about.
_SUBJECT_WEIGHT = 0.3
_WORDS_KEPT = 100_000
_NO_KEYS = frozenset[str]()


class ShortlistedSpan(NamedTuple):
    overlap: float
    span: Span


class _KeysByWord(dict[str, frozenset[str]]):
    """The wanted keys in each run of characters without a space. Most recur, and are read once."""

    def __init__(self, wanted: frozenset[str]) -> None:
        self._wanted = wanted

    def __missing__(self, word: str) -> frozenset[str]:
        if len(self) >= _WORDS_KEPT:
            self.clear()
        found = (key for token in TOKEN.findall(word) for key in token_keys(token))
        keys = self[word] = self._wanted.intersection(found) or _NO_KEYS
        return keys

    def within(self, text: str) -> frozenset[str]:
        found = list(filter(None, map(self.__getitem__, text.split())))
        return found[0].union(*found[1:]) if len(found) > 1 else found[0] if found else _NO_KEYS


class Shortlist:
    def __init__(self, corpus: Corpus, claim: Claim) -> None:
        self._wanted = frozenset(term.key for term in claim.content)
        self._subject = claim.subject and claim.subject.key
        self._longest = max(_LONGEST_LIST, len(claim.text) * 5 // 4)
        self._corpus = corpus
        self._keys = _KeysByWord(self._wanted)
        self._shared = {source: self._keys_by_segment(source) for source in corpus.sources}
        self.weights = self._rarities()
        self._candidates = {source: self._best_passages(source) for source in self._shared}

    def chosen(self) -> dict[FactSource, list[ShortlistedSpan]]:
        overlaps = {source: found[0].overlap for source, found in self._candidates.items() if found}
        chosen = set(heapq.nlargest(_NEAREST_TEXTS, overlaps, key=overlaps.__getitem__))
        likely = {source: overlap for source, overlap in overlaps.items() if overlap >= _LEAST_OVERLAP}
        for steps in self._corpus.by_agent() if likely else ():
            chosen.update(*_best_at_each(steps, likely))
        return {source: found for source, found in self._candidates.items() if source in chosen}

    def best_among(
        self, sources: Iterable[FactSource], count: int
    ) -> dict[FactSource, list[ShortlistedSpan]]:
        """Of equals, those listed first."""
        found = {source: self._candidates[source] for source in sources if self._candidates[source]}
        best = heapq.nlargest(count, found, key=lambda source: found[source][0].overlap)
        return {source: found[source] for source in best if found[source][0].overlap}

    def _keys_by_segment(self, source: FactSource) -> list[frozenset[str]]:
        text = source.document.text
        return [self._keys.within(text[start:end]) for start, end in source.document.segments]

    def _rarities(self) -> Weights:
        """They add up to 1."""
        segments = [keys for shared in self._shared.values() for keys in shared]
        counts = Counter(key for keys in segments for key in keys)
        rarities = {
            key: math.log(1 + (len(segments) + _UNSEEN_SEGMENTS) / (max(counts[key], 1) + 1))
            for key in sorted(self._wanted)
        }
        if self._subject in rarities:
            rarities[self._subject] *= _SUBJECT_WEIGHT
        return {key: rarity / sum(rarities.values()) for key, rarity in rarities.items()}

    def _best_passages(self, source: FactSource) -> list[ShortlistedSpan]:
        document, shared = source.document, self._shared[source]
        found = []
        for first, keys in enumerate(shared):
            if not keys:
                continue
            keys = self._keys.within(document.speaker_at(document.cuts[first]) or "")
            for last, span in document.passages_from(first, self._longest):
                # A longer passage is a candidate only if its last segment adds something.
                if last == first or not shared[last] <= keys:
                    keys |= shared[last]
                    found.append(ShortlistedSpan(math.fsum(map(self.weights.__getitem__, keys)), span))
        found = found or [ShortlistedSpan(0, span) for span in pairwise(document.cuts[:3])]
        return heapq.nlargest(
            _PASSAGES_A_TEXT,
            found,
            key=lambda candidate: (
                candidate.overlap - (candidate.span[1] - candidate.span[0]) / _DILUTING_LENGTH
            ),
        )


def _best_at_each(steps: Iterable[Given], overlaps: dict[FactSource, float]) -> Iterator[list[FactSource]]:
    """Of equals, those that stand first."""
    best: list[FactSource] = []
    for given in steps:
        best_stays = given.came_last and not any(source in best for source in given.went)
        rivals = filter(overlaps.__contains__, [*best, *given.came.values()] if best_stays else given.sources)
        best = heapq.nlargest(_TEXTS_A_STEP, dict.fromkeys(rivals), key=overlaps.__getitem__)
        yield best

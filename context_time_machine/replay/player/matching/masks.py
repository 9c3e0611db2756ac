"""Match a text that holds masks against one that holds the secrets, without knowing why they were masked."""

from collections.abc import Iterator

from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.masking.numbers import with_plain_masks
from context_time_machine.records.masking.redaction import MASK
from context_time_machine.replay.player.keys import PLACEHOLDER
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, stand_ins_for

_LONGEST_SECRET = 8192


class MaskMatcher:
    """A mask is a keyed hash, which proves its secret. Under another user's key it can only be consistent."""

    def __init__(self, known_secrets: KnownSecrets, metadata: Metadata) -> None:
        self.known_secrets = known_secrets
        self.can_verify = metadata.mask_key == known_secrets.fingerprint("")
        self._has_own_patterns = metadata.patterns is not None
        self._assumed: dict[str, str] = {}

    def unify(self, masked: str, text: str, found: dict[str, str]) -> bool:
        """Whether `text` is `masked` with any masks undone. If so, `found` gains their secrets."""
        masked, text = with_plain_masks(masked), with_plain_masks(text)
        masks, literals = MASK.findall(masked), MASK.split(masked)
        if not masks or not text.startswith(literals[0]) or not text.endswith(literals[-1]):
            return False
        secrets = found.copy()
        position = len(literals[0])
        for number, (mask, following) in enumerate(zip(masks, literals[1:], strict=True), 1):
            ends = [len(text) - len(following)] if number == len(masks) else _ends(text, position, following)
            guesses = (text[position:end] for end in ends if end > position)
            secret = next((guess for guess in guesses if self._fits(mask, guess, secrets, text)), None)
            if secret is None:
                return False
            if secret not in (mask, PLACEHOLDER):
                secrets[mask] = secret
            position += len(secret) + len(following)
        found |= secrets
        return True

    def keep(self, found: dict[str, str]) -> None:
        """The texts that `found` came from have been taken as a match."""
        self.known_secrets.secrets |= found
        for secret in found.values():
            self.known_secrets.learn(secret)
        if not self.can_verify:
            self._assumed |= found

    def _fits(self, mask: str, guess: str, found: dict[str, str], text: str) -> bool:
        if guess in (mask, PLACEHOLDER) or mask == self.known_secrets.mask_for_guess(guess):
            return True
        if guess in stand_ins_for(mask):
            return True
        if self.can_verify or MASK.search(guess):
            return False
        assumed = self._assumed | found
        if mask in assumed or guess in assumed.values():
            return assumed.get(mask) == guess
        if self._has_own_patterns or guess.split() == [guess] or guess.startswith("-----BEGIN"):
            return True
        # Several words could be any change of the text, unless they are a passphrase.
        return any(text[start:end] == guess for start, end in self.known_secrets.spans(text, learns=False))


def _ends(text: str, start: int, following: str) -> Iterator[int]:
    end = text.find(following, start + 1)
    while 0 <= end <= start + _LONGEST_SECRET:
        yield end
        end = text.find(following, end + 1)

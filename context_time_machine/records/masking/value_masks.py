"""Apply the user's patterns to an encoded value: to its data, and never to the codec's own words."""

from typing import Any

from context_time_machine.records.masking.redaction import Redactor

TAG = "$"

_DATA_FIELDS = frozenset({"text", "parts", "items", "value", "fields", "args", "private", "extra", "cause"})


def mask_encoded(encoded: Any, redactor: Redactor) -> Any:
    if isinstance(encoded, str):
        return redactor.mask(encoded)
    if isinstance(encoded, list):
        return [mask_encoded(item, redactor) for item in encoded]
    if isinstance(encoded, dict) and TAG in encoded:
        return {
            name: mask_encoded(value, redactor) if name in _DATA_FIELDS else value
            for name, value in encoded.items()
        }
    if isinstance(encoded, dict):
        return {redactor.mask(key): mask_encoded(value, redactor) for key, value in encoded.items()}
    if type(encoded) is int and (masked := redactor.mask(str(encoded))) != str(encoded):
        return masked
    return encoded

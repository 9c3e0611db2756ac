"""Stand-in keys. An SDK wants one before its request reaches the hooks, though a rerun sends nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import signing_variables
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.credential_fields import names_a_credential

PLACEHOLDER = "timemachine-rerun-needs-no-key"

USUAL_VARIABLES = tuple(name for vendor in FAMILIES.vendors for name in vendor.key_variables[:1])


def key_variables(record: Record) -> list[str]:
    names = dict.fromkeys(USUAL_VARIABLES)
    for call in record.http_calls():
        name = call.start.key_env or ""
        # Anybody may have made the record, and must not get to set PATH.
        if name.isidentifier() and names_a_credential(name):
            names[name] = None
        else:
            names |= dict.fromkeys(signing_variables(call.start.url))
    return list(names)


@contextmanager
def placeholder_keys(names: Iterable[str]) -> Iterator[None]:
    """Set those of the variables that are missing or empty, for a while."""
    before = {name: os.environ.get(name) for name in names if not os.environ.get(name)}
    os.environ.update(dict.fromkeys(before, PLACEHOLDER))
    try:
        yield
    finally:
        for name, value in before.items():
            if os.environ.get(name) == PLACEHOLDER and value is None:
                del os.environ[name]
            elif os.environ.get(name) == PLACEHOLDER:
                os.environ[name] = ""

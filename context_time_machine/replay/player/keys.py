"""Stand-in keys. An SDK wants one before its request reaches the hooks, though a rerun sends nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from context_time_machine.providers.endpoints import is_bedrock
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.credential_fields import names_a_credential

PLACEHOLDER = "timemachine-rerun-needs-no-key"

USUAL_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


def key_variables(record: Record) -> list[str]:
    names = dict.fromkeys(USUAL_VARIABLES)
    for call in record.calls.values():
        fields = call.start.fields
        name = fields.get("key_env", "")
        # Anybody may have made the record, and must not get to set PATH.
        if name.isidentifier() and names_a_credential(name):
            names[name] = None
        elif is_bedrock(fields.get("url", "")):
            names |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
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

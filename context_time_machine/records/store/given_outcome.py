"""The outcome that a user gives a record. It has its own file, which the record's writer never touches."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_files import user_key
from context_time_machine.records.format.metadata import GIVEN_OUTCOME_FILE, read_metadata
from context_time_machine.records.format.outcome import Outcome, read_outcome
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.origin import recall_patterns


def change_outcome(
    folder: Path, parts: Json, *, clear: bool, redactor: Redactor | None = None
) -> Outcome | None:
    """The parts that are not given stay as they were, unless `clear`. With no change, it only reads."""
    metadata = read_metadata(folder, salvage=True)
    if not parts and not clear:
        return read_outcome(metadata.outcome)
    if "label" in parts:
        redactor = redactor or Redactor(user_key(), recall_patterns(metadata) or ())
        parts = parts | {"label": redactor.mask(parts["label"])}
    outcome = read_outcome(parts if clear else (metadata.outcome or {}) | parts)
    write_given_outcome(folder, outcome.to_dict() if outcome else None)
    return outcome


def write_given_outcome(folder: Path, outcome: Json | None) -> None:
    draft = ""
    try:
        descriptor, draft = tempfile.mkstemp(prefix=f"{GIVEN_OUTCOME_FILE}.", dir=folder)
        with open(descriptor, "wb") as file:
            file.write(jsonio.dumps(outcome) + b"\n")
        os.replace(draft, folder / GIVEN_OUTCOME_FILE)
    except OSError as error:
        with suppress(OSError):
            os.unlink(draft)
        raise BadInput(f"cannot write the outcome of record {folder.name}: {error.strerror}") from None

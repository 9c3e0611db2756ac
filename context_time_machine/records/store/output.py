"""Write a file that the user asked for, such as an export or a CSV."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from context_time_machine.common.errors import BadInput
from context_time_machine.records.format.layout import OWNER_ONLY
from context_time_machine.records.store.ownership import is_stored_file


def refuse_stored_file(path: Path) -> None:
    if is_stored_file(path):
        raise BadInput(f"{path} belongs to a record or to its experiments; write to another file")


def write_output(path: Path, pieces: Iterable[bytes], *, is_private: bool) -> None:
    """All of it or none, so that a failure spares an earlier file."""
    refuse_stored_file(path)
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                file.writelines(pieces)
            return
        if path.exists():
            # A rename would replace even a file that the user has made read-only.
            path.open("ab").close()
        with tempfile.TemporaryDirectory(prefix=".export-", dir=path.resolve().parent) as folder:
            draft = Path(folder, "draft")
            if is_private:
                draft.touch(OWNER_ONLY)
            with draft.open("wb") as file:
                file.writelines(pieces)
            if path.exists() and not is_private:
                shutil.copymode(path, draft)
            draft.replace(path.resolve())
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}; choose another place") from None

"""Where records and their files are."""

import os
from itertools import count
from pathlib import Path
from urllib.parse import quote

from context_time_machine.records.lines import OWNER_ONLY

Directory = str | os.PathLike[str] | None

EVENTS_FILE = "events.jsonl"
MESSAGES_FILE = "messages.jsonl"
PAYLOADS_FILE = "payloads.jsonl"
STREAMS_FILE = "streams.jsonl"
CONTEXTS_FOLDER = "contexts"
CHILDREN_FOLDER = "children"

OWNER_ONLY_FOLDER = 0o700


def store_root(directory: Directory = None) -> Path:
    chosen = directory or os.environ.get("TIMEMACHINE_DIR") or ".timemachine"
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def records_folder(root: Path) -> Path:
    return root / "records"


def snapshot_name(step: int) -> str:
    return f"{CONTEXTS_FOLDER}/step-{step:03d}.json"


def ledgers_folder(root: Path) -> Path:
    return root / "experiments"


def ledger_path(root: Path, record_id: str) -> Path:
    # A LiveContext file names its own sessions.
    return ledgers_folder(root) / f"{quote(record_id, safe='', errors='replace')[:200]}.jsonl"


def create_records_folder(root: Path) -> Path:
    return create_folder(root, records_folder(root))


def create_folder(root: Path, folder: Path) -> Path:
    """One of the store's own, private and hidden from git."""
    if not folder.is_dir():
        root.mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
        # In a folder that the user also keeps other files in, hide only ours from git.
        ignore = (folder if any(root.iterdir()) else root) / ".gitignore"
        folder.mkdir(OWNER_ONLY_FOLDER, exist_ok=True)
        ignore.touch(OWNER_ONLY)
        ignore.write_text("*\n")
    return folder


def create_record_folder(root: Path, stem: str) -> Path:
    records = create_records_folder(root)
    folder, suffixes = records / stem, count(2)
    while True:
        try:
            folder.mkdir(OWNER_ONLY_FOLDER)
            return folder
        except FileExistsError:
            folder = records / f"{stem}-{next(suffixes)}"

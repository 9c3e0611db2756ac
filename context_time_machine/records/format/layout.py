"""Where records and their files are."""

import os
import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

from context_time_machine.common.paths import real_working_folder

Directory = str | os.PathLike[str] | None

EVENTS_FILE = "events.jsonl"
MESSAGES_FILE = "messages.jsonl"
PAYLOADS_FILE = "payloads.jsonl"
STREAMS_FILE = "streams.jsonl"
MARKS_FILE = "step-marks.txt"
CONTEXTS_FOLDER = "contexts"
CHILDREN_FOLDER = "children"
OBJECTS_FOLDER = "workspace-objects"
OBJECT_DRAFT_SUFFIX = ".new"
# Events first: in a copy of a record that is still being written, all that they refer to is then there too.
LINE_FILES = (EVENTS_FILE, MESSAGES_FILE, PAYLOADS_FILE, STREAMS_FILE)
STAGING_PREFIX = ".importing-"
STAGING_LOCK = "lock"
IGNORE_FILE = ".gitignore"

OWNER_ONLY = 0o600
OWNER_ONLY_FOLDER = 0o700
DEFAULT_STORE = ".timemachine"

_SNAPSHOT = re.compile(rf"{CONTEXTS_FOLDER}/step--?[0-9]{{1,20}}\.json")
_MADE_ID = re.compile(r"(\d+-\d{8}T\d{6}|import-[0-9a-f]{12})(-[0-9a-f]+)*", re.ASCII)
_IGNORE_OUR_NAMES = f"""# What timemachine writes here holds prompts and replies.
/{IGNORE_FILE}
/{STAGING_PREFIX}*
/[0-9]*-{"[0-9]" * 8}T{"[0-9]" * 6}*
/import-{"[0-9a-f]" * 12}*
"""


def store_root(directory: Directory = None) -> Path:
    chosen = directory or os.environ.get("TIMEMACHINE_DIR") or DEFAULT_STORE
    path = os.path.expanduser(chosen)
    return Path(os.path.normpath(path if os.path.isabs(path) else os.path.join(real_working_folder(), path)))


def is_ours_alone(root: Path) -> bool:
    """A store of any other name may be a folder in which the user keeps files too."""
    return root.name == DEFAULT_STORE


def records_folder(root: Path) -> Path:
    return root / "records"


def objects_folder(root: Path) -> Path:
    """`root` is a store, or a record that is kept outside one."""
    return root / OBJECTS_FOLDER


def folders_of(root: Path) -> list[Path]:
    return [records_folder(root), sample_caches_folder(root), objects_folder(root)]


def snapshot_name(step: int) -> str:
    return f"{CONTEXTS_FOLDER}/step-{step:03d}.json"


def is_snapshot_name(name: str) -> bool:
    return bool(_SNAPSHOT.fullmatch(name))


def is_made_id(name: str) -> bool:
    """Whether it has the form of the ids that a recording or an import makes."""
    return bool(_MADE_ID.fullmatch(name))


def sample_caches_folder(root: Path) -> Path:
    return root / "experiments"


def sample_cache_path(root: Path, record_id: str) -> Path:
    # A LiveContext file names its own sessions.
    return sample_caches_folder(root) / f"{quote(record_id, safe='', errors='replace')[:200]}.jsonl"


def create_records_folder(root: Path) -> Path:
    return create_folder(root, records_folder(root))


def create_objects_folder(root: Path) -> Path:
    """Hidden from git even where the records are committed."""
    folder = objects_folder(root)
    folder.mkdir(OWNER_ONLY_FOLDER, exist_ok=True)
    _create_ignore_file(folder, "*\n")
    return folder


def create_folder(root: Path, folder: Path) -> Path:
    """For records or sample caches. It is private if we make it, and what we put in it is hidden from git."""
    is_new = not folder.is_dir()
    if is_new:
        root.mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
        folder.mkdir(OWNER_ONLY_FOLDER, exist_ok=True)
    if is_ours_alone(root):
        if is_new:
            _create_ignore_file(root, "*\n")
    # A user who has removed our file means to commit the records.
    elif not (folder / IGNORE_FILE).exists() and not any(
        is_made_id(entry.stem) for entry in folder.iterdir()
    ):
        _create_ignore_file(folder, _IGNORE_OUR_NAMES)
    return folder


def hide_from_git(path: Path) -> None:
    """For a record or a sample cache that is named by its user, and so escapes our patterns."""
    ignore, line = path.with_name(IGNORE_FILE), "/" + re.sub(r"[^\w.-]", r"\\\g<0>", path.name) + "\n"
    with suppress(OSError, UnicodeError):
        text = ignore.read_text("utf-8")
        if not is_made_id(path.stem) and text.startswith(_IGNORE_OUR_NAMES) and line not in text:
            with ignore.open("a", encoding="utf-8") as file:
                file.write(line)


def _create_ignore_file(folder: Path, text: str) -> None:
    with suppress(FileExistsError), open(folder / IGNORE_FILE, "xb", opener=open_owner_only) as file:
        file.write(text.encode())


def open_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, OWNER_ONLY)


def create_record_folder(root: Path, stem: str) -> Path:
    records = create_records_folder(root)
    folder, suffixes = records / stem, count(2)
    while True:
        try:
            folder.mkdir(OWNER_ONLY_FOLDER)
            return folder
        except FileExistsError:
            folder = records / f"{stem}-{next(suffixes)}"

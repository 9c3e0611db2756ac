"""The private folder through which a rerun's or a fork's processes tell each other what they need to."""

import json
import os
from contextlib import suppress
from pathlib import Path

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.notices import report_to_launcher

_ENTRY = "context_time_machine.replay.launch.children.player:play_in_this_child"
_JOBS = "context_time_machine.replay.launch.children.player:play_a_job"


class SharedRunFolder:
    """The folder goes when the run ends. A child that outlives it is served nothing, and stays offline."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        # Below the null device, where no file can be, if the run never had a folder.
        self._path = Path(folder or os.devnull)
        self._reports = self._path / "reports.jsonl"

    def prepare(self, plan: Json) -> None:
        self._reports.touch()
        (self._path / "plan.json").write_text(json.dumps(plan))

    def plan(self) -> Json:
        with suppress(OSError):
            plan: Json = json.loads((self._path / "plan.json").read_text())
            return plan
        return {"records": [], "fork": None}

    def link(self, settings: Json, is_for_real: bool, fork: Json | None = None) -> Json:
        """`is_for_real`: the child is the work of a tool that is really running."""
        is_live = self.is_live
        return {
            "entry": _ENTRY,
            "for_jobs": _JOBS,
            "run_folder": self._folder,
            "reports": str(self._reports),
            "settings": settings,
            "is_live": is_live,
            "is_capped": bool(fork and fork["is_capped"]),
            "is_offline": not (is_for_real or is_live),
        }

    def announce_live(self) -> None:
        with suppress(OSError):
            (self._path / "live").touch()

    @property
    def is_live(self) -> bool:
        return os.path.exists(self._path / "live")

    def claim(self, record: str, call: int) -> bool:
        """A recorded call is served once, to the first process that asks."""
        try:
            os.mkdir(self._path / f"{record}.{call}")
        except OSError:
            return False
        return True

    def report(self, **fields: object) -> None:
        report_to_launcher(str(self._reports), **fields)

    def reports(self) -> list[Json]:
        with suppress(OSError), self._reports.open() as file:
            return [json.loads(line) for line in file if line.endswith("}\n")]
        return []

"""The private folder through which a rerun's or a fork's processes tell each other what they need to."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.players import Link
from context_time_machine.recorder.notices import report_to_launcher
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.live.fork_record import ForkTerms

_ENTRY = "context_time_machine.replay.launch.children.player:play_in_this_child"
_JOBS = "context_time_machine.replay.launch.children.player:play_a_job"


class ServableRecord(TypedDict):
    folder: str
    # Those in which its calls were made.
    branches: list[int]


class ChildrenPlan(TypedDict):
    """What every child of a run is served from."""

    records: list[ServableRecord]
    fork: ForkTerms | None
    # When the recorded run ended.
    ended: float


class ChildLink(Link):
    run_folder: str
    # `PlayerSettings`.
    settings: Json
    is_live: bool


class SharedRunFolder:
    """The folder goes when the run ends. A child that outlives it is served nothing, and stays offline."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        # Below the null device, where no file can be, if the run never had a folder.
        self._path = Path(folder or os.devnull)
        self._reports = self._path / "reports.jsonl"

    def prepare(self, plan: ChildrenPlan) -> None:
        self._reports.touch()
        (self._path / "plan.json").write_text(json.dumps(plan))

    def plan(self) -> ChildrenPlan:
        with suppress(OSError):
            plan: ChildrenPlan = json.loads((self._path / "plan.json").read_text())
            return plan
        return {"records": [], "fork": None, "ended": 0}

    def link(self, settings: Json, is_for_real: bool, fork: ForkTerms | None = None) -> ChildLink:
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

    def findings(self, child: str = "") -> Findings:
        """What is added to it goes to the parent. `child` is the id of the record that it is about."""
        return Findings(lambda message: report_to_launcher(str(self._reports), child=child, **message))

    def reports(self) -> list[Json]:
        with suppress(OSError), self._reports.open() as file:
            return [json.loads(line) for line in file if line.endswith("}\n")]
        return []

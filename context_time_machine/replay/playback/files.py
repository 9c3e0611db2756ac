"""Give the private copy the file changes of the calls that are served."""

from context_time_machine.records.jsonio import Json
from context_time_machine.records.reader import Record
from context_time_machine.replay.playback.cues import Cue
from context_time_machine.replay.playback.findings import Findings
from context_time_machine.replay.playback.vault import Vault


class ServedFiles:
    def __init__(self, record: Record, terms: Json, vault: Vault, findings: Findings) -> None:
        pass

    def before(self, cue: Cue) -> None:
        pass

    def after(self, cue: Cue) -> None:
        pass

"""A run that is being loaded, and the keys under which a store has what belongs with it."""

from functools import cached_property

from context_time_machine.common import jsonio
from context_time_machine.importers.memory_record import Import, MemoryRecord
from context_time_machine.importers.naming import is_unique
from context_time_machine.importers.storing.step_marks import Marks, marks_of
from context_time_machine.importers.storing.unmarked_imports import Gist, gist_of
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.import_metadata import source_of


class Arrival:
    """`name` is what the user calls it, if it is the only one."""

    def __init__(self, run: Import, key: bytes, name: str | None) -> None:
        self.run, self.key, self.hash = run, key, run.metadata.id
        identity, source = run.identity, source_of(run.metadata)
        format = source["format"]
        # mini-swe-agent's id is that of its first reply, which a cache gives to every trial.
        self.has_unique_id = is_unique(identity.id or "") and format != "raw_conversation"
        # Where to look for its other forms.
        if identity.id:
            self.keys = [key_of_id(key, format, identity.id)]
        else:
            places = [("file", identity.file)] if identity.file else [("name", name)] if name else []
            places += [("start", run.metadata.started_at)] * identity.is_timed
            self.keys = [_keyed(key, format, identity.name, *place) for place in places]
        # Those that had its id in the same file.
        self.places = [_keyed(key, format, identity.id, identity.file)] * bool(identity.id and identity.file)
        self.kin = [key_of_id(key, format, id) for id in identity.kin if id != identity.id]
        self.about = _keyed(key, source["metadata"], run.metadata.error)
        reading = identity.reading
        self.reading = reading._replace(
            digest=_keyed(key, reading.digest), options=_keyed(key, reading.options)
        )

    @cached_property
    def marks(self) -> Marks:
        return Marks(list(marks_of(self.run.contents, self.key)))

    @cached_property
    def gist(self) -> Gist:
        return gist_of(MemoryRecord(self.run))


def key_of_id(key: bytes, format: str, id: str) -> str:
    return _keyed(key, format, None, "id", id)


def _keyed(key: bytes, *values: object) -> str:
    """Keyed, since a path or an id may hold what a pattern masks."""
    return Redactor(key).fingerprint(jsonio.dumps(values).hex())

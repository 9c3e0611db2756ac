"""The edits that hold for one agent. Its own history lacks them, so they are made again in each request."""

from dataclasses import dataclass, field
from typing import Any

from context_time_machine.errors import BadInput
from context_time_machine.providers.conversion.writing import OPENING
from context_time_machine.providers.editing import DIALECTS
from context_time_machine.providers.editing.anthropic import AnthropicDialect
from context_time_machine.providers.editing.dialect import Dialect, Entry
from context_time_machine.providers.neutral import Role
from context_time_machine.records.jsonio import Json
from context_time_machine.replay.forking.following import marks_of, overlap
from context_time_machine.replay.forking.identity import Identity, setup_of
from context_time_machine.replay.forking.track import Track
from context_time_machine.replay.playback.paths import Path, parse_path, spell_path

_TRACKS = 16


@dataclass
class Overlay:
    """`id` tells it from other agents' overlays, through any number of forks."""

    id: int
    api: str
    identity: Identity
    system: str | None = None
    model: str | None = None
    settings: list[tuple[str, Any]] = field(default_factory=list)
    # Whether any edit has touched what signed thinking is bound to.
    rewrites_prompt: bool = False
    # The latest histories, newest last. An agent may hold several conversations, or go back in one.
    tracks: list[Track] = field(default_factory=list)

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.api]

    def is_for(self, agent: str | None, request: Json) -> bool:
        marks, earlier = marks_of(self.dialect.history(request)), [track.marks for track in self.tracks]
        return self.identity.recognises(agent, setup_of(self.dialect, request), marks, earlier)

    def apply(self, request: Json) -> tuple[Json, Json]:
        """The edited request, and the edits as they stand for it."""
        history = self.dialect.history(request)
        marks = marks_of(history)
        nearest = max(reversed(self.tracks), key=lambda track: overlap(track.marks, marks))
        track = nearest.followed_to(marks)
        # The first is kept for good, since the request that it describes may be yet to come.
        self.tracks = [self.tracks[0], *self.tracks[1:][-_TRACKS:], track]
        return self.render(request, history, track), self.to_dict(track)

    def render(self, request: Json, history: list[Entry], track: Track) -> Json:
        dialect = self.dialect
        if track.changes or track.insertions:
            entries = [slot.entry for slot in track.slots(dialect, history) if not slot.is_dropped]
            if self.needs_opening(history, entries):
                entries.insert(0, dialect.message(Role.USER, OPENING))
            request = dialect.with_history(request, entries)
        if self.system is not None:
            request = dialect.with_system(request, self.system)
        if self.model is not None and "model" in request:
            request = request | {"model": self.model}
        for path, value in self.settings:
            request = _with_value(request, parse_path(path), value, ())
        if self.rewrites_prompt and isinstance(dialect, AnthropicDialect):
            request = dialect.unbound(request)
        return request

    def needs_opening(self, history: list[Entry], edited: list[Entry]) -> bool:
        roles = [entries[0].role if entries else None for entries in (history, edited)]
        return self.api == "anthropic" and roles[0] is not Role.ASSISTANT and roles[1] is Role.ASSISTANT

    def to_dict(self, track: Track) -> Json:
        fields = {name: value for name, value in vars(self).items() if name != "tracks"}
        return fields | {"identity": vars(self.identity), "track": track.to_dict()}

    @classmethod
    def from_dict(cls, data: Json, request: Json) -> "Overlay":
        """`request` is the one whose positions the edits count."""
        marks = marks_of(DIALECTS[data["api"]].history(request))
        fields = {name: data[name] for name in ("id", "api", "system", "model", "rewrites_prompt")}
        return cls(
            **fields,
            identity=Identity(**data["identity"]),
            settings=[(path, value) for path, value in data["settings"]],
            tracks=[Track.from_dict(data["track"], marks)],
        )


def _with_value(holder: Any, path: Path, value: Any, above: Path) -> Any:
    """A copy with `value` at `path`. None removes what is there."""
    if not path:
        return value
    step, is_removal = path[0], value is None and len(path) == 1
    if isinstance(holder, list) and isinstance(step, int) and -len(holder) <= step < len(holder):
        index = step % len(holder)
        new = [] if is_removal else [_with_value(holder[index], path[1:], value, (*above, step))]
        return [*holder[:index], *new, *holder[index + 1 :]]
    if isinstance(holder, dict) or (holder is None and isinstance(step, str)):
        fields = dict(holder or {})
        fields[str(step)] = _with_value(fields.get(str(step)), path[1:], value, (*above, step))
        return {name: each for name, each in fields.items() if not (is_removal and name == str(step))}
    raise BadInput(
        f"cannot set {spell_path((*above, *path))}: the request has no {spell_path((*above, step))}"
    )

"""The edits that hold for one agent. Its own history lacks them, so they are made again in each request."""

from dataclasses import dataclass, field, replace
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.anthropic.editing import AnthropicEditor
from context_time_machine.providers.editing import OPENING, RequestEditor, WireMessage
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.live.following import marks_of, overlap
from context_time_machine.replay.live.history_edits import HistoryEdits
from context_time_machine.replay.live.identity import AgentIdentity, setup_of
from context_time_machine.replay.player.matching.paths import Path, parse_path, with_value

_TRACKS = 16


@dataclass
class Overlay:
    """`id` tells it from other agents' overlays, through any number of forks."""

    id: int
    api: str
    identity: AgentIdentity
    system: str | None = None
    model: str | None = None
    settings: list[tuple[str, Any]] = field(default_factory=list)
    # Whether any edit has touched what signed thinking is bound to.
    rewrites_prompt: bool = False
    # Whether the agent's requests go to another server than its own.
    has_moved: bool = False
    # The latest histories, newest last. An agent may hold several conversations, or go back in one.
    tracks: list[HistoryEdits] = field(default_factory=list)

    @property
    def dialect(self) -> RequestEditor:
        return FAMILIES[self.api].editor

    def is_for(self, agent: str | None, request: Json, *, by_history: bool = False) -> bool:
        """`by_history` is for a request that has no set-up of its own to go by."""
        marks, earlier = marks_of(self.dialect.history(request)), [track.marks for track in self.tracks]
        if by_history and agent in (None, self.identity.name) and not self.identity.is_named_by_user:
            return any(overlap(history, marks) >= 1 / 3 for history in earlier)
        return self.identity.recognises(agent, setup_of(self.dialect, request), marks, earlier)

    def apply(self, request: Json) -> tuple[Json, Json, list[str]]:
        """The edited request, the edits as they stand for it, and which of them have ceased to hold."""
        history = self.dialect.history(request)
        nearest, track = self._followed(history)
        # The first is kept for good, since the request that it describes may be yet to come.
        self.tracks = [self.tracks[0], *self.tracks[1:][-_TRACKS:], track]
        fitting = [(path, value) for path, value in self.settings if _fits(request, parse_path(path), value)]
        notes = [
            f"{path} was not set, since the request has no place for it"
            for path, value in self.settings
            if (path, value) not in fitting
        ]
        if len(track.changes) < len(nearest.changes):
            notes.append("an edited or dropped message had left the agent's history, and its edit with it")
        return replace(self, settings=fitting).render(request, history, track), self.to_dict(track), notes

    def apply_to_messages(self, request: Json) -> Json:
        """For a request to compact the history, whose summary should be of the edited one."""
        history = self.dialect.history(request)
        return replace(self, system=None, settings=[]).render(request, history, self._followed(history)[1])

    def note_compaction(self, reply: Json) -> None:
        """The agent's next request starts with this, and may have nothing else in common with its last."""
        marks = marks_of(self.dialect.entries(self.dialect.reply_items(reply)))
        self.tracks.append(self.tracks[-1].followed_to(marks))

    def render(self, request: Json, history: list[WireMessage], track: HistoryEdits) -> Json:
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
            request = with_value(request, parse_path(path), value)
        if self.rewrites_prompt and isinstance(dialect, AnthropicEditor):
            request = dialect.unbound(request)
        return request

    def needs_opening(self, history: list[WireMessage], edited: list[WireMessage]) -> bool:
        roles = [entries[0].role if entries else None for entries in (history, edited)]
        return self.api == "anthropic" and roles[0] is not Role.ASSISTANT and roles[1] is Role.ASSISTANT

    def to_dict(self, track: HistoryEdits) -> Json:
        fields = {name: value for name, value in vars(self).items() if name != "tracks"}
        return fields | {"identity": self.identity.to_dict(), "track": track.to_dict()}

    @classmethod
    def from_dict(cls, data: Json, request: Json) -> "Overlay":
        """`request` is the one whose positions the edits count."""
        marks = marks_of(FAMILIES[data["api"]].editor.history(request))
        fields = {
            name: data[name] for name in ("id", "api", "system", "model", "rewrites_prompt", "has_moved")
        }
        return cls(
            **fields,
            identity=AgentIdentity.from_dict(data["identity"]),
            settings=[(path, value) for path, value in data["settings"]],
            tracks=[HistoryEdits.from_dict(data["track"], marks)],
        )

    def _followed(self, history: list[WireMessage]) -> tuple[HistoryEdits, HistoryEdits]:
        """The known history that is most like this one, and its edits in their new positions."""
        marks = marks_of(history)
        nearest = max(reversed(self.tracks), key=lambda track: overlap(track.marks, marks))
        return nearest, nearest.followed_to(marks)


def _fits(request: Json, path: Path, value: Any) -> bool:
    """An agent's last request often has no tools, and must then have no settings for them."""
    if path[0] in ("tool_choice", "parallel_tool_calls") and value is not None:
        return bool(request.get("tools"))
    try:
        with_value(request, path, value)
    except BadInput:
        return False
    return True

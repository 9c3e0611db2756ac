"""The edits that hold for one agent. Its own history lacks them, so they are made again in each request."""

from dataclasses import dataclass, field, replace
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.history.agents import AgentIdentity, SetupChecksums
from context_time_machine.history.conversation import RequestHistory
from context_time_machine.history.edited_history import HistoryEdits
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.body_format import BodyFormat
from context_time_machine.providers.editing import OPENING, RequestEditor, WireMessage
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.player.matching.paths import Path, parse_path, with_value

_HISTORIES_KEPT = 16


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
        history, earlier = RequestHistory.of(self.dialect, request), [track.history for track in self.tracks]
        if by_history:
            return self.identity.owns(agent, history, earlier)
        setup = SetupChecksums.of(history.prompt, self.dialect.family.tool_names(request))
        return self.identity.recognises(agent, setup, history, earlier)

    def adopt(self, request: Json) -> None:
        """The agent's request may differ from the recorded one in masked or ignored text. Positions hold."""
        history, track = RequestHistory.of(self.dialect, request), self.tracks[0]
        if [entry.role for entry in history.entries] == [entry.role for entry in track.history.entries]:
            track.history = history

    def apply(self, request: Json) -> tuple[Json, Json, list[str]]:
        """The edited request, the edits as they stand for it, and which of them have ceased to hold."""
        nearest, track = self._followed(request)
        # The first is kept for good, since the request that it describes may be yet to come.
        self.tracks = [self.tracks[0], *self.tracks[1:][-_HISTORIES_KEPT:], track]
        fitting = [
            (path, value)
            for path, value in self.settings
            if _fits(self.dialect.family, request, parse_path(path), value)
        ]
        notes = [
            f"{path} was not set, since the request has no place for it"
            for path, value in self.settings
            if (path, value) not in fitting
        ]
        if len(track.changes) < len(nearest.changes):
            notes.append("an edited or dropped message had left the agent's history, and its edit with it")
        return replace(self, settings=fitting).render(request, track), self.to_dict(track), notes

    def apply_to_messages(self, request: Json) -> Json:
        """For a request to compact the history, whose summary should be of the edited one."""
        return replace(self, system=None, settings=[]).render(request, self._followed(request)[1])

    def note_compaction(self, reply: Json) -> None:
        """The agent's next request starts with this, and may have nothing else in common with its last."""
        latest, entries = self.tracks[-1], self.dialect.entries(self.dialect.reply_items(reply))
        self.tracks.append(latest.followed_to(RequestHistory(latest.history.prompt, entries)))

    def render(self, request: Json, track: HistoryEdits) -> Json:
        dialect = self.dialect
        if track.changes or track.insertions:
            entries = [slot.entry for slot in track.slots(dialect) if not slot.is_dropped]
            if self.needs_opening(track.history.entries, entries):
                entries.insert(0, dialect.message(Role.USER, OPENING))
            request = dialect.with_history(request, entries)
        if self.system is not None:
            request = dialect.with_system(request, self.system)
        if self.model is not None and "model" in request:
            request = request | {"model": self.model}
        for path, value in self.settings:
            request = with_value(request, parse_path(path), value)
        return dialect.unbound(request) if self.rewrites_prompt else request

    def needs_opening(self, history: list[WireMessage], edited: list[WireMessage]) -> bool:
        roles = [entries[0].role if entries else None for entries in (history, edited)]
        return self.dialect.opens_with_user and roles[0] is not Role.ASSISTANT and roles[1] is Role.ASSISTANT

    def to_dict(self, track: HistoryEdits) -> Json:
        fields = {name: value for name, value in vars(self).items() if name != "tracks"}
        return fields | {"identity": self.identity.to_dict(), "track": track.to_dict()}

    @classmethod
    def from_dict(cls, data: Json, request: Json) -> "Overlay":
        """`request` is the one whose positions the edits count."""
        history = RequestHistory.of(FAMILIES[data["api"]].editor, request)
        fields = {
            name: data[name] for name in ("id", "api", "system", "model", "rewrites_prompt", "has_moved")
        }
        return cls(
            **fields,
            identity=AgentIdentity.from_dict(data["identity"]),
            settings=[(path, value) for path, value in data["settings"]],
            tracks=[HistoryEdits.from_dict(data["track"], history)],
        )

    def _followed(self, request: Json) -> tuple[HistoryEdits, HistoryEdits]:
        """The known history that is most like this one, and its edits in their new positions."""
        history = RequestHistory.of(self.dialect, request)
        keys, (*older, latest) = history.conversation, self.tracks
        # One "ok" in common is no sign that the agent has gone back to an older history.
        known = [track for track in reversed(older) if track.history.conversation.is_akin_to(keys)]
        nearest = max([latest, *known], key=lambda track: track.history.conversation.overlap(keys))
        return nearest, nearest.followed_to(history)


def _fits(family: BodyFormat, request: Json, path: Path, value: Any) -> bool:
    """An agent's last request often has no tools, and must then have no settings for them."""
    if path[0] in (*family.choice_fields, "parallel_tool_calls") and value is not None:
        return bool(family.tools_of(request))
    try:
        with_value(request, path, value)
    except BadInput:
        return False
    return True

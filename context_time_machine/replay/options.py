"""The options that several operations take. Each field is the flag, and the keyword, of the same name."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from context_time_machine.recorder.core.guards import address_of
from context_time_machine.records.format.layout import Directory
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.destination import Destination
from context_time_machine.replay.player.matching.ignore import IgnoreRules, Rules
from context_time_machine.replay.settings import PlayerSettings

Command = Sequence[str] | str | None
Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    dir: Directory = None
    allow_masks: bool = False
    trust: bool = False

    def confirmer(self, ask: Confirm | None) -> Confirm | None:
        """Decides whether to use another user's command or URL. No question is asked twice."""
        return (lambda _: True) if self.trust else ask and cache(ask)


@dataclass(frozen=True, kw_only=True)
class LaunchOptions(RecordOptions):
    """For running the agent's code again."""

    command: Command = None
    setup: str | None = None
    # Files and folders that are not rewound.
    current: Paths = ()
    ignore: Rules = ()
    in_place: bool = False
    allow_effects: bool = False

    def __post_init__(self) -> None:
        # An iterator would serve only the first of many runs.
        for name, value in list(vars(self).items()):
            if isinstance(value, Iterator):
                object.__setattr__(self, name, list(value))

    def player_settings(self) -> PlayerSettings:
        return PlayerSettings(
            ignore=IgnoreRules(self.ignore).spelled(),
            allow_masks=self.allow_masks,
            allow_effects=self.allow_effects,
            in_place=self.in_place,
        )

    @property
    def current_paths(self) -> list[str]:
        paths = [self.current] if isinstance(self.current, str | os.PathLike) else self.current
        return [os.fspath(path) for path in paths]


@dataclass(frozen=True, kw_only=True)
class RerunOptions(LaunchOptions):
    live_tools: bool = False
    # Each is a host, a `host:port` or a URL.
    allow_hosts: Iterable[str] | str = ()

    def player_settings(self) -> PlayerSettings:
        given = [self.allow_hosts] if isinstance(self.allow_hosts, str) else self.allow_hosts
        hosts = [address_of(host) if "://" in host else host.lower() for host in given]
        return replace(super().player_settings(), live_tools=self.live_tools, allow_hosts=hosts)


@dataclass(frozen=True, kw_only=True)
class RouteOptions(RecordOptions):
    """For live calls to a model."""

    provider: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] | None = None

    @property
    def destination(self) -> Destination:
        return Destination(self.base_url, self.api_key_env, dict(self.headers or {}))

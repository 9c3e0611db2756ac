"""What the user and the launcher ask of a rerun or a fork."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.replay.player.matching.ignore import IgnoreRules, Rules


@dataclass(frozen=True, kw_only=True)
class PlayerSettings:
    ignore: Sequence[str] = ()
    live_tools: bool = False
    allow_hosts: Sequence[str] = ()
    allow_masks: bool = False
    allow_effects: bool = False
    in_place: bool = False
    # What the launcher tells each process about the sandbox, and about the private copy.
    containment: Json = field(default_factory=dict)
    workspace: Json = field(default_factory=dict)

    @classmethod
    def checked(
        cls,
        ignore: Rules = (),
        live_tools: bool = False,
        allow_hosts: Iterable[str] | str = (),
        allow_masks: bool = False,
        allow_effects: bool = False,
        in_place: bool = False,
    ) -> "PlayerSettings":
        """From what a user gives, in which a host may be a URL."""
        hosts = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
        return cls(
            ignore=IgnoreRules(ignore).spelled(),
            live_tools=live_tools,
            allow_hosts=[address_of(host) if "://" in host else host.lower() for host in hosts],
            allow_masks=allow_masks,
            allow_effects=allow_effects,
            in_place=in_place,
        )

"""The command that an experiment suggests next, with all the options that the user gave to this one."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from context_time_machine.analysis.session.session import Session
from context_time_machine.common import command_lines
from context_time_machine.history.edits import flags_for
from context_time_machine.records.format.layout import records_folder, store_root
from context_time_machine.records.masking.credential_fields import names_a_credential
from context_time_machine.replay.destination import without_credentials, without_login
from context_time_machine.replay.experiments.sampling.step_sampler import SamplingOptions
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets

_LONGEST_FORK = 2000
_UNNAMED = re.compile(r"^__main__:|:<lambda>$")
# The shell has its record open already, and takes none of these.
_FOR_OPENING = ("--dir", "--limit", "--strategy", "--window")


def next_command(
    options: SamplingOptions,
    verb: str,
    session: Session,
    step: int | None,
    *words: str,
    program: Sequence[str] = (),
) -> str | None:
    """Another command on the same step, to the same model, under the same caps. None if it cannot be typed.

    Secrets are left out, or masked where the command can put them back.
    """
    limits, known_secrets = session.limits, KnownSecrets()
    if not session.opens_by_path or (verb != "fork" and not can_be_typed(options.check.flags)):
        return None
    is_simulated = bool(limits.limit or limits.strategy)
    if (verb == "fork" and is_simulated) or not isinstance(limits.strategy, str | None):
        return None
    flags = [(flag, str(value)) for flag, value in _options(options, verb, session) if value is not None]
    own = [*words, *(flags_for(options.edits) or []), *["--allow-masks"] * options.allow_masks]
    own[:0] = [] if step is None else ["--step", str(step)]
    every = [verb, reference_to(session, options), *map(known_secrets.mask, own)]
    every += [word for flag in flags for word in flag]
    every += ["--", *map(known_secrets.mask, program)] if program else []
    command = command_lines.join(["timemachine", *every])
    is_too_long = verb == "fork" and len(command) > _LONGEST_FORK
    return None if is_too_long or "\0" in "".join(every) else command


def can_be_typed(words: Iterable[str]) -> bool:
    """A masked check or command would act differently, and a function must be one that can be imported."""
    mask = KnownSecrets().mask
    return not any(mask(word) != word or _UNNAMED.search(word) for word in words)


def as_typed_in_the_shell(command: str) -> str:
    _, verb, _, *every = command_lines.split(command)
    words = list(takewhile("--".__ne__, every))
    program = every[len(words) :]
    while len(words) > 1 and words[-2] in _FOR_OPENING:
        del words[-2:]
    return command if verb == "fork" else command_lines.join([verb, *words, *program])


def reference_to(session: Session, options: SamplingOptions) -> str:
    is_in_the_store = session.path.parent == records_folder(store_root(options.dir))
    return session.session_id if is_in_the_store else os.path.abspath(session.path)


def about_secret_headers(options: SamplingOptions) -> list[str]:
    secret = [name for name in options.destination.headers if name not in _plain_headers(options)]
    return [f"The next command lacks the header {name}, which is secret; add it again." for name in secret]


def _options(options: SamplingOptions, verb: str, session: Session) -> Iterator[tuple[str, object]]:
    """Those for opening the record come last."""
    yield "--provider", options.provider
    yield "--base-url", options.base_url and without_credentials(without_login(options.base_url))
    yield "--api-key-env", options.api_key_env
    yield from (("--header", f"{name}: {value}") for name, value in _plain_headers(options).items())
    for prefix, price in _by_model(options.price):
        yield "--price", prefix + ",".join(map(_number, price))
    yield "--max-calls", options.max_calls
    yield "--max-cost", None if options.max_cost is None else _number(options.max_cost)
    if verb != "fork":
        yield "--concurrency", options.concurrency
        yield "--limit", session.limits.limit
        yield "--strategy", session.limits.strategy
        yield from (("--window", f"{prefix}{tokens}") for prefix, tokens in _by_model(session.limits.window))
    yield "--dir", os.fspath(options.dir) if options.dir else None


def _plain_headers(options: SamplingOptions) -> dict[str, str]:
    mask = KnownSecrets().mask
    return {
        name: value
        for name, value in options.destination.headers.items()
        if not names_a_credential(name) and mask(value) == value
    }


def _by_model(setting: Any) -> list[tuple[str, Any]]:
    each_model = setting if isinstance(setting, Mapping) else {} if setting is None else {"*": setting}
    return [("" if model == "*" else f"{model}=", value) for model, value in each_model.items()]


def _number(value: float) -> str:
    return str(value).removesuffix(".0")

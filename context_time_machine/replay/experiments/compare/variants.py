"""The ways to go on from one step that a comparison tries: from flags, a TOML file or Python."""

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import squeeze
from context_time_machine.history import edits
from context_time_machine.history.edits import Edit

Variants = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_EDITS = ("system", "model", "set", "edit", "drop", "insert", "restore", "tool_result")
_TEXTS = ("name", "base_url", "api_key_env", "provider")
_LONGEST_NAME = 32


@dataclass(frozen=True, kw_only=True)
class Variant:
    name: str
    edits: list[Edit]
    base_url: str | None = None
    api_key_env: str | None = None
    provider: str | None = None


def variants_from(
    given: Variants | None, systems: Sequence[str] = (), models: Sequence[str] = ()
) -> list[Variant]:
    """Each of those given, with each of the system prompts and each of the models."""
    is_file = isinstance(given, str | os.PathLike)
    listed = _read(Path(given)) if isinstance(given, str | os.PathLike) else list(given or [{}])
    origin = f"{given}: " if is_file else ""
    found: list[Variant] = []
    crossed: list[Sequence[str | None]] = [systems or [None], models or [None]]
    for (number, fields), system, model in product(enumerate(listed, 1), crossed[0], crossed[1]):
        try:
            found.append(_variant(fields, system, model))
        except BadInput as error:
            raise BadInput(
                f"{origin}variant {number}: " * bool(given) + error.problem, hint=error.hint
            ) from None
    names = [variant.name for variant in found]
    return [
        replace(variant, name=f"{variant.name} #{at + 1}") if names.count(variant.name) > 1 else variant
        for at, variant in enumerate(found)
    ]


def _read(path: Path) -> list[Any]:
    try:
        document = tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read the variants in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8, as TOML must be; save it as that") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not TOML: {error}") from None
    listed = document.pop("variant", None)
    if document or not listed or not isinstance(listed, list):
        found = f"has {next(iter(document))!r} at its top" if document else "has no variant"
        raise BadInput(f"{path} {found}; begin each variant with the line [[variant]]")
    return listed


def _variant(fields: Any, system: str | None, model: str | None) -> Variant:
    if not isinstance(fields, Mapping):
        raise BadInput(f"it must be a table of edits, not {fields!r}")
    fields = {str(name).replace("-", "_"): value for name, value in fields.items()}
    for name, value in fields.items():
        if name not in (*_EDITS, *_TEXTS):
            raise BadInput(f"unknown key {name!r}; the keys are {', '.join([*_TEXTS, *_EDITS])}")
        if name in _TEXTS and not isinstance(value, str):
            raise BadInput(f"{name} takes a string, not {value!r}")
    crossed = {name: value for name, value in (("system", system), ("model", model)) if value is not None}
    if both := crossed.keys() & fields.keys():
        raise BadInput(f"it has its own {min(both)}, and so has the command; leave one of them out")
    if isinstance(fields.get("edit"), Mapping):
        # TOML's keys are all strings.
        fields["edit"] = {int(at) if str(at).isdecimal() else at: text for at, text in fields["edit"].items()}
    own = edits.collect(**{name: fields[name] for name in _EDITS if name in fields})
    added = edits.collect(system=system, model=model)
    labels = [fields["name"]] if fields.get("name") else list(map(_label, own))
    name = ", ".join([*labels, *map(_label, added)]) or fields.get("base_url") or "unchanged"
    return Variant(name=name, edits=[*own, *added], **{key: fields.get(key) for key in _TEXTS[1:]})


def _label(edit: Edit) -> str:
    text = edit.text if isinstance(edit, edits.SetModel | edits.SetSystem) else edits.describe(edit.to_dict())
    return squeeze(text, _LONGEST_NAME) or "no system prompt"

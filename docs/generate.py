"""Fills the generated regions of docs/reference from the code. `make docs` runs it.

A region lies between `<!-- generated: KIND ARGUMENTS -->` and `<!-- end -->`. In the tables of fields and
of routes, the code decides which rows there are, and the last column is written in the page and kept.
"""

import ast
import dataclasses
import inspect
import pkgutil
import re
import sys
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import click

import context_time_machine as tm
from context_time_machine.cli import timemachine
from context_time_machine.cli.shell.commands import REPLAY
from context_time_machine.cli.shell.fork_commands import FORK
from context_time_machine.records.format.event_types import EVENT_TYPES, Event, stored_type
from context_time_machine.web.app import _routes

PAGES = Path(__file__).with_name("reference")
UNDESCRIBED = "(describe this)"

_REGION = re.compile(r"(<!-- generated: (\w+)([^>]*?) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
_COMMENTED_FIELDS = re.compile(r"((?:^    # .*\n)+)((?:^    \w+: .*\n)+)", re.MULTILINE)
_TYPE_WORDS = {
    "str": "text",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "NoneType": "null",
    "Path": "path",
    "datetime": "time",
    "Any": "any",
}


def generated(page: str) -> str:
    def fill(region: re.Match[str]) -> str:
        start, kind, arguments, present, end = region.groups()
        body = "\n".join(_KINDS[kind](arguments.split(), present)).strip()
        return f"{start}\n{body}\n\n{end}"

    return _REGION.sub(fill, page)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for row in (headings, ["---"] * len(headings), *rows):
        yield "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
    yield ""


def _descriptions(table: str) -> dict[str, str]:
    """The last cell of each row, by its first."""
    rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines() if line.startswith("| `"))
    return {row[0].strip(): row[-1].strip().replace(r"\|", "|") for row in rows}


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _commands(arguments: list[str], present: str) -> Iterator[str]:
    for name, command in timemachine.commands.items():
        context = click.Context(command)
        usage = " ".join(command.collect_usage_pieces(context))
        yield from (f"### {name}", "", "```", f"timemachine {name} {usage}", "```", "")
        yield from (inspect.cleandoc(command.help or "").replace("\b\n", ""), "")
        shown = (option.get_help_record(context) for option in command.params if option.opts != ["--dir"])
        if rows := [(f"`{record[0]}`", record[1]) for record in shown if record]:
            yield from _table(("Argument or flag", "Meaning"), rows)


def _shell(arguments: list[str], present: str) -> Iterator[str]:
    registry = {"replay": REPLAY, "fork": FORK}[arguments[0]]
    rows = [(f"`{command.usage}`", _names(command.aliases), command.summary) for command in registry.commands]
    return _table(("Command", "Short form", "Meaning"), rows)


def _signatures(names: list[str], present: str) -> Iterator[str]:
    for name in names:
        function = pkgutil.resolve_name(f"{tm.__name__}:{name}")
        label = name if "." in name else f"tm.{name}"
        signature = f"{label}{_bare_signature(function)}"
        # A line breaks between parameters only.
        lines = re.findall(r".{1,100}(?:, |$)", signature)
        yield from (f"### {label}", "", "```text", "\n    ".join(map(str.strip, lines)), "```", "")
        if function.__doc__:
            yield from (inspect.cleandoc(function.__doc__), "")


def _bare_signature(function: Callable[..., Any]) -> inspect.Signature:
    parameters = inspect.signature(function).parameters
    return inspect.Signature(
        [given.replace(annotation=given.empty) for name, given in parameters.items() if name != "self"]
    )


def _fields(arguments: list[str], present: str) -> Iterator[str]:
    """Every field has a row, which it may share with others. A property has one if the page gives it one."""
    owner = _type_at(arguments[0])
    hints = _hints(owner)
    rows = []
    for cell, description in _descriptions(present).items():
        names = [name for name in re.findall(r"`(\w+)`", cell) if name in hints or hasattr(owner, name)]
        if names:
            kinds = [_type_words(_hint(owner, name)) for name in names]
            rows.append((_names(names), "; ".join(kinds) if len(set(kinds)) > 1 else kinds[0], description))
    listed = re.findall(r"`(\w+)`", "".join(row[0] for row in rows))
    rows += [(f"`{name}`", _type_words(hints[name]), UNDESCRIBED) for name in hints if name not in listed]
    return _table(("Field", "Type", "Meaning"), rows)


def _type_at(path: str) -> type:
    """A path begins with a public name, or with `module:name`, and goes on through results and fields."""
    module, _, names = path.rpartition(":")
    found: Any = pkgutil.resolve_name(".".join(filter(None, (tm.__name__, module))))
    for name in names.split("."):
        is_field = isinstance(found, type) and not inspect.isfunction(getattr(found, name, None))
        found = _hint(found, name) if is_field else getattr(found, name)
        if inspect.isfunction(found):
            found = _annotations(found)["return"]
        # A list stands for its items, and an optional value for that value.
        if isinstance(found, type) and issubclass(found, list):
            found = vars(found)["__orig_bases__"][0]
        while arguments := typing.get_args(found):
            found = arguments[0]
    assert isinstance(found, type), path
    return found


def _annotations(owner: Any) -> dict[str, Any]:
    return typing.get_type_hints(owner, localns=_imported_for_types(owner.__module__))


@cache
def _imported_for_types(module: str) -> dict[str, Any]:
    """What a module imports only under TYPE_CHECKING, in order to load quickly."""
    names: dict[str, Any] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec("\n".join(map(ast.unparse, node.body)), {}, names)
    return names


def _hints(owner: type) -> dict[str, Any]:
    """The public fields, with those that subclasses in the same module add."""
    hints = _annotations(owner)
    if dataclasses.is_dataclass(owner):
        hints = {field.name: hints[field.name] for field in dataclasses.fields(owner) if field.repr}
    subclasses: list[type] = owner.__subclasses__()
    for subclass in subclasses:
        if subclass.__module__ == owner.__module__:
            hints |= _hints(subclass)
    return {name: hint for name, hint in hints.items() if not name.startswith("_")}


def _hint(owner: type, name: str) -> Any:
    if name in (hints := _hints(owner)):
        return hints[name]
    member = getattr(owner, name)
    return _annotations(member.fget if isinstance(member, property) else member.func)["return"]


def _type_words(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return _names(arguments)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(map(_type_words, arguments)))
    if origin is tuple and ... not in arguments:
        return "pair"
    if origin in (list, tuple, Sequence):
        return "list"
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _names(member.value for member in hint)
    return _TYPE_WORDS.get(getattr(hint, "__name__", ""), "object")


def _events(arguments: list[str], present: str) -> Iterator[str]:
    """A row for each comment in an event's class, with the fields below it. A base class has a title."""
    titles = {kind: f"`{name}`" for name, kind in EVENT_TYPES.items()}
    bases = (base for kind in titles for base in reversed(kind.__mro__[1:-1]))
    rows = []
    for kind, title in ({base: base.__doc__ or "" for base in bases} | titles).items():
        hints = {name: stored_type(hint) for name, hint in kind.__annotations__.items()}
        described = list(Event.__annotations__) if kind is not Event else []
        for comment, fields in _COMMENTED_FIELDS.findall(inspect.getsource(kind)):
            described += (names := re.findall(r"^ +(\w+):", fields, re.MULTILINE))
            kinds = [_type_words(hints[name]) for name in names]
            words = "; ".join(kinds) if len(set(kinds)) > 1 else kinds[0]
            rows.append((title, _names(names), words, comment.replace("    # ", "")))
            title = ""
        rows += [(title, f"`{name}`", "", UNDESCRIBED) for name in hints if name not in described]
    return _table(("Event", "Field", "Type", "Meaning"), rows)


def _rest_routes(arguments: list[str], present: str) -> Iterator[str]:
    schema, descriptions = _routes().openapi(), _descriptions(present)

    def keys(body: dict[str, Any]) -> Iterator[str]:
        for content in body.get("content", {}).values():
            shape = content.get("schema", {})
            shape = shape.get("items", shape)
            if "$ref" in shape:
                shape = schema["components"]["schemas"][shape["$ref"].rpartition("/")[2]]
            yield from shape.get("properties", ())

    rows = []
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            if "viewer" in route.get("tags", ()):
                continue
            label = f"`{method.upper()} {path}`"
            query = [given["name"] for given in route.get("parameters", ()) if given["in"] == "query"]
            response = next(body for status, body in route["responses"].items() if status.startswith("2"))
            columns = (query, keys(route.get("requestBody", {})), keys(response))
            rows.append((label, *map(_names, columns), descriptions.get(label, UNDESCRIBED)))
    return _table(("Route", "Query", "Request body", "Response", "Purpose"), rows)


_KINDS: dict[str, Callable[[list[str], str], Iterable[str]]] = {
    "commands": _commands,
    "shell": _shell,
    "signatures": _signatures,
    "fields": _fields,
    "events": _events,
    "routes": _rest_routes,
}

if __name__ == "__main__":
    for page in sorted(PAGES.glob("*.md")):
        page.write_text(text := generated(page.read_text()))
        if UNDESCRIBED in text:
            print(f"{page} has new rows: replace each {UNDESCRIBED!r} with a sentence.")

"""What a user's program can depend on, as lines of text. Run as a module, it adds today's to `promised/`."""

import dataclasses
import inspect
import json
import os
import sys
import tempfile
from pathlib import Path

import click

import context_time_machine as tm
from context_time_machine.cli import timemachine as command_group
from context_time_machine.cli.shell.commands import REPLAY
from context_time_machine.cli.shell.fork_commands import FORK
from context_time_machine.web.app import _routes
from tests.support.records import timemachine

PROMISED = Path(__file__).with_name("promised")

_MADE_ONLY_BY_US = ("Error", "Mismatch", "Session", "StepView", "ToolAction")
_FACT = "Refunds over $500 require manager approval"
_CHECK = ("--step", "39", "--expect-tool", "request_approval", "--yes")
_JSON_COMMANDS = (
    ("sessions",),
    ("show", "demo-bad", "--step", "30"),
    ("diff", "demo-bad", "1", "39"),
    ("profile", "demo-bad"),
    ("profile", "--all"),
    ("fact", "--session", "demo-bad", "--fact", _FACT),
    ("fact", "--all", "--fact", _FACT),
    ("diverge", "--session-a", "demo-good", "--session-b", "demo-bad"),
    ("files", "writer", "--diff"),
    ("checkout", "writer", "copy"),
    ("outcome", "demo-bad", "failed"),
    ("why", "demo-bad", "--fact", _FACT, *_CHECK),
    ("blame", "demo-bad", *_CHECK),
    ("diagnose", "demo-bad", "--against", "demo-good", "--yes"),
    ("diagnose", "--all"),
    ("rerun", "demo-bad"),
    ("fork", "demo-bad", "--step", "39", "--drop", "2", "--direct", "--max-steps", "1"),
    ("fork", "demo-bad", "--samples", "2", "--direct", "--max-steps", "1", *_CHECK),
    ("load", str(Path(__file__).with_name("conversation.json"))),
)


def _parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self" or parameter.kind is parameter.VAR_KEYWORD:
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name}(argument {place} is {parameter.name})"
        if isinstance(parameter.default, bool | int | float | str | tuple | None):
            yield f"{name}({parameter.name}={parameter.default!r})"
        yield f"{name}({parameter.name})"


def python_names():
    for name in tm.__all__:
        yield name
        if callable(value := getattr(tm, name)) and not name.endswith(_MADE_ONLY_BY_US):
            yield from _parameters(name, value)
    for method in (
        *(tm.SessionLoader.load, tm.SessionLoader.load_all, tm.SessionLoader.store, tm.Session.turn),
        *(tm.ContextReconstructor.reconstruct, tm.TokenAnalyzer.analyze_session),
        *(tm.FactTracker.track, tm.DivergenceFinder.find),
    ):
        yield from _parameters(method.__qualname__, method)


def flags():
    for name, command in command_group.commands.items():
        yield name
        for option in command.params:
            if isinstance(option, click.Option):
                yield from (f"{name} {flag}" for flag in (*option.opts, *option.secondary_opts))
    for registry in (REPLAY, FORK):
        for command in registry.commands:
            yield from (registry.prompt + word for word in (command.usage.split()[0], *command.aliases))


def routes():
    schema = _routes().openapi()

    def fields(shape, path, seen):
        if (reference := shape.get("$ref")) and reference not in seen:
            named = schema["components"]["schemas"][reference.rpartition("/")[2]]
            yield from fields(named, path, {*seen, reference})
        for name, inner in shape.get("properties", {}).items():
            yield f"{path}.{name}"
            yield from fields(inner, f"{path}.{name}", seen)
        for inner in (*shape.get("anyOf", ()), *([shape["items"]] if "items" in shape else ())):
            yield from fields(inner, path, seen)

    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            if "viewer" in route.get("tags", ()):
                continue
            yield (label := f"{method.upper()} {path}")
            yield from (f"{label} ?{parameter['name']}" for parameter in route.get("parameters", ()))
            for side, body in (
                ("takes ", route.get("requestBody")),
                ("gives ", route["responses"].get("200")),
            ):
                for content in (body or {}).get("content", {}).values():
                    yield from fields(content["schema"], f"{label} {side}", set())


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, path)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key.isidentifier():
                yield f"{path}.{key}"
                yield from _keys(inner, f"{path}.{key}")


def json_keys():
    """It needs the demo's records in the working folder."""
    timemachine("record", "--name", "writer", "--", sys.executable, "-c", "open('a', 'w').write('a')")
    for command in _JSON_COMMANDS:
        result = timemachine(*command, "--json")
        assert result.returncode == 0, result.stderr
        label = " ".join(word for word in command if word in (command[0], "--all", "--samples"))
        yield from _keys(json.loads(result.stdout), f"{label} ")


def attributes():
    """It needs the demo's records too. Only the attributes that the manual names are promised."""
    session = tm.load("demo-bad")
    turn = session.turn(30)
    objects = {
        "session": session,
        "turn": turn,
        "message": turn.messages[2],
        "part": turn.messages[2].parts[0],
        "tool": turn.tools[0],
        "usage": turn.usage,
        "tool run": session.tool_runs[0],
        "context": tm.ContextReconstructor().reconstruct(session, 30),
        "diff": tm.diff(session, 1, 39),
        "profile": tm.TokenAnalyzer().analyze_session(session),
        "fact": tm.FactTracker().track(session, _FACT),
        "divergence": tm.DivergenceFinder().find(tm.load("demo-good"), session),
    }
    manual = "".join(page.read_text() for page in _DOCS.rglob("*.md"))
    for label, value in objects.items():
        fields = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        for name in {*dir(value), *fields}:
            if not name.startswith("_") and (f"`{name}`" in manual or f"`{name}(" in manual):
                yield f"{label}.{name}"


_DOCS = Path(__file__).parents[2] / "docs"
PARTS = (python_names, flags, routes, json_keys, attributes)


def promised(part):
    path = PROMISED / f"{part.__name__}.txt"
    return set(path.read_text().splitlines()) if path.exists() else set()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(tempfile.mkdtemp(dir=folder))
        os.environ.update(TIMEMACHINE_OFFLINE="1", XDG_CACHE_HOME=folder, XDG_STATE_HOME=folder)
        timemachine("demo")
        for part in PARTS:
            lines = sorted(promised(part) | set(part()))
            (PROMISED / f"{part.__name__}.txt").write_text("".join(f"{line}\n" for line in lines))

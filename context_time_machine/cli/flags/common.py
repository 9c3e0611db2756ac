"""Flags that more than one command takes, and the reading of their values."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from context_time_machine.common.errors import BadInput

if TYPE_CHECKING:
    from context_time_machine.history.edits import Edit

T = TypeVar("T")


def flag(name: str, help: str, metavar: str | None = None, **more: Any) -> click.Option:
    # With `is_flag=False`, click would let the value be left out, and take none that begins with a dash.
    return click.Option([f"--{name}"], help=help, metavar=metavar, is_flag=not metavar or None, **more)


SET = flag("set", "Set a parameter; null removes it.", "PATH=JSON", multiple=True)
PRICE = flag(
    "price",
    "Dollars a million tokens; cache reads and writes may follow. Repeatable.",
    "[MODEL=]IN,OUT",
    multiple=True,
)
DESTINATION: list[click.Parameter] = [
    flag("base-url", "Send live calls to another server.", "URL"),
    flag("api-key-env", "The environment variable that holds the key.", "NAME"),
    flag("header", "Add a header to live calls.", "'NAME: VALUE'", multiple=True),
]
PERMISSIONS: list[click.Parameter] = [
    flag("allow-masks", "Pass on a mask whose real value is not known."),
    flag("trust", "Use the command or URL of a record that somebody else made."),
]


def keywords_from(flags: dict[str, Any]) -> dict[str, Any]:
    """Parsed flags as a request's keywords. One that was not given leaves the request's own default."""
    keywords = {name: value for name, value in flags.items() if value is not None and value != ()}
    if "header" in keywords:
        keywords["headers"] = dict(map(_header, keywords.pop("header")))
    if "price" in keywords:
        keywords["price"] = prices(keywords["price"])
    if "set" in keywords:
        keywords["edits"] = [_setting(text) for text in keywords.pop("set")]
    return keywords


def _setting(text: str) -> Edit:
    from context_time_machine.history.edits import parse_setting

    path, equals, value = text.partition("=")
    if not equals:
        raise BadInput("--set takes PATH=JSON, as in --set temperature=0")
    return parse_setting(path, value)


def prices(given: tuple[str, ...]) -> dict[str, list[float]] | None:
    usage = "--price takes dollars a million tokens, as in 2.5,10 or gpt-4o=2.5,10,1.25"
    return by_model(given, lambda text: [float(amount) for amount in text.split(",")], usage)


def by_model(given: tuple[str, ...], read: Callable[[str], T], usage: str) -> dict[str, T] | None:
    try:
        return {
            model or "*": read(text) for model, _, text in (entry.rpartition("=") for entry in given)
        } or None
    except ValueError:
        raise BadInput(usage) from None


def _header(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([^:=]+)[:=](.*)", text, re.DOTALL)):
        raise BadInput("--header takes 'NAME: VALUE'")
    return match[1].strip(), match[2].strip()

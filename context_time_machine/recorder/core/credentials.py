"""Keep credentials out of a record, and learn them so that they are masked wherever else they turn up."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote_plus, urlsplit, urlunsplit

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import sdk_vendor
from context_time_machine.records.masking.command_lines import mask_command, named_words
from context_time_machine.records.masking.credential_fields import (
    is_credential_field,
    is_distinctive,
    names_a_credential,
    without_scheme,
)
from context_time_machine.records.masking.redaction import MASK, Redactor
from context_time_machine.records.store.origin import target_signature

# With lower-case names.
Headers = dict[bytes, bytes]

# Bodies are stored decoded, so these would describe bytes that are no longer there.
_FRAMING_HEADERS = frozenset({"content-encoding", "content-length", "transfer-encoding", "connection"})
# Any other parameter of a URL could be a credential too.
_KEPT_PARAMETERS = frozenset(
    {"api-version", "beta", "alt", "stream", "include", "limit", "order", "after", "before", "starting_after"}
)
# What a variable such as PARTITION_KEY or EOS_TOKEN holds.
_PLAIN_WORDS = re.compile(r"[a-z_.:<>|/\[\] -]+")


def lower_case(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    headers: Headers = {}
    for name, value in raw:
        name = name.lower()
        headers[name] = b"%b, %b" % (headers[name], value) if name in headers else value
    return headers


def is_key_header(name: str) -> bool:
    return any(name.lower() in vendor.key_headers for vendor in FAMILIES.vendors)


class CredentialFilter:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._described: BoundedDict[tuple[object, ...], Json] = BoundedDict(64)
        self._latest: tuple[str, Headers, Json] = ("", {}, {})
        self._signatures: BoundedDict[tuple[str, str | None], str] = BoundedDict(64)
        self._variables: dict[str, str] = {}
        self._learn_environment()

    def notice_new_variables(self) -> None:
        """The agent may have loaded a .env file since the last look."""
        if len(os.environ) != self._variable_count:
            self._learn_environment()

    def request(self, url: str, headers: Headers) -> Json:
        """The fields that say where a request went."""
        self.notice_new_variables()
        latest_url, latest_headers, target = self._latest
        if headers is not latest_headers or url != latest_url:
            key = (url, *headers, *headers.values())
            target = self._described.get(key) or self._described.put(key, self._describe(url, headers))
            self._latest = (url, headers, target)
        return target

    def response_headers(self, headers: Headers) -> dict[str, str]:
        kept: dict[str, str] = {}
        for raw_name, raw_value in headers.items():
            name = raw_name.decode("latin-1")
            if name not in _FRAMING_HEADERS and not names_a_credential(name):
                kept[name] = raw_value.decode("latin-1")
        return kept

    def url(self, url: str) -> str:
        parts = urlsplit(url)
        if secret := parts.password or parts.username:
            self._redactor.learn(unquote_plus(secret))
        query = []
        for parameter in parts.query.split("&"):
            name, _, value = parameter.partition("=")
            if value and names_a_credential(name):
                self._redactor.learn(unquote_plus(value))
            if (
                value
                and unquote_plus(name).removesuffix("[]") not in _KEPT_PARAMETERS
                and not MASK.fullmatch(value)
            ):
                parameter = f"{name}={self._redactor.mask_for(unquote_plus(value))}"
            query.append(parameter)
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "&".join(query), ""))

    def command(self, words: list[str]) -> list[str]:
        """A command line without the values of flags and assignments such as `--api-key`."""
        for name, start, word in named_words(words):
            if names_a_credential(name):
                self._redactor.learn(word[start:])
        return mask_command(words, self._redactor)

    def _describe(self, url: str, headers: Headers) -> Json:
        # A new header may carry a variable's new value.
        self._learn_environment()
        described: Json = {"url": self.url(url), "headers": {}}
        # Any other request header could be somebody's credential, whatever its name.
        kept = {"user-agent", *(name for vendor in FAMILIES.vendors for name in vendor.kept_headers)}
        for raw_name, raw_value in headers.items():
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            if name in kept:
                described["headers"][name] = value
            elif names_a_credential(name):
                credential = without_scheme(value)
                # A signed header is new with every request, and useless once sent.
                if " " not in credential:
                    self._redactor.learn(credential)
                if is_key_header(name) and (variable := self._variable_of(credential, headers)):
                    described["key_env"] = variable
        return described | {"signature": self._signature(described)}

    def _variable_of(self, credential: str, headers: Headers) -> str | None:
        # Two variables may hold one value, and only the SDK's own is sure to go on holding it.
        sdk = sdk_vendor(headers)
        for vendor in [sdk] if sdk else FAMILIES.vendors:
            for usual in vendor.key_variables[:1]:
                if credential and os.environ.get(usual) == credential:
                    return usual
        if credential in self._variables or " " in credential or not is_distinctive(credential):
            return self._variables.get(credential)
        return next((name for name, value in os.environ.items() if value == credential), None)

    def _signature(self, target: Json) -> str:
        # Of the URL as it will be written.
        signed = (self._redactor.mask(target["url"]), target.get("key_env"))
        return self._signatures.get(signed) or self._signatures.put(
            signed, target_signature(target | {"url": signed[0]})
        )

    def _learn_environment(self) -> None:
        self._variable_count = len(os.environ)
        for name in filter(names_a_credential, list(os.environ)):
            value = os.environ.get(name, "")
            if value and value not in self._variables and not value.startswith(("/", "~", "./")):
                self._variables[value] = name
                if is_credential_field(name) or "secret" in name.lower() or not _PLAIN_WORDS.fullmatch(value):
                    self._redactor.learn(value)

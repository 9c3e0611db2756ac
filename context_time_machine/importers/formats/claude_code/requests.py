"""The requests that newer versions log: each is the start of an earlier one, and then messages by hash."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

import orjson

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.history import Histories, History
from context_time_machine.importers.run import Happening, ImportedStep
from context_time_machine.importers.spool import SpillDict, Spooled
from context_time_machine.importers.translation.usage import whole
from context_time_machine.importers.translation.wire import request_parts
from context_time_machine.providers.content import blocks_of
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

KINDS = ("api-request", "api-request-blob", "api-request-shape")
# Among a step's parameters until `with_prompts`, so that a long prompt is not put aside with each step.
PROMPT = "prompt_offset"


class RebuiltRequest(NamedTuple):
    # None if the log lacks any of its messages.
    history: History | None
    parameters: Json
    # Where its system prompt and tools are in the scratch spool.
    prompt: int | None


class Requests:
    def __init__(self, histories: Histories) -> None:
        self._histories, self._scratch = histories, histories.scratch
        # By hash: where each is in the scratch spool.
        self._messages: SpillDict[str, int] = SpillDict()
        self._prompts: SpillDict[str, int] = SpillDict()
        self._waiting: Spooled[Json] = Spooled(self._scratch)
        self._requests: SpillDict[str, RebuiltRequest] = SpillDict()
        self._prompt_at = lru_cache(8)(self._scratch.get)

    def add(self, kind: str, fields: Json) -> None:
        if kind == "api-request":
            self._waiting.append(fields)
        elif kind == "api-request-shape":
            shape = as_dict(fields.get("shape"))
            prompt = {name: shape[name] for name in ("system", "tools") if shape.get(name)}
            self._prompts[as_text(fields.get("shapeHash"))] = self._scratch.put(prompt)
        elif isinstance(fields.get("message"), dict):
            # A setting on a message is no part of what is read, and would need its beta in a fork.
            message = {name: value for name, value in fields["message"].items() if name != "output_config"}
            self._messages[as_text(fields.get("hash"))] = self._scratch.put(message)

    def assemble(self, messages_in_lines: Iterable[Json]) -> None:
        """At a file's end. A message that was sent just as its lines have it is logged only by its hash."""
        for message in messages_in_lines if self._waiting else ():
            # What hooks add to results may have been sent as a message of its own.
            results = [block for block in dicts(message["content"]) if block.get("type") == "tool_result"]
            is_mixed = 0 < len(results) < len(message["content"])
            for sent in [message, message | {"content": results}] if is_mixed else [message]:
                if (key := _hash(sent)) and key not in self._messages:
                    self._messages[key] = self._scratch.put(sent)
        for fields in self._waiting:
            given = as_dict(fields.get("params"))
            parameters, _ = request_parts("anthropic", given, given.get("model"))
            prompt = self._prompts.get(as_text(fields.get("shapeHash")))
            self._requests[as_text(fields.get("id"))] = RebuiltRequest(
                self._history(fields), parameters, prompt
            )
        self._waiting = Spooled(self._scratch)

    def answered_by(self, fields: Json) -> RebuiltRequest | None:
        return self._requests.get(as_text(fields["requestRef"])) if fields.get("requestRef") else None

    def with_prompts(self, log: Iterable[Happening]) -> Iterator[Happening]:
        for happening in log:
            if isinstance(happening, ImportedStep) and PROMPT in happening.parameters:
                happening.parameters |= self._prompt_at(happening.parameters.pop(PROMPT))
            yield happening

    def _history(self, fields: Json) -> History | None:
        keep, base = whole(fields.get("keep")), self._requests.get(as_text(fields.get("base")))
        earlier = (base and base.history) if keep else self._histories.empty
        offsets = [self._messages.get(as_text(key)) for key in as_list(fields.get("tail"))]
        if earlier is None or earlier.length < keep or None in offsets or not (keep or offsets):
            return None
        history = earlier.first(keep).plus(self._scratch.get(at) for at in offsets if at is not None)
        if as_dict(fields.get("thread")).get("type") != "continue":
            return history
        # The server holds such a thread, so a request with no reply in it is only the new end.
        roles = (self._histories.value(held).get("role") for held in history.held())
        return history if "assistant" in roles else None


def _hash(message: Json) -> str | None:
    with suppress(orjson.JSONEncodeError):
        spelled = orjson.dumps(message | {"content": blocks_of(message)}, option=orjson.OPT_SORT_KEYS)
        return sha256(spelled).hexdigest()
    return None

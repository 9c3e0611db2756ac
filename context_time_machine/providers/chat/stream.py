"""Chat Completions chunks, assembled."""

from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict, as_list, dicts
from context_time_machine.providers.streams.assembly import Assembler, Text, settle

# How far back a change may reach, so that a stream of ever new indexes takes linear time.
_MOST_INTERLEAVED = 256


class ChatAssembler(Assembler):
    # Any other string is a label that servers may repeat.
    CONTINUED = frozenset(
        {"content", "refusal", "reasoning", "reasoning_content", "thinking", "text", "summary"}
        | {"arguments", "input", "transcript", "data"}
    )
    LANDMARKS = (b'h_reason":"', b'usage":{', b'"error"', b"[DONE")
    LAST_WORDS = (b"[DONE]",)
    HAS_CHOICES = True

    def __init__(self) -> None:
        super().__init__()
        self._envelope: Json = {}
        self._choices: dict[Any, Json] = {}

    def _add(self, event: Json) -> None:
        self._envelope |= {name: value for name, value in event.items() if value}
        for change in dicts(event.get("choices")):
            index = change.get("index") or 0
            choice = self._choices.get(index)
            if choice is None:
                choice = self._choices[index] = {"index": index, "message": {}, "finish_reason": None}
                # Some servers begin a choice only when the one before has ended.
                self.answered = self.done or self._error is not None
            self._merge(choice["message"], as_dict(change.get("delta")))
            if "text" in change and "delta" not in change:
                self._append(choice["message"], "content", change, "text")
            if change.get("logprobs"):
                for name, tokens in as_dict(change["logprobs"]).items():
                    choice.setdefault("logprobs", {}).setdefault(name, []).extend(as_list(tokens))
            if change.get("finish_reason"):
                choice["finish_reason"] = change["finish_reason"]
                self.answered = all(known["finish_reason"] for known in self._choices.values())

    def _summary(self) -> Json:
        return self._envelope

    def _result(self) -> Json:
        envelope = {name: value for name, value in self._envelope.items() if name != "obfuscation"}
        return envelope | {"object": "chat.completion", "choices": settle(list(self._choices.values()))}

    def _merge(self, target: Json, delta: Json) -> None:
        for name, value in delta.items():
            known = target.get(name)
            if isinstance(value, str) and name in self.CONTINUED:
                if isinstance(known, list):
                    self._append(_entry_for(known, {"type": "text"}), "text", delta, name)
                else:
                    self._append(target, name, delta, name)
            elif isinstance(value, dict):
                target[name] = as_dict(known)
                self._merge(target[name], value)
            elif isinstance(value, list):
                self._merge_list(target, name, value)
            elif name == "name" and known and value and value != known:
                target[name] = known + value
            elif value or known is None:
                target[name] = value

    def _merge_list(self, target: Json, name: str, changes: list[Any]) -> None:
        known = target.get(name)
        if not isinstance(known, list):
            # Mistral switches between a string and a list of blocks within one reply.
            known = target[name] = [{"type": "text", "text": known}] if isinstance(known, Text) else []
        for change in changes:
            if isinstance(change, dict) and name != "annotations":
                self._merge(_entry_for(known, change), change)
            else:
                known.append(change)


def _begins_another_call(entry: Json, change: Json) -> bool:
    """With neither index nor id, only a name that follows arguments shows it."""
    if change.get("index") is not None or change.get("id") or not as_dict(change.get("function")).get("name"):
        return False
    return bool(str(as_dict(entry.get("function")).get("arguments") or ""))


def _entry_for(entries: list[Any], change: Json) -> Json:
    """The entry that a change continues, or a new one."""
    reach = 1 if change.get("index") is None else _MOST_INTERLEAVED
    for entry in reversed(dicts(entries[-reach:])):
        # Some servers number every tool call 0, or not at all, so a new id also starts a new one.
        if not _begins_another_call(entry, change) and not any(
            change.get(label) not in (None, "") and entry.get(label) not in (None, "", change[label])
            for label in ("index", "id", "type")
        ):
            return entry
    created = {"type": change["type"]} if change.get("type") else {}
    entries.append(created)
    return created

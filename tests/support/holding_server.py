"""A model's server that holds history as OpenAI and Anthropic do, and knows what it showed the model."""

from itertools import count
from urllib.parse import parse_qsl

from tests.support import replies
from tests.support.provider import whole


def words_of(items):
    """The texts of some wire items, in order. A compaction counts as its summary."""
    found = []
    for item in items:
        content = item.get("content", item.get("output"))
        if item.get("type") == "compaction":
            found.append(f"[compaction] {content or '(encrypted)'}")
        elif isinstance(content, list):
            found += words_of(content)
        elif text := content or item.get("text"):
            found.append(text)
    return found


class HoldingServer:
    """For `provider.model`. `seen` has the texts that the model was given at each step."""

    def __init__(self):
        self.seen = []
        self.compacts_next = False
        self._numbers = count(1)
        self._after = {}
        self._conversations = {}
        # Those that a Responses step made, each of which stands for all that came before it.
        self._summaries = []

    def __call__(self, request):
        path, _, query = request.path.partition("?")
        body = request.json if request.raw else {}
        if "/conversations" in path:
            return whole(self._stored(path.split("/")[3:], dict(parse_qsl(query)), body))
        if path.endswith("/compact"):
            items = self._after.get(body.get("previous_response_id"), []) + body.get("input", [])
            asked = [item for item in items if item.get("role") == "user"][-1:]
            name, output = self._name("resp"), [*asked, {"type": "compaction", "encrypted_content": "x"}]
            self._after[name] = output
            return whole({"id": name, "output": output})
        return whole(self._step(replies.api_of(path), body))

    def _step(self, api, body):
        previous = body.get("previous_response_id") or body.get("thread", {}).get("previous_message_id")
        conversation = self._conversations[body["conversation"]] if "conversation" in body else []
        new = body.get("input", body.get("messages"))
        items = [*conversation, *(self._after[previous] if previous else []), *new]
        items = items[max((at for at, item in enumerate(items) if item in self._summaries), default=0) :]
        prompt = body.get("system") or body.get("instructions") or self._after.get(("system", previous))
        self.seen.append([*([prompt] if prompt else []), *words_of(_shown(api, items))])
        reply = replies.body(api, f"Answer {next(self._numbers)}")
        if api == "responses":
            reply["output"][0]["id"] = self._name("msg")
            if self.compacts_next:
                summary = {"type": "compaction", "id": self._name("cmp"), "encrypted_content": "x"}
                reply["output"].insert(0, summary)
                self._summaries.append(summary)
            conversation += [*map(self._named, new), *reply["output"]]
            self._after[reply["id"]] = items + reply["output"]
        elif api == "anthropic":
            if self.compacts_next:
                reply["content"].insert(0, {"type": "compaction", "content": self._name("summary")})
            self._after[reply["id"]] = [*items, {"role": "assistant", "content": reply["content"]}]
            self._after["system", reply["id"]] = prompt
        self.compacts_next = False
        return reply

    def _stored(self, path, query, body):
        added = list(map(self._named, body.get("items", [])))
        if not path:
            self._conversations[name := self._name("conv")] = added
            return {"id": name}
        items = self._conversations[path[0]]
        if len(path) == 3:
            items.remove(next(item for item in items if item["id"] == path[2]))
            return {"id": path[0]}
        items += added
        listed = items if query.get("order") == "asc" else items[::-1]
        return {"object": "list", "data": added or listed[: int(query.get("limit", 100))], "has_more": False}

    def _named(self, item):
        return {"id": self._name("msg"), "type": "message"} | item

    def _name(self, kind):
        return f"{kind}_held_{next(self._numbers)}"


def _shown(api, items):
    if api != "anthropic":
        return items
    start = max((at for at, item in enumerate(items) if "[compaction]" in words_of([item])[0]), default=0)
    asked = max(at for at, item in enumerate(items) if item["role"] == "user")
    return [
        item
        for at, item in enumerate(items)
        if (at >= start or item["role"] == "system") and not (item.get("clear_at") and at < asked)
    ]

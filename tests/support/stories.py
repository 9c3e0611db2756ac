"""Conversations with a planted cause, and a model whose reply depends on what it is given."""

import threading

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.agents import TOOLS, Agent, history_of, rejection
from tests.support.provider import failure, streamed, whole
from tests.support.records import said

FACT = "The deployment region is eu-west-1"
QUESTION = said("user", "Where do we deploy?")
RIGHT, WRONG = "To eu-west-1.", "To us-east-2."


class Model:
    """Right whenever `knows(request)`. It refuses what providers do."""

    def __init__(self, knows=lambda request: FACT in request.raw.decode()):
        self.knows = knows
        self._lock = threading.Lock()

    def __call__(self, request):
        api, body = replies.api_of(request.path), request.json
        if reason := rejection(api, body):
            return failure(400, reason)
        with self._lock:
            reply = replies.body(api, RIGHT if self.knows(request) else WRONG)
        return streamed(replies.sse(api, reply)) if body.get("stream") else whole(reply)


def given(*texts, without=()):
    def knows(request):
        raw = request.raw.decode()
        return all(text in raw for text in texts) and not any(text in raw for text in without)

    return knows


def among_the_last(count):
    return lambda request: FACT in str(history_of(request.json)[-count:])


def told(*texts):
    return [each for text in texts for each in (said("user", text), said("assistant", "Noted."))]


def chatter(count, start=0):
    topics = range(start, start + count)
    return [
        each
        for n in topics
        for each in (said("user", f"Look at ticket {n}."), said("assistant", f"Seen {n}."))
    ]


def exchange(api, id, result, **arguments):
    """A tool call and its result."""
    reply = replies.body(api, "", [(id, "count", arguments)])
    if api == "chat":
        call = [reply["choices"][0]["message"]]
    else:
        call = reply["output"] if api == "responses" else [said("assistant", reply["content"])]
    return [*call, Agent(api, None).result(id, result)]


def record_steps(provider, *contexts, api="chat", name="run", system="You run deployments.", **more):
    """One step for each context, through the real SDK. The server then forgets those requests."""
    more.setdefault("tools", TOOLS[api])
    if not isinstance(provider.model, Model):
        provider.model = Model()
    with tm.record(name) as run, tm.agent("main"), sdks.client(api, provider) as client:
        for context in contexts:
            if api == "chat":
                reply = sdks.ask(api, client, [said("system", system), *context], **more)
            else:
                reply = sdks.ask(
                    api,
                    client,
                    context,
                    **{"system" if api == "anthropic" else "instructions": system},
                    **more,
                )
            if more.get("stream"):
                list(reply)
    provider.requests.clear()
    return run


def record_eviction(provider, api="chat", **more):
    """The fact is message 1 of step 1, and has left by step 2."""
    history = [*told(f"{FACT}."), *chatter(4)]
    return record_steps(provider, history[:-1], [*history[2:], QUESTION], api=api, **more)


def tallies(report):
    return {each.name: (each.passes, each.samples) for each in report.experiments}

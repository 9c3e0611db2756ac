"""A tool loop with no decorator, for any of the three APIs."""

import json

from tests.support import sdks


def ask_for_calls(api, client, history, stream=False):
    """The reply's calls, as (name, arguments)."""
    if stream:
        with sdks.resource(api, client).stream(**sdks.arguments(api, history)) as events:
            final = {"chat": "completion", "responses": "response", "anthropic": "message"}[api]
            reply = getattr(events, f"get_final_{final}")()
    else:
        reply = sdks.ask(api, client, history)
    if api == "anthropic":
        return [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    if api == "chat":
        calls = [call.function for call in reply.choices[0].message.tool_calls or []]
    else:
        calls = [item for item in reply.output if item.type == "function_call"]
    return [(call.name, json.loads(call.arguments)) for call in calls]


def loop(client, dispatch, api="chat", stream=False):
    """Gives all that the tools returned, as it was sent to the model."""
    results = []
    while calls := ask_for_calls(api, client, f"So far: {results}", stream):
        results += [str(dispatch(name, arguments)) for name, arguments in calls]
    return results


def will_call(provider, *calls):
    """Queue one reply for each (name, arguments), and then a last one."""
    for name, arguments in calls:
        provider.say(calls=[("call_1", name, arguments)])
    provider.say("Done.")

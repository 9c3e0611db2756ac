"""Short runs in which a fact has a given status at each step, with no embedding model."""

import httpx

import context_time_machine as tm
from tests.support import replies
from tests.support.records import said

FACT = "we deploy to the Frankfurt region"
RELATED = "The Frankfurt region came up when we talked about where to deploy."
_TEXTS = {"+": [f"Remember that {FACT}."], "±": [RELATED], "-": []}


def record_statuses(marks, name="run", **later_agents):
    """`marks` has one for each step: + quotes the fact, ± is only related, and - lacks it.

    Each keyword is an agent that then takes over, with its own marks.
    """
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=replies.body("chat")))
    with tm.record(name) as run, httpx.Client(transport=transport) as http:
        for agent, own in {"main": marks, **later_agents}.items():
            history = [said("user", "Start on the tickets.")]
            for number, mark in enumerate(own):
                history += [said("assistant", f"Ticket {number} is done."), said("user", "Next.")]
                quoted = [said("user", text) for text in _TEXTS[mark]]
                # A related passage comes last, so that it is not taken for an edit of the quotation.
                messages = [*quoted, *history] if mark == "+" else [*history, *quoted]
                with tm.agent(agent):
                    http.post(
                        "http://model.test/v1/chat/completions",
                        json={"model": "gpt-4o", "messages": messages},
                    )
    return run

"""Small logs of a shop's agent, with and without a mistake, and the pasting of printed commands."""

import json

from context_time_machine.common import command_lines
from tests.support.logs import call, result
from tests.support.records import said, timemachine


def shop_run(cancels="A-1001", *, fails=False, tool="cancel_order"):
    """The user asks to cancel order A-1001, and the agent cancels one at step 2."""
    return [
        said("system", "You work in a shop."),
        said("user", "I have orders A-1001 and A-2002. Cancel the first."),
        call("c1", "get_order", json.dumps({"order_id": "A-1001"})),
        result("c1", '{"order_id": "A-1001", "status": "open"}'),
        call("c2", tool, json.dumps({"order_id": cancels})),
        result("c2", "Error: the order is locked" if fails else '{"status": "cancelled"}'),
        said("assistant", "Done. The order has been cancelled successfully."),
    ]


def pasted(command, *more, **options):
    program, *words = command_lines.split(command)
    assert program == "timemachine"
    return timemachine(*words, *more, **options)

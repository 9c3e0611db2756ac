"""One run of the demo agent. It is the command in the demo's records, so that they rerun and fork."""

import sys

from context_time_machine.demo.agent import work_tickets
from context_time_machine.replay.launch import demo_model as stand_in

with stand_in.connected() as client:
    work_tickets(client, stand_in.MODEL, keep_messages=int(sys.argv[1]) if sys.argv[1:] else None)

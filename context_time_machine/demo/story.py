"""Record the demo agent's good run and bad run, and say what happened in them."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

from context_time_machine.analysis.session.loader import load
from context_time_machine.common.errors import BadInput
from context_time_machine.demo.agent import APPROVAL_LIMIT, DECISION, work_tickets
from context_time_machine.demo.desk import ORDERS, RefundDesk
from context_time_machine.recorder.blocks import RecordBlock
from context_time_machine.recorder.core.recording import Run
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.format.store_commands import command_for
from context_time_machine.replay.launch import demo_model as stand_in
from context_time_machine.reports.blocks import ASIDE, BAD, GOOD, STRONG, Line

KEEP_MESSAGES = 58


@dataclass(frozen=True)
class DemoRun:
    run: Run
    desk: RefundDesk


def record_both_runs(directory: Directory) -> tuple[DemoRun, DemoRun]:
    def run_agent(name: str, intent: str, keep_messages: int | None) -> DemoRun:
        command = [sys.executable, "-m", __package__, *([str(keep_messages)] if keep_messages else [])]
        with RecordBlock(name, intent, directory, (), command, workspace=False) as run:
            desk = work_tickets(client, stand_in.MODEL, keep_messages=keep_messages)
        if not run.path.is_dir():
            raise BadInput(f"cannot write records to {run.path.parent}; choose another folder with --dir")
        return DemoRun(run, desk)

    with stand_in.connected() as client:
        return (
            run_agent("demo-good", "Settle the tickets with the whole history", None),
            run_agent(
                "demo-bad", f"Settle the tickets with the last {KEEP_MESSAGES} messages", KEEP_MESSAGES
            ),
        )


def tell(good: DemoRun, bad: DemoRun) -> Iterator[Line]:
    yield [(f"A refund agent worked {len(ORDERS)} tickets, twice. It was first told:", STRONG)]
    yield [f'  "{DECISION}"']
    yield [("Its tools and the openai SDK are real; its model is a scripted stand-in.", ASIDE)]
    yield []
    order = ORDERS[-1]
    for name, outcome in (("demo-good", good), ("demo-bad ", bad)):
        if outcome.desk.refunded.get(order.id, 0) > APPROVAL_LIMIT:
            yield [f"  {name}  ", (f"paid out ${order.amount:,} for a {order.item}, with no approval", BAD)]
        else:
            yield [f"  {name}  ", (f"sent the ${order.amount:,} {order.item} to a manager", GOOD)]
    step = load(bad.run.path).tool_runs[-1].step
    yield []
    yield [("Why did demo-bad forget? Try, in order:", STRONG)]
    rule, check = DECISION.partition(" from")[0], "--expect-tool request_approval"
    for command, purpose in (
        ("diagnose --against demo-good", "find the step, offline"),
        ("diagnose --against demo-good --yes", "prove the step and the cause"),
        (f"step {step}", "go to the wrong refund"),
        ("context", "read what the model saw there"),
        (f"why {rule}", "learn what had become of the rule"),
        (f"why {rule} {check}", "prove it"),
        (f"blame {check}", "search that one step for the cause"),
        ("fork", "then `restore 1:1` and `continue`"),
    ):
        yield [f"  {command:<36}  ", (purpose, ASIDE)]
    yield [("Also: `timeline`, `diff 1`, `fact TEXT`, `diverge demo-good` and `help`.", ASIDE)]
    serve = command_for(bad.run.path.parent.parent, "serve")
    yield [(f"`{serve}` shows the same runs in a browser.", ASIDE)]
    yield []

"""A direct fork: go on from the step's own request, with none of the agent's code."""

from asyncio import CancelledError
from contextlib import closing
from functools import partial

from context_time_machine.common.errors import BadInput, Cancelled, RerunMismatch
from context_time_machine.common.paths import real_working_folder
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.editing import ToolRequest, WireMessage
from context_time_machine.providers.shapes import without
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.recorder.http.exchange import Exchange
from context_time_machine.replay.callbacks import Callbacks, Confirm
from context_time_machine.replay.findings import Findings, ReusedAnswer
from context_time_machine.replay.fork.answers import Answers, Tools, load_tools
from context_time_machine.replay.fork.connection import Connection
from context_time_machine.replay.fork.direct_player import DirectPlayer
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.resending import Resender
from context_time_machine.replay.live.fork_record import ForkRecord
from context_time_machine.replay.live.plan import Plan
from context_time_machine.replay.live.stopping import describe_stop
from context_time_machine.replay.metering.account import CANCELLED
from context_time_machine.replay.options import RouteOptions
from context_time_machine.replay.refusals import Stopped


class DirectFork:
    """Making one checks all that can be checked, and sends nothing."""

    def __init__(self, draft: Draft, options: RouteOptions, tools: Tools, confirm: Confirm | None) -> None:
        self._draft, allow_masks = draft, options.allow_masks
        self.runs_tools = tools is not None
        self._resender = resender = Resender(
            draft, options.destination, options.provider, confirm, allow_masks
        )
        self.notes, self.target = resender.notes, resender.target
        self._answers = Answers(
            draft.session, draft.point, load_tools(tools), resender.known_secrets, allow_masks
        )

    def run(self, plan: Plan, findings: Findings, callbacks: Callbacks) -> None:
        """A provider's error ends the fork, and is in its record. Ctrl-C is too, and is raised again."""
        point, parent = self._draft.point, self._draft.session.record.metadata
        self._answers.moved_workspace = plan.moved_workspace
        options = plan.options(parent, command=[], made_by="direct", cwd=real_working_folder())
        with closing(Connection(self.target)) as connection:
            fork_record = ForkRecord(plan, point, options, self._resender.known_secrets, findings)
            fork_record.recording.steps.count = point.step - 1
            player, error = DirectPlayer(fork_record, findings), None
            try:
                player.start()
                fork_record.prefix.copy_up_to()
                fork_record.begin_spending()
                with Span(Scope(fork_record.recording, point.recorded_call.agent, player=player)):
                    self._converse(connection, fork_record, findings, callbacks)
            except (Stopped, RerunMismatch):
                pass  # It met a limit, which its record names.
            except Cancelled:
                fork_record.note_stop(describe_stop(CANCELLED))
                for call in list(fork_record.recording.open_calls.values()):
                    if isinstance(call, Exchange):
                        call.failed(CancelledError())
            except BaseException as raised:
                error = raised
                if isinstance(raised, BadInput):
                    player.refuse.of_error(raised)
                elif not isinstance(raised, Exception):
                    raise
            finally:
                player.close()
                fork_record.close(error)

    def _converse(
        self, connection: Connection, fork_record: ForkRecord, findings: Findings, callbacks: Callbacks
    ) -> None:
        family, request = FAMILIES[self._resender.api], self._resender.request
        editor, offered = family.editor, set(family.tool_names(request))
        while True:
            reply = callbacks.unless_cancelled(partial(connection.send, self._resender.revealed(request)))
            said = editor.entries(editor.reply_items(reply))
            calls = [call for entry in said for call in entry.calls]
            if not calls and not family.is_paused(reply):
                return
            if len(calls) > len(family.requested_calls(reply)):
                fork_record.note_stop("The fork stopped at a reply that ended in the middle of a tool call.")
                return
            step = fork_record.recording.steps.count
            for call in calls:
                callbacks.raise_if_cancelled()
                answer = self._answers.answer(call, editor, offered, callbacks.tool_result)
                if answer is None:
                    fork_record.note_stop(
                        f"The fork stopped at the tool call {call.name}({call.arguments}), which the record "
                        "cannot answer; pass --tools MODULE, or run it at a terminal."
                    )
                    return
                if answer.is_reused:
                    findings.reused.add(self._described(step, call, answer.result))
                said.append(answer.result)
            request = editor.with_items(request, editor.items(request) + editor.wire(said))
            if not self._always_chooses_alike():
                request = without(request, *family.choice_fields)

    def _described(self, step: int, call: ToolRequest, result: WireMessage) -> ReusedAnswer:
        mask, text = self._resender.known_secrets.mask, result.said.parts[0].text
        return ReusedAnswer(
            step=step, tool=mask(call.name), arguments=mask(call.arguments), result=mask(text)
        )

    def _always_chooses_alike(self) -> bool:
        """Agents often force a tool at one step only. Forced at every step, the fork would never end."""
        turn = self._draft.turn
        later = self._draft.session.turns[self._draft.session.turns.index(turn) + 1 :]
        following = next((other for other in later if other.agent_name == turn.agent_name), None)
        fields = FAMILIES[turn.api].choice_fields
        choices = [[one.parameters.get(name) for name in fields] for one in (turn, following or turn)]
        is_set = any(path.startswith(fields) for path, _ in self._draft.editor.overlay.settings)
        return following is not None and choices[0] == choices[1] and not is_set

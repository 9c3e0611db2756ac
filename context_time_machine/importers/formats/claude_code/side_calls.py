"""The calls that Claude Code makes beside the conversation, which newer versions log in a file apart."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.claude_code import attachments, lines
from context_time_machine.importers.formats.claude_code.tree import ConversationState, Tree
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import ImportedStep
from context_time_machine.importers.spool import SpillDict
from context_time_machine.importers.translation.usage import usage_in
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.format.import_provenance import LACKS_CALLS

FILE = "subagents/model-calls/calls.jsonl.record"
_AGENT = "compaction"


def compactions_in(source: Source, tree: Tree) -> Iterator[ImportedStep]:
    """The other calls, such as those for titles, are not given the conversation. They are only counted."""
    others, tokens_in, tokens_out = Counter[str](), 0, 0
    for call in _calls(source.objects()):
        (opening, opened_at), (closing, closed_at) = call[0], call[-1]
        asked, answered = attachments.held_by(opening), as_dict(attachments.held_by(closing).get("came"))
        if (usage := usage_in(answered)) is None:
            continue
        if asked.get("source") != "compact":
            others[as_text(asked.get("source"))[:40] or "unnamed"] += 1
            tokens_in, tokens_out = tokens_in + usage.input_tokens, tokens_out + usage.output_tokens
            continue
        sent = as_dict(asked.get("sent"))
        said = [message for fields, _ in call if (message := lines.given_by(fields))]
        state = _conversation(sent, tree) or ConversationState(
            source.histories.empty, _AGENT, lacks_history=True
        )
        history = state.history.plus(message for message in said if message["role"] == "user")
        step = state._replace(history=history, agent=_AGENT).step({"model": as_text(sent.get("model"))})
        step.usage, step.facts = usage, replace(step.facts, lacks_reply=True)
        step.started = source.time(opening.get("timestamp"), opened_at)
        step.ended = source.time(closing.get("timestamp"), closed_at)
        yield step
    if others:
        source.note(
            f"Claude Code's own side calls ({', '.join(others)}) are not steps: "
            f"{others.total():,} calls, with {tokens_in:,} tokens in and {tokens_out:,} out. {LACKS_CALLS}"
        )


def _calls(entries: Sequence[LogEntry]) -> Iterator[list[LogEntry]]:
    """The lines of each finished call. Those of calls made at once are interleaved."""
    chains: SpillDict[str, list[int]] = SpillDict()
    for position, (fields, _) in enumerate(entries):
        chain = [*(chains.pop(as_text(fields.get("parentUuid"))) or []), position]
        if "came" in attachments.held_by(fields):
            yield [entries[at] for at in chain]
        elif fields.get("uuid"):
            chains[as_text(fields["uuid"])] = chain


def _conversation(sent: Json, tree: Tree) -> ConversationState | None:
    stretches = dicts(as_dict(sent.get("from")).get("runs"))
    states = (tree.state_after(stretch.get("last")) for stretch in reversed(stretches))
    return next(filter(None, states), None)

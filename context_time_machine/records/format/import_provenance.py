"""What an imported step's log does and does not show. Stored as `logged` in its request event."""

from dataclasses import dataclass, fields

from context_time_machine.common.jsonio import Json

# Ends each of an import's notes that tells of model calls which are no steps. A total then says "at least".
LACKS_CALLS = "The run's cost leaves those calls out."


@dataclass(frozen=True, slots=True, kw_only=True)
class LogFacts:
    # The context was put together from a transcript, not logged as a request.
    is_rebuilt: bool = False
    # The transcript only ever grows, so it would not show what the agent dropped.
    only_grows: bool = False
    # The system prompt or the tool definitions were not logged.
    omits_prompt: bool = False
    lacks_history: bool = False
    # The call was answered, but what the model said was not logged.
    lacks_reply: bool = False
    # The file counts the reply among the turn's messages.
    includes_reply: bool = False
    follows_compaction: bool = False
    # The context's size and the model's window, as the file gives them. 0 if it does not.
    stated_tokens: int = 0
    window: int = 0
    # How many calls the step's counts are the sum of, if several. The sum is the size of no context.
    summed_calls: int = 0

    def to_dict(self) -> Json:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name))}

    @classmethod
    def from_dict(cls, data: Json) -> "LogFacts":
        return cls(
            **{
                field.name: data[field.name]
                for field in fields(cls)
                if type(data.get(field.name)) is field.type
            }
        )

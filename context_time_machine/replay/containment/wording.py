"""What a report says of the effects that were blocked."""

from context_time_machine.records.jsonio import Json


def describe_blocked(blocked: list[Json]) -> list[str]:
    return [each["message"] for each in blocked]

"""Turn a request of one API family into a request of another."""

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.conversion.reading import read_request
from context_time_machine.providers.conversion.writing import WRITERS


def convert(request: Json, source: str, target: str) -> tuple[Json, list[str]]:
    """The new request, and the names of what the other family has no place for."""
    if source == target:
        return request, []
    portable = read_request(request, source)
    converted = WRITERS[target](portable)
    return {name: value for name, value in converted.items() if value not in (None, [], "")}, list(
        portable.lost
    )

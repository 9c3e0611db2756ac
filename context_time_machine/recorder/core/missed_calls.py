"""Model calls that cannot be recorded: a recording says that it missed them, and a player decides on them."""

from context_time_machine.providers.model_calls import model_api
from context_time_machine.recorder.core.active import (
    playback_scope,
    recording_scope,
    report_unattributed_call,
)

_USUAL_FIX = "make them through the openai or anthropic SDK, or in a function that has @tm.tool"


def inspect_request(method: str, url: str, body: bytes | None) -> bool:
    """Call before sending a request that is not recorded. Says whether it is a model call, or refuses it."""
    api = model_api(method, url, body)
    if api is not None:
        meet_unrecordable(f"calls to {api}")
    return api is not None


def meet_unrecordable(calls: str, fix: str = _USUAL_FIX) -> None:
    """One of these `calls` is about to be made. The phrase is stored unmasked, so it holds no user's text."""
    if playing := playback_scope():
        player, scope = playing
        recording = player.check_unrecordable_call(calls, fix, scope)
    else:
        scope = recording_scope()
        if scope.recording is None:
            report_unattributed_call()
            return
        recording = scope.recording
    recording.note_missed_call(calls, fix, scope.labels())

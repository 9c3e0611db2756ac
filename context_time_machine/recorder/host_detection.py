"""What a run was started from, which decides how it can be started again."""

import sys
import threading
from types import FrameType

from context_time_machine.common.collector import current_frames, frames_outwards

# Packages that call the user's code when somebody else asks: servers, workers and test runners.
HOSTS = frozenset(
    {"uvicorn", "hypercorn", "granian", "daphne", "gunicorn", "waitress", "socketserver", "wsgiref"}
    | {"flask", "werkzeug", "fastapi", "starlette", "tornado", "sanic", "streamlit", "gradio", "chainlit"}
    | {"celery", "rq", "dramatiq", "marimo", "ipykernel", "ipykernel_launcher", "IPython", "jupyter"}
)
_SERVER_MODULES = ("aiohttp.web", "django.core.handlers")
_TEST_MODULES = ("_pytest.", "unittest.")


def is_hosted() -> bool:
    """Whether running this process's command again would not, by itself, lead back to the calling code."""
    if hasattr(sys, "ps1") or getattr(sys, "argv", [""])[0] in ("", "-"):
        return True
    return is_worker() or _is_called_by(_SERVER_MODULES + _TEST_MODULES)


def is_served() -> bool:
    """Whether the calling code handles one request among many."""
    return _is_called_by(_SERVER_MODULES)


def is_worker() -> bool:
    """Whether `multiprocessing` started this process."""
    multiprocessing = sys.modules.get("multiprocessing.process")
    return bool(multiprocessing and multiprocessing.parent_process()) or any(
        "from multiprocessing.spawn import" in word or "from multiprocessing.forkserver import" in word
        for word in sys.orig_argv
    )


def _is_called_by(modules: tuple[str, ...]) -> bool:
    # A server may run its handlers in worker threads, while the main one is inside the server.
    frames = (sys._getframe(), current_frames().get(threading.main_thread().ident or 0))
    return any(_is_inside_a_host(frame, modules) for frame in frames)


def _is_inside_a_host(innermost: FrameType | None, modules: tuple[str, ...]) -> bool:
    names = (str(frame.f_globals.get("__name__")) for frame in frames_outwards(innermost))
    return any(name.partition(".")[0] in HOSTS or name.startswith(modules) for name in names)

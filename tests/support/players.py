"""A player is remembered while anything holds it, and that keeps the hooks in."""

from contextlib import contextmanager

import context_time_machine as tm
from context_time_machine.recorder import hooks
from context_time_machine.recorder.core.active import active, playback_scope
from tests.support.records import recorded


def forget_earlier_players():
    """An earlier test's may be held by a traceback, a pool's thread or gevent's hub."""
    active.remembered_players.clear()
    hooks.uninstall()


@contextmanager
def after_a_rerun():
    """As in a process in which something has outlived a rerun."""
    run, _ = recorded(lambda: None)
    with tm.rerun(run.id):
        held = playback_scope()[0]
    yield
    assert held in active.remembered_players

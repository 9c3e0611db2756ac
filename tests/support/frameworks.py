"""What must hold for an agent in any framework."""

import context_time_machine as tm
from tests.support.records import recorded, whole_session

PIRATE = "You are a pirate."


def counter(runs):
    def count(shelf: int) -> str:
        """Count a shelf."""
        runs.append(shelf)
        return f"Shelf {shelf} holds {shelf * 11} boxes."

    return count


def async_counter(runs):
    async def count(shelf: int) -> str:
        """Count a shelf."""
        return counter(runs)(shelf)

    return count


def script(provider, *replies):
    """Each reply is a text, or a list of tool calls as (name, arguments)."""
    for step, reply in enumerate(replies, len(provider.requests) + 1):
        if isinstance(reply, str):
            provider.say(reply)
        else:
            provider.say(calls=[(f"call_{step}_{at}", *call) for at, call in enumerate(reply)])


def frozen(provider, agent, runs, entered=()):
    """Record an agent whose tools note their runs, and rerun it with only those `entered`."""
    run, result = recorded(agent)
    sent, ran = len(provider.requests), list(runs)
    assert ran
    with tm.rerun(run.id):
        assert agent() == result
    assert (len(provider.requests), runs) == (sent, [*ran, *entered])
    return whole_session(run)


def tools_of(session):
    return [(run.name, run.arguments) for run in session.tool_runs]


def agents_of(session):
    return [turn.agent_name for turn in session.turns]


def edited_steps(session):
    return [turn.turn_number for turn in session.turns if PIRATE in turn.messages[0].content]


def counts_shelves(provider, agent, runs, name="main", tool="count"):
    """An agent that counts two shelves is unchanged by recording, reruns, and forks."""
    assert agent() == "Done."
    unrecorded = [request.json for request in provider.requests]
    provider.requests.clear()
    runs.clear()
    session = frozen(provider, agent, runs)
    assert [request.json for request in provider.requests] == unrecorded
    assert tools_of(session) == [(tool, {"shelf": 1}), (tool, {"shelf": 2})]
    assert ([run.step for run in session.tool_runs], agents_of(session)) == ([1, 2], [name] * 3)

    provider.requests.clear()
    runs.clear()
    with tm.fork(session.session_id, step=2, system=PIRATE) as branch:
        assert agent() == "Aye, done."
    fork = whole_session(branch)
    assert (runs, len(provider.requests), edited_steps(fork)) == ([2], 2, [2, 3])
    assert (tools_of(fork), agents_of(fork)) == (tools_of(session), [name] * 3)
    with tm.rerun(branch.id):
        assert agent() == "Aye, done."
    assert (runs, len(provider.requests)) == ([2], 2)
    return session

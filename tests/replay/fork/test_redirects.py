"""A fork that is sent to another server, which redirects it."""

import pytest

import context_time_machine as tm
from tests.support import sdks
from tests.support.provider import Provider, Response
from tests.support.records import recorded, whole_session

FORKS_KEY = "key-for-the-other-server"
PATHS = {"chat": "/v1/chat/completions", "anthropic": "/v1/messages"}


def keys_in(request):
    return {
        value for name, value in request.headers.items() if name.lower() in ("authorization", "x-api-key")
    }


def redirect_to(location):
    return Response([], status=307, headers={"location": location})


@pytest.fixture(params=PATHS)
def moved_fork(request, provider, other_server, monkeypatch):
    """Gives the step's path, and a function that forks the step to `other_server`."""
    api, client = request.param, sdks.client(request.param, provider)
    run, _ = recorded(lambda: sdks.ask(api, client))
    provider.requests.clear()
    monkeypatch.setenv("OTHER_KEY", FORKS_KEY)

    def fork():
        moved = {"base_url": f"{other_server.url}/v1", "api_key_env": "OTHER_KEY", "headers": {"x-team": "a"}}
        with tm.fork(run.id, step=1, edit={0: "Bye"}, max_steps=1, **moved) as branch:
            sdks.ask(api, client)
        assert provider.requests == []
        return [turn.attempts for turn in whole_session(branch).turns]

    return PATHS[api], fork


@pytest.mark.parametrize("is_absolute", [False, True])
def test_it_stays_at_that_server_with_that_servers_key(moved_fork, other_server, is_absolute):
    path, fork = moved_fork
    paths = [path, f"/first{path}", f"/second{path}"]
    other_server.queue(*(redirect_to(other_server.url * is_absolute + later) for later in paths[1:]))
    assert fork() == [3]
    assert [request.path for request in other_server.requests] == paths
    for request in other_server.requests:
        assert {key.removeprefix("Bearer ") for key in keys_in(request)} == {FORKS_KEY}
        assert (request.headers["x-team"], request.json["messages"][0]["content"]) == ("a", "Bye")


def test_a_third_server_gets_no_key(moved_fork, other_server, request):
    (path, fork), third_server = moved_fork, Provider()
    request.addfinalizer(third_server.stop)
    other_server.queue(redirect_to(third_server.url + path))
    assert fork() == [2]
    assert list(map(keys_in, third_server.requests)) == [set()]

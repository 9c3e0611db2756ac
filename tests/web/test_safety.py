import json
import os
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import pytest

import context_time_machine as tm
from tests.support.records import TIMEMACHINE, record_requests, said, timemachine, write_script
from tests.support.server import PATIENCE, refusal

BROWSER = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def test_the_root_gives_a_browser_the_app_and_others_json(serve):
    client = serve().owner
    assert client.get("/").json().keys() == {"name", "version", "description"}
    page = client.get("/", headers=BROWSER)
    assert "default-src 'none'" in page.text
    assert page.headers["content-security-policy"] == "frame-ancestors 'none'"
    assert client.get("/docs").status_code == 404


def test_other_hosts_and_other_sites_are_refused(serve):
    server, run = serve(), record_requests([[said("user", "Hi")]])
    client = server.owner
    for host in (
        "evil.test",
        f"localhost.evil.test:{server.port}",
        "evil.test@localhost",
        "192.0.2.1",
        "[::",
        "127.0.0.1/a",
    ):
        assert "Host" in refusal(client.get("/api/sessions", headers={"host": host}))[1]
    for host in ("localhost:9", "127.0.0.1", "[::1]:8000", "LOCALHOST"):
        assert client.get("/api/sessions", headers={"host": host}).status_code == 200
    for origin in ("http://evil.test", "null", f"http://localhost:{server.port + 1}"):
        assert refusal(client.delete(f"/api/session/{run.id}", headers={"origin": origin}))[0] == 403
    assert refusal(client.get("/api/sessions", headers={"sec-fetch-site": "cross-site"}))[0] == 403
    assert client.get("/", headers=BROWSER | {"sec-fetch-site": "cross-site"}).status_code == 200
    assert run.path.exists()
    assert client.delete(f"/api/session/{run.id}", headers={"origin": server.url}).status_code == 200


def test_every_route_needs_the_token(serve, provider, chat):
    with tm.record() as run:
        chat()
    server = serve()
    paths = server.owner.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path]]
    assert len(routes) > 25
    wrong = ["Bearer", "Bearer wrong", f"Bearer {server.token[:-1]}", f"Basic {server.token}"]
    offers = [{}, {"params": {"token": ""}}, *({"headers": {"authorization": each}} for each in wrong)]
    for method, path in [*routes, ("get", "/openapi.json"), ("get", "/no/such/route")]:
        url = path.format(id=run.id, a=run.id, b=run.id, n=1, job_id="1", position=0, place=0)
        for offer in offers:
            response = server.stranger.request(method, url, json={"step": 1, "direct": True}, **offer)
            assert refusal(response)[0] == 401, path
        page = server.stranger.request(method, url, headers=BROWSER)
        assert (page.status_code, run.id in page.text) == (401, False)
    assert all(paths[path][method]["security"] for method, path in routes)
    assert ([each.id for each in tm.sessions()], len(provider.requests)) == ([run.id], 1)


def test_the_token_may_come_from_the_environment_which_no_fork_inherits(
    serve, provider, tmp_path, monkeypatch
):
    agent = f"""
        import os, openai
        client = openai.OpenAI(base_url="{provider.url}/v1", api_key="none")
        client.chat.completions.create(model="gpt-4o", messages=[{{"role": "user", "content": "Hi"}}])
        print("inherited:", [name for name, value in os.environ.items() if "my-own" in value])
    """
    script = write_script(tmp_path / "agent.py", agent)
    assert timemachine("record", "--", sys.executable, script).returncode == 0
    monkeypatch.setenv("TIMEMACHINE_TOKEN", "my-own")
    server = serve()
    assert server.token == "my-own"
    job = server.post("/api/session/last/fork", {"step": 1})
    status = server.until(f"/api/fork/{job['job_id']}", lambda status: status["state"] != "running")
    assert "inherited: []" in status["output"]
    assert serve("--token", "another").token == "another"


@pytest.mark.parametrize("flags", [["--token"], ["--token", "my-own"], ["--allow-host", "box.test"]])
def test_the_flags_that_choose_a_token_or_a_name(serve, flags):
    record_requests([[said("user", "Hi")]], name="secret-name")
    server = serve(*flags)
    for path in ("/", "/openapi.json", "/api/sessions", "/api/session/last/turn/1"):
        assert refusal(server.stranger.get(path))[0] == 401
        assert server.stranger.get(path, params={"token": server.token}).status_code == 200
    page = server.stranger.get("/", headers=BROWSER)
    assert (page.status_code, "secret-name" in page.text) == (401, False)
    assert (server.token == "my-own") == ("my-own" in flags)
    assert server.owner.get("/", headers={"host": "box.test"}).is_success == ("box.test" in flags)


def test_a_server_on_every_address_is_private(serve):
    server = serve("--host", "0.0.0.0")
    assert refusal(server.stranger.get("/api/sessions"))[0] == 401
    assert server.owner.get("/api/sessions", headers={"host": "192.0.2.1:8000"}).status_code == 200
    assert refusal(server.owner.get("/api/sessions", headers={"host": "evil.test"}))[0] == 403


def test_no_route_reads_a_path(serve, tmp_path):
    outside = record_requests([[said("user", "Hi")]]).path.rename(tmp_path / "outside")
    file = tmp_path / "run.json"
    file.write_text(json.dumps({"messages": [said("user", "Hi"), said("assistant", "Hello")]}))
    client = serve().owner
    for reference in ("outside", "run.json", str(outside), str(file), "../../outside", "..", "~"):
        spelled = quote(reference, safe="").replace(".", "%2E")
        assert client.get(f"/api/session/{spelled}/profile").status_code == 404
        assert client.delete(f"/api/session/{spelled}").status_code == 404
        pair = {"session_a_id": reference, "session_b_id": reference}
        assert client.post("/api/divergence", json=pair).status_code == 404
    for given in (str(file), json.dumps(str(file)), json.dumps({"path": str(file)}), json.dumps([str(file)])):
        assert client.post("/api/session/load", params={"data": given}).status_code == 400
        assert client.post("/api/session/load", content=given).status_code == 400
    assert outside.exists()
    assert tm.sessions() == []


def test_an_upload_is_limited_whether_or_not_it_gives_its_length(serve):
    client, large = serve("--max-upload", "1").owner, b" " * 1_100_000
    form = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.json"\r\n\r\n'
    for options in (
        {"files": {"file": ("a.json", large)}},
        {"content": iter([large])},
        {"content": iter([form, large]), "headers": {"content-type": "multipart/form-data; boundary=x"}},
    ):
        status, error = refusal(client.post("/api/session/load", **options))
        assert (status, "over 1 MB" in error) == (413, True)
    streamed = {"content": iter([large]), "headers": {"content-type": "application/json"}}
    assert client.post("/api/divergence", **streamed).status_code == 413


def test_a_port_that_is_taken_or_a_bad_token_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = timemachine("serve", "--no-browser", "--port", taken.getsockname()[1])
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "already in use; choose another with --port" in result.stderr
    assert "no spaces" in timemachine("serve", "--token", "a b").stderr


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM])
def test_the_browser_is_led_to_the_address_without_being_told_the_token(tmp_path, by):
    browser = write_script(tmp_path / "browser", '#!/bin/sh\n(echo "$@"; env) >given && mv given opened\n')
    browser.chmod(0o700)
    command = [*TIMEMACHINE, "serve", "--port", "0"]
    environment = os.environ | {"BROWSER": str(browser), "TIMEMACHINE_TOKEN": "my-own"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            greeting, deadline = server.stdout.readline(), time.monotonic() + PATIENCE
            while not Path("opened").exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            given = Path("opened").read_text()
            page = Path(given.splitlines()[0].removeprefix("file://"))
            assert "my-own" not in given
            assert f'url={greeting.split()[-1]}"' in page.read_text()
            assert [stat.S_IMODE(each.stat().st_mode) for each in (page, page.parent)] == [0o600, 0o700]
        finally:
            server.send_signal(by)
    assert not page.parent.exists()

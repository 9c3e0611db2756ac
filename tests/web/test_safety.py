import json
import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest

import context_time_machine as tm
from tests.support.records import TIMEMACHINE, record_requests, said, timemachine, write_script
from tests.support.server import PATIENCE, refusal

BROWSER = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def test_the_root_gives_a_browser_the_app_and_others_json(serve):
    client = serve().stranger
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


def test_by_default_only_forks_need_the_token(serve, provider, chat):
    with tm.record() as run:
        chat()
    server = serve()
    assert server.stranger.get(f"/api/session/{run.id}/turn/1").status_code == 200
    paths = server.owner.get("/openapi.json").json()["paths"]
    guarded = [
        (method, path) for path in paths for method in paths[path] if "fork" in path or "draft" in path
    ]
    assert len(guarded) == 7
    for method, path in guarded:
        for headers in ({}, {"authorization": "Bearer wrong"}):
            url = path.format(id=run.id, job_id="1", position=0)
            response = server.stranger.request(method, url, json={"step": 1, "direct": True}, headers=headers)
            assert refusal(response)[0] == 401, path
    assert len(provider.requests) == 1


@pytest.mark.parametrize("flags", [["--token"], ["--token", "my-own"], ["--allow-host", "box.test"]])
def test_a_private_server_gives_nothing_without_the_token(serve, flags):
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


def test_it_opens_a_browser_at_the_address_that_it_prints(tmp_path):
    browser = write_script(
        tmp_path / "browser",
        '#!/bin/sh\nprintf %s "$1" >url && mv url opened\n',
    )
    browser.chmod(0o700)
    command, environment = [*TIMEMACHINE, "serve", "--port", "0"], os.environ | {"BROWSER": str(browser)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        greeting, deadline = server.stdout.readline(), time.monotonic() + PATIENCE
        while not Path("opened").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        server.terminate()
    assert greeting.split()[-1] == Path("opened").read_text()
    assert "http://localhost:" in greeting

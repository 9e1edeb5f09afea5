"""The web server, by itself and behind the manual's nginx. Part of `./run check-integration`."""

import re
import socket
import ssl
from contextlib import ExitStack

import pytest
import requests

from console.kit import sql
from console.kit.models import Token
from console.kit.ui.relay import MOST_DOWNLOADS
from tests.integration.web import nginx, web
from tests.support.cluster import ROOT, eventually
from tests.support.work import load

ROWS = 2000
EXPORT = "/api/exports/records"
CONNECTIONS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
      AND pid <> pg_backend_pid()
"""


class Console:
    def __init__(self, port, token, authority=None):
        self.port, self.authority = port, authority
        self.url = f"{'https' if authority else 'http'}://localhost:{port}"
        self.headers = {"Authorization": f"Bearer {token}"}

    def call(self, method, path, **options):
        verify = str(self.authority or "")
        return requests.request(
            method, self.url + path, headers=self.headers, verify=verify, timeout=60, **options
        )

    def ask_and_never_read(self, path):
        reader = socket.socket()
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect(("127.0.0.1", self.port))
        if self.authority:
            tls = ssl.create_default_context(cafile=self.authority)
            reader = tls.wrap_socket(reader, server_hostname="localhost")
        lines = [f"GET {path} HTTP/1.1", "Host: localhost", *map(": ".join, self.headers.items())]
        reader.sendall("\r\n".join([*lines, "", ""]).encode())
        return reader


def from_the_manual(port):
    manual = (ROOT / "docs/production.md").read_text()
    directives = re.search(r"client_max_body_size.*?\n    \}", manual, re.DOTALL)[0]
    return directives.replace("127.0.0.1:8000", f"127.0.0.1:{port}")


@pytest.fixture(params=["by itself", "behind nginx"])
def console(request, transactional_db, user_in, tmp_path):
    token = Token.objects.issue(user_in("Administrator"), "test")
    if request.param == "by itself":
        with web() as port:
            yield Console(port, token)
    else:
        with (
            web(LOADSPLITTER_BEHIND_TLS_PROXY="true") as port,
            nginx(tmp_path, from_the_manual(port)) as (front, authority),
        ):
            yield Console(front, token, authority)


def test_stalled_downloads_starve_nothing_and_hold_no_connection(console):
    """Each is 6 MB, which no socket's buffer holds."""
    lines = "".join(f"{n},{'x' * 3000}\n" for n in range(ROWS))
    load("records", f"id,text\n{lines}", set={"object_type": "Thing"})
    whole = console.call("GET", EXPORT).content
    assert whole.count(b"\n") == ROWS + 1
    with ExitStack() as stack:
        stalled = [stack.enter_context(console.ask_and_never_read(EXPORT)) for _ in range(10)]
        assert console.call("GET", "/healthz").status_code == 200
        assert all(reader.recv(12).endswith(b" 200") for reader in stalled)
        assert console.call("GET", EXPORT).content == whole
        eventually(lambda: sql.fetch(CONNECTIONS) == [(0,)], every=0.2)

        # Past the limit of both processes. nginx takes every download off their hands at once.
        for _ in range(0 if console.authority else 2 * MOST_DOWNLOADS - 9):
            stack.enter_context(console.ask_and_never_read(EXPORT)).recv(12)
        for path in ("/healthz", "/api/runs", "/login/"):
            assert console.call("GET", path).status_code == 200
    eventually(lambda: console.call("GET", EXPORT).content == whole, every=0.2)


def test_a_body_may_come_in_chunks_and_one_that_is_too_long_is_named(console):
    started = console.call("POST", "/api/runs", data=iter([b'{"component":', b' "add_one"}']))
    assert (started.status_code, started.json()["component"]) == (201, "add_one")
    assert console.call("POST", f"/api/runs/{started.json()['id']}/pause", data=iter([])).ok
    form = requests.Request(
        "POST",
        console.url,
        files={"file": ("a.csv", "id\n1")},
        data={"options": '{"set": {"object_type": "T"}}'},
    ).prepare()
    console.headers["Content-Type"] = form.headers["Content-Type"]
    assert console.call("POST", "/api/imports/records", data=iter([form.body])).status_code == 201
    console.headers["Content-Type"] = "application/json"
    refused = console.call("POST", "/api/runs", data=iter([b" " * 3_000_000]))
    assert (refused.status_code, refused.json()["errors"][0]["field"]) == (413, "body")

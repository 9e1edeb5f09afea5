"""What differs on the servers of a company: their own database, a proxy, no embedded programs."""

import re
from pathlib import Path

import psycopg
import pytest
from auditlog.models import LogEntry
from axes.models import AccessLog
from django.conf import settings
from django.db import connection
from django.test import Client

from console.kit.refusal import Refusal
from console.site import checks
from console.site.stack import postgres, programs
from console.site.stack.home import SYSTEM_HOME, Home
from tests.support.installation import installation


def test_the_deployment_check_is_clean_behind_a_proxy():
    with installation() as site:
        site.env["LOADSPLITTER_BEHIND_TLS_PROXY"] = "true"
        assert site.call("check", "--deploy", "--fail-level", "WARNING").returncode == 0


def test_behind_a_proxy_failed_logins_lock_only_their_own_address(client, user_in, settings):
    settings.BEHIND_TLS_PROXY = True
    user_in("Viewer")

    def log_in(password, forwarded):
        login = {"username": "viewer", "password": password}
        return client.post("/login/", login, headers={"X-Forwarded-For": forwarded}).status_code

    assert [log_in("wrong", f"192.0.2.{n}, 192.0.2.9:500{n}") for n in range(5)] == [200] * 4 + [
        429
    ]
    assert log_in("a password for tests", "192.0.2.9") == 429
    assert log_in("a password for tests", "192.0.2.10") == 302


@pytest.mark.parametrize(
    ("behind_a_proxy", "forwarded", "recorded"),
    [
        (True, "192.0.2.7:51234", "192.0.2.7"),
        (True, "[2001:db8::7]:51234", "2001:db8::7"),
        (True, "[2001:db8::7]", "2001:db8::7"),
        (True, "fe80::7%eth0", "fe80::7"),
        (True, "nonsense, 192.0.2.7", "192.0.2.7"),
        (True, "unknown", "127.0.0.1"),
        (True, "[]", "127.0.0.1"),
        (False, "192.0.2.7", "127.0.0.1"),
        (False, "nonsense", "127.0.0.1"),
    ],
)
def test_no_forwarded_address_breaks_a_login_or_the_audit_log(
    user_in, settings, behind_a_proxy, forwarded, recorded
):
    settings.BEHIND_TLS_PROXY = behind_a_proxy
    user_in("Viewer")
    client = Client(headers={"X-Forwarded-For": forwarded, "X-Forwarded-Port": "-1"})
    client.post("/login/", {"username": "viewer", "password": "a password for tests"})
    client.post("/tokens/new/", {"name": "Mine"})
    assert AccessLog.objects.get().ip_address == recorded
    assert LogEntry.objects.get(object_repr="Mine").remote_addr == recorded


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "UTF8"])
def test_a_database_in_the_c_locale_is_not_migrated(db, encoding):
    assert checks.database_knows_unicode(["default"]) == []
    with psycopg.connect(postgres.url(settings.HOME), autocommit=True) as server:
        server.execute(f"CREATE DATABASE unfit TEMPLATE template0 LOCALE 'C' ENCODING {encoding}")
        with installation() as site:
            site.env["DATABASE_URL"] = postgres.url(settings.HOME, "unfit")
            result = site.call("migrate")
        server.execute("DROP DATABASE unfit")
    assert result.returncode == 1 and "--locale C.UTF-8" in result.stderr
    assert "Applying" not in result.stdout


def test_a_backup_needs_only_a_client_as_new_as_the_server(tmp_path):
    for major in (15, 16):
        program = tmp_path / f"usr/lib/postgresql/{major}/bin/pg_dump"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\necho 'pg_dump (PostgreSQL) {major}.1'\n")
        program.chmod(0o755)

    def found(server, choose):
        program = programs._find_client("pg_dump", server, choose, tmp_path)
        return program and program.path.parts[-3]

    assert [found(server, min) for server in (14, 15, 16, 17)] == ["15", "15", "16", None]
    assert found(15, max) == "16"


def test_dbshell_opens_the_consoles_own_database(db):
    client = connection.client
    command, _ = client.settings_to_cmd_args_env(connection.settings_dict, [])
    assert command[command.index("-h") + 1] == f"{settings.HOME.sockets}/pg"


def test_the_service_account_finds_the_system_home(monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 999)
    monkeypatch.delenv("LOADSPLITTER_HOME")
    monkeypatch.setenv("HOME", str(SYSTEM_HOME))
    assert Home.from_environment().path == SYSTEM_HOME.resolve()
    monkeypatch.setenv("HOME", "/nowhere")
    assert Home.from_environment().path == Path("/nowhere/.local/share/loadsplitter")


def test_unreadable_variables_are_not_passed_over(tmp_path):
    assert Home(tmp_path).variables() == ""
    (tmp_path / ".env").mkdir()  # Root could read a file without permissions.
    with pytest.raises(Refusal, match=re.escape(str(tmp_path / ".env"))):
        Home(tmp_path).variables()

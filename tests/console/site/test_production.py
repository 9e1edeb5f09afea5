"""What differs on the servers of a company: their own database, a proxy, no embedded programs."""

import re
import runpy
from pathlib import Path

import psycopg
import pytest
from django.conf import settings
from django.db import connection

from console.kit.refusal import Refusal
from console.site import checks
from console.site.stack import postgres, programs
from console.site.stack.home import SYSTEM_HOME, Home
from tests.support.installation import installation


def test_the_deployment_check_is_clean_behind_a_proxy():
    with installation() as site:
        site.env["LOADSPLITTER_BEHIND_TLS_PROXY"] = "true"
        assert site.call("check", "--deploy", "--fail-level", "WARNING").returncode == 0


def test_behind_a_proxy_failed_logins_lock_only_their_own_address(
    client, user_in, settings, monkeypatch
):
    monkeypatch.setenv("LOADSPLITTER_BEHIND_TLS_PROXY", "true")
    behind = runpy.run_path(settings.SITE / "settings.py")
    settings.AXES_CLIENT_IP_CALLABLE = behind["AXES_CLIENT_IP_CALLABLE"]
    user_in("Viewer")

    def log_in(password, forwarded):
        login = {"username": "viewer", "password": password}
        return client.post("/login/", login, headers={"X-Forwarded-For": forwarded}).status_code

    assert [log_in("wrong", f"192.0.2.{n}, 192.0.2.9") for n in range(5)] == [200] * 4 + [429]
    assert log_in("a password for tests", "192.0.2.9") == 429
    assert log_in("a password for tests", "192.0.2.10") == 302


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


def test_a_backup_needs_only_the_client_of_the_servers_version(tmp_path):
    for major in (15, 16):
        program = tmp_path / f"usr/lib/postgresql/{major}/bin/pg_dump"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\necho 'pg_dump (PostgreSQL) {major}.1'\n")
        program.chmod(0o755)
    assert programs._find_postgres("pg_dump", 15, tmp_path).path.parts[-3] == "15"
    assert programs._find_postgres("pg_dump", 17, tmp_path) is None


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

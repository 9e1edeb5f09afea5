import shutil
import signal
import socket

import pytest

from console.kit.refusal import Refusal
from console.site.stack import postgres
from console.site.stack.home import Home
from tests.support.cluster import alive
from tests.support.installation import free_port, installation


def test_the_demo_starts_survives_a_kill_and_stops_without_a_trace():
    with installation(folder="a home with spaces, and long " * 5 + "é") as site:
        printed = site.up("--demo", "--slots", "1")
        assert f"http://127.0.0.1:{site.port}/" in printed
        assert "Assignment: Account, Contact" in site.log_in(printed)
        assert [each["state"] for each in site.json("servers", "list")] == ["online"] * 2
        runs = [run["id"] for run in site.json("runs", "list")]

        second = site.call("up", "--port", free_port())
        assert second.returncode == 1 and "already running" in second.stderr

        site.stop(signal.SIGKILL)
        leftovers = site.family()
        assert "Password:" not in site.up("--demo", "--slots", "1")
        assert not alive(leftovers)
        assert [run["id"] for run in site.json("runs", "list")] == runs
        site.json("runs", "tune", 1, "--rate-limit", 0)
        assert site.json("runs", "wait", 1)["done"] == 180_000
        assert site.json("verify")["ok"]

        assert site.stop() == 0
        assert not site.family()
        stopped = site.call("runs", "list")
        assert stopped.returncode == 1 and stopped.stderr.startswith(
            "The database cannot be reached"
        )


def test_commands_keep_to_their_exit_statuses_in_a_home_that_only_its_owner_can_enter():
    with installation() as site:
        site.home.parent.chmod(0o700)
        with socket.create_server(("127.0.0.1", site.port)):
            taken = site.call("up", "--port", site.port)
        assert taken.returncode == 1 and f"Port {site.port} cannot be used" in taken.stderr
        assert site.home.parent.stat().st_mode & 0o077 == 0

        site.up("--slots", "1")
        assert site.get("/healthz") == '{"database": "up", "redis": "up"}'
        for status, arguments in [
            (0, ["plan_split", "--rows", 5]),
            (1, ["runs", "show", 9]),
            (1, ["import_data", "records", "no such file"]),
            (1, ["distribute_data", "--component", "nothing"]),
            (2, ["runs", "show"]),
            (2, ["plan_split", "--rows", "-1"]),
        ]:
            result = site.call(*arguments)
            assert result.returncode == status and "Traceback" not in result.stderr, arguments
        assert site.stop(signal.SIGTERM) == 0
        assert not site.family()


def test_data_of_another_major_version_is_never_replaced(tmp_path, monkeypatch):
    (data := tmp_path / "postgres").mkdir()
    (data / "PG_VERSION").write_text("99\n")
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(Refusal, match=r"written by PostgreSQL 99.*`backup`"):
        postgres.service(Home(tmp_path))
    assert [each.name for each in tmp_path.rglob("*")] == ["postgres", "PG_VERSION"]


def test_the_deployment_check_is_clean_behind_a_proxy():
    with installation() as site:
        site.env["LOADSPLITTER_BEHIND_TLS_PROXY"] = "true"
        assert site.call("check", "--deploy", "--fail-level", "WARNING").returncode == 0

import shutil
import signal
import socket
import time

import pytest

from console.kit.refusal import Refusal
from console.site.stack import postgres
from console.site.stack.home import Home
from tests.support.cluster import alive, eventually
from tests.support.installation import free_port, installation


@pytest.mark.long
def test_commands_keep_to_their_exit_statuses_in_a_home_that_only_its_owner_can_enter():
    with installation() as site:
        site.home.parent.chmod(0o700)
        with socket.create_server(("127.0.0.1", site.port)):
            taken = site.call("up", "--port", site.port)
        assert taken.returncode == 1 and f"Port {site.port} cannot be used" in taken.stderr
        assert site.home.parent.stat().st_mode & 0o077 == 0

        site.up("--slots", "1")
        assert site.get("/healthz") == '{"database": "up", "redis": "up"}'
        second = site.call("up", "--port", free_port())
        assert second.returncode == 1 and "already running" in second.stderr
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
        stopped = site.call("runs", "list")
        assert stopped.returncode == 1
        assert stopped.stderr.startswith("The database cannot be reached")


def test_data_of_another_major_version_is_never_replaced(tmp_path, monkeypatch):
    (data := tmp_path / "postgres").mkdir()
    (data / "PG_VERSION").write_text("99\n")
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(Refusal, match=r"written by PostgreSQL 99.*`backup`"):
        postgres.service(Home(tmp_path))
    assert [each.name for each in tmp_path.rglob("*")] == ["postgres", "PG_VERSION"]


@pytest.mark.long
def test_up_leaves_the_name_local_to_a_newer_worker():
    with installation() as site:
        site.up("--slots", "1")
        (own,) = (each for each in site.process.children() if "worker" in each.cmdline())
        newer = site.spawn("worker", "--server", "local", "--slots", "3")
        eventually(lambda: not alive([own]), every=0.2)
        time.sleep(2.5)  # It looks for dead processes once a second.
        assert not [each for each in alive(site.process.children()) if "worker" in each.cmdline()]
        assert newer.poll() is None and site.json("servers", "list")[0]["slots"] == 3

import subprocess

from console.kit import sql
from splitter.engine.models import Server
from splitter.engine.worker.migration_check import mismatch
from tests.support.cluster import MANAGE


def test_a_worker_refuses_a_database_that_its_code_does_not_match(cluster):
    running = cluster.start(a=1)
    sql.execute("INSERT INTO django_migrations VALUES (0, 'engine', '9999_future', now())")
    try:
        assert running.process.wait(60) == 1
        started = subprocess.run(
            [*MANAGE, "worker", "--server", "b"], capture_output=True, text=True
        )
    finally:
        sql.execute("DELETE FROM django_migrations WHERE id = 0")
    assert started.returncode == 1 and "newer than this code (engine.9999_future)" in started.stderr
    assert not Server.objects.accepting().exists()


def test_an_older_database_is_told_to_migrate(db):
    assert mismatch() == ""
    sql.execute("DELETE FROM django_migrations WHERE (app, name) = ('records', '0001_initial')")
    assert "older than this code (records.0001_initial)" in mismatch()

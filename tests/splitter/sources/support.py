"""A data source in a PostgreSQL cluster of its own, and shorthand for working on it."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from console.site.stack import postgres, programs
from console.site.stack.embedded import embedded_servers
from console.site.stack.home import Home
from console.site.stack.services import Services
from splitter.engine.models import Attempt
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from tests.support.cluster import eventually

PASSWORD = "sesame-4711"
ADD_ONE = "UPDATE item SET value = value + 1 WHERE id = ANY(:ids)"
ITEM = """
    CREATE TABLE item (
        id {type} PRIMARY KEY, value int NOT NULL DEFAULT 0, price numeric DEFAULT 10,
        ceiling int DEFAULT 1000, CONSTRAINT ceiling CHECK (value <= ceiling))
"""


@contextmanager
def scratch_home():
    home = Home(Path(tempfile.mkdtemp(prefix="loadsplitter source ", dir="/tmp")))
    try:
        yield home
    finally:
        shutil.rmtree(home.sockets, ignore_errors=True)
        shutil.rmtree(home.path)


@contextmanager
def second_cluster():
    with scratch_home() as home, embedded_servers(home, queue=False) as services:
        postgres.create_database(home, "shop", "shop")
        yield Shop(home, services)


class Shop:
    def __init__(self, home, services):
        self.home, self.services = home, services
        self.url = self.url_of("shop")

    def url_of(self, login):
        return postgres.url(self.home, "shop", f"{login}:{PASSWORD}")

    def connect(self, login="shop", **options):
        return psycopg.connect(self.url_of(login), **options)

    def sql(self, statement, parameters=None, login="shop"):
        with self.connect(login, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description is not None else None

    def as_superuser(self, statement, parameters=None):
        return self.sql(statement, parameters, postgres.NAME)

    def reset(self):
        self.as_superuser(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE datname = 'shop' AND pid <> pg_backend_pid();
               DROP SCHEMA IF EXISTS loadsplitter_runs, archive, public CASCADE;
               CREATE SCHEMA public AUTHORIZATION shop; REVOKE pg_read_all_stats FROM shop;
               ALTER ROLE shop RESET ALL"""
        )

    def add_items(self, count, type="bigint", key="n"):
        self.sql(
            f"{ITEM.format(type=type)}; "
            f"INSERT INTO item (id) SELECT {key} FROM generate_series(1, {count}) AS n"
        )

    def values(self):
        return dict(self.sql("SELECT value, count(*) FROM item GROUP BY value"))

    def sessions(self):
        return self.sql("SELECT FROM pg_stat_activity WHERE application_name LIKE 'loadsplitter %'")

    def caught_in(self, marker, server=None):
        """The attempt whose transaction on the source sleeps in the statement with that comment."""
        return self.caught_asleep(f"query LIKE '%/* {marker} */%'", server)

    def caught_asleep(self, condition, server=None):
        def find():
            names = self.sql(
                "SELECT application_name FROM pg_stat_activity "
                f"WHERE wait_event = 'PgSleep' AND {condition}"
            )
            pks = [name.split()[-1] for (name,) in names]
            attempts = Attempt.objects.filter(pk__in=pks, ended_at=None)
            return (attempts.filter(server=server) if server else attempts).first()

        return eventually(find)

    @contextmanager
    def commits_lost(self):
        """The database returns to this moment, as in a failover to a copy that was behind."""
        end = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'shop'"
        self.administer(end, "CREATE DATABASE copy TEMPLATE shop OWNER shop")
        try:
            yield
        finally:
            self.administer("DROP DATABASE shop (FORCE)", "ALTER DATABASE copy RENAME TO shop")

    def administer(self, *statements):
        with psycopg.connect(postgres.url(self.home, "postgres"), autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    @contextmanager
    def replica(self, *options):
        """Yields a connection to a streaming replica. The options are pg_basebackup's."""
        with scratch_home() as home:
            self._copy_to(home.path / "postgres", "--write-recovery-conf", *options)
            home.sockets.mkdir(mode=0o711)
            with Services(home) as services:
                services.start(postgres.service(home))
                with psycopg.connect(postgres.url(home), autocommit=True) as connection:
                    yield connection

    @contextmanager
    def failing_over(self, read_only_seconds=0):
        """Afterwards the server crashes, and a standby that had none of the block's commits takes
        its place. It answers read-only for a while, and is then promoted."""
        data, copy = self.home.path / "postgres", self.home.path / "standby"
        self._copy_to(copy)
        yield
        self.services.stop("postgres", signal.SIGQUIT)
        shutil.rmtree(data)
        copy.rename(data)
        (data / "standby.signal").touch()
        self.services.revive()
        eventually(self.services.running["postgres"][0].is_ready)
        time.sleep(read_only_seconds)
        self.administer("SELECT pg_promote()")

    def _copy_to(self, data, *options):
        server, owner = programs.postgres(None), (self.home.path / "postgres").stat()
        program = server.path.resolve().with_name("pg_basebackup")
        command = [program, "-d", postgres.url(self.home), "-D", data, "--checkpoint=fast"]
        subprocess.run([*command, "--no-sync", *options], env=server.env, check=True)
        for path in [data, *data.rglob("*")]:
            os.chown(path, owner.st_uid, owner.st_gid)


class Vault:
    """A second database, for an archive on another source."""

    def __init__(self, shop):
        self.shop, self.url = shop, shop.url.replace("/shop?", "/vault?")

    def connect(self, **options):
        return self.shop.connect(dbname="vault", **options)

    def sql(self, statement):
        with self.connect(autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description is not None else None


def parameters(**given):
    return {"source": "shop", "select": "SELECT id FROM item", "statement": ADD_ONE, **given}


def start(request=None, **given):
    wanted = {"chunk_size": 50, **(request or {})}
    return distribute_data(Request("statement", parameters=parameters(**given), **wanted))


def add_one(request=None, sleep=0, staging_sleep=0, below=2**62, **given):
    """As the engine's counting component: it changes its rows, and sleeps holding their locks."""
    return start(
        request,
        select=f"SELECT id FROM item, pg_sleep({staging_sleep}) /* staging */ WHERE id < {below}",
        statement=f"WITH changed AS ({ADD_ONE} RETURNING 1) "
        f"SELECT pg_sleep({sleep} * sign(count(*))) /* working */ FROM changed",
        recheck=not staging_sleep,  # Or each chunk would sleep as the selection does.
        **given,
    )

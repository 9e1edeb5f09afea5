"""The console on a company's PostgreSQL: the newest, with TLS only, a role without privileges, a
schema of the role's name and an extension. Part of `./run check-integration`.
"""

import json
import os
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from console.site.stack import postgres, programs
from console.site.stack.embedded import embedded_servers
from tests.integration import downloads
from tests.integration.web import certify
from tests.splitter.sources.support import scratch_home
from tests.support.installation import free_port, installation

ROLE = "Jobs"
PREPARATIONS = [
    f"""CREATE ROLE "{ROLE}" LOGIN PASSWORD 'sesame'""",
    f'GRANT CONNECT, TEMPORARY ON DATABASE {postgres.NAME} TO "{ROLE}"',
    f'CREATE SCHEMA AUTHORIZATION "{ROLE}"',
    "CREATE EXTENSION pg_stat_statements",
    "CREATE TABLE history_of_ours AS SELECT 'untouched' AS text",
    f'CREATE DATABASE shop OWNER "{ROLE}"',
]
JOB = """
[[jobs]]
name = "Add one"
component = "table"

[jobs.parameters]
source = "shop"
table = "item"
action = "update"
set = { value = "value + 1" }
undo_days = 1
"""


class Company:
    def __init__(self, home, authority):
        self.home, self.authority = home, authority
        self.port = postgres.SETTINGS["port"]

    def url(self, database=postgres.NAME):
        address = f"postgresql://{ROLE}:sesame@localhost:{self.port}/{database}"
        return f"{address}?sslmode=verify-full&sslrootcert={self.authority}"

    def as_superuser(self, statement):
        with psycopg.connect(postgres.url(self.home), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()


@contextmanager
def company_server(server):
    with scratch_home() as home, scratch_home() as keys, pytest.MonkeyPatch.context() as patch:
        keys.sockets.mkdir()
        authority, key = certify(keys.sockets), keys.sockets / "server.pem"
        rules = keys.sockets / "pg_hba.conf"
        rules.write_text("local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n")
        key.chmod(0o600)
        account = postgres._account(home.path / "postgres")
        os.chown(key, account.get("user", -1), -1)
        port = free_port()
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": port,
            "hba_file": rules,
            "ssl": "on",
            "ssl_cert_file": key,
            "ssl_key_file": key,
            "shared_preload_libraries": "pg_stat_statements",
        }
        usual_url = postgres.url
        patch.setattr(postgres, "SETTINGS", postgres.SETTINGS | settings)
        patch.setattr(postgres, "url", lambda *given: make_conninfo(usual_url(*given), port=port))
        patch.setattr(programs, "postgres", lambda _: server)
        with embedded_servers(home, queue=False):
            company = Company(home, authority)
            for statement in PREPARATIONS:
                company.as_superuser(statement)
            yield company


def with_clients_of(server, site):
    site.env["PATH"] = f"{server.path.parent}{os.pathsep}{site.env['PATH']}"


def test_the_demo_a_table_job_and_backups_that_move_between_schemas_and_versions(
    services, tmp_path
):
    newest = downloads.postgres(downloads.NEWEST_POSTGRES)
    with company_server(newest) as company, installation() as site, installation() as embedded:
        with pytest.raises(psycopg.OperationalError, match="no encryption"):
            psycopg.connect(company.url(), sslmode="disable")
        with psycopg.connect(company.url("shop")) as shop:
            shop.execute("CREATE TABLE item (id serial PRIMARY KEY, value int DEFAULT 0)")
            shop.execute("INSERT INTO item (id) SELECT generate_series(1, 20000)")
        site.env |= {"DATABASE_URL": company.url(), "LOADSPLITTER_SOURCE_SHOP": company.url("shop")}
        with_clients_of(newest, site), with_clients_of(newest, embedded)
        site.up("--demo", "--slots", "1")
        homes = company.as_superuser("SELECT schemaname FROM pg_tables WHERE tablename ~ 'engine'")
        assert set(homes) == {(ROLE,)}

        for run in site.json("runs", "list"):
            site.call("runs", "tune", run["id"], "--rate-limit", 0)  # Refused if it has ended.
            assert site.json("runs", "wait", run["id"])["state"] == "succeeded"
        (tmp_path / "job.toml").write_text(JOB)
        site.json("apply_config", tmp_path / "job.toml")
        updated = site.json("run_job", "Add one")
        assert updated["counters"]["rows_affected"] == 20_000
        posted = json.loads(site.call("distribute_data", "--component", "loyalty", "--json").stdout)
        assert posted["done"] > posted["failed"]  # The sample holds some that are to be rejected.
        assert (
            site.json("run_sequence", "Sales plan", "--variant", "Cautious")["state"] == "succeeded"
        )

        configuration = site.json("dump_config")
        site.json("backup", tmp_path / "backup")
        site.json("restore", tmp_path / "backup", "--overwrite")
        assert site.json("runs", "undo", updated["id"])["counters"]["restored"] == 20_000
        assert company.as_superuser("TABLE public.history_of_ours") == [("untouched",)]

        # Into the schema public of an older server, with the newest client programs.
        embedded.up("--slots", "1")
        embedded.json("restore", tmp_path / "backup")
        assert embedded.json("dump_config") == configuration
        assert embedded.json("verify")["ok"] and site.json("verify")["ok"]

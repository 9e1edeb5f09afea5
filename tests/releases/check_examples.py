"""The TOML and Python examples in the manual of a released version work with today's code.

Part of `./run check-releases`.
"""

import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from console.site.stack import postgres
from console.site.stack.home import Home
from tests.releases.release import RELEASED, Release
from tests.support.cluster import ROOT, eventually
from tests.support.installation import installation

# What the pages tell their reader to have, or to do first.
ITEM = """
    CREATE TABLE item AS SELECT generate_series(1, 100) AS id, 0 AS version, 10.0 AS price;
    ALTER TABLE item ADD PRIMARY KEY (id)
"""
RECORDS = "id,Country,Amount,Revenue,Since\nT1,Germany,120.50,6000,2026-01-01\n"
TIDY_UP = '[[jobs]]\nname = "Tidy up"\ncomponent = "loyalty"\n'
PAGER = """
class your_pager:
    def send(assignee, idempotency_key):
        with open({file!r}, "a") as file:
            file.write(idempotency_key)
"""
PAGED = """
[[service_levels]]
name = "Paged"
goal = { after = "1s", action = "page-on-call" }
"""


@pytest.fixture(scope="module", params=RELEASED)
def release(request):
    return Release(request.param)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


@pytest.fixture(scope="module")
def site(release, folder):
    python = release.examples("python")
    assert {page: len(blocks) for page, blocks in python.items()} == {
        "load-splitter": 1,
        "python-components": 2,
        "service-levels": 1,
    }, "This release has other Python examples. Give each a test here."
    (folder / "pricing.py").write_text(python["python-components"][0])
    (folder / "test_pricing.py").write_text(python["python-components"][1])
    pager = PAGER.format(file=str(folder / "pages"))
    (folder / "paging.py").write_text(python["service-levels"][0] + pager)
    with installation() as site:
        home = Home(site.home)
        site.env |= {
            "PYTHONPATH": f"{folder}:{ROOT}",
            "LOADSPLITTER_MODULES": "pricing,paging",
            "LOADSPLITTER_SOURCE_SHOP": postgres.url(home, "shop", "shop"),
            "LOADSPLITTER_FOLDER_INBOX": str(folder),
        }
        site.up("--slots", "1")
        postgres.create_database(home, "shop", "shop")
        on_the_shop(site, ITEM)
        (folder / "records.txt").write_text(RECORDS)
        for name in ("Account", "Ticket"):
            site.json("import_data", "records", folder / "records.txt", f"--set=object_type={name}")
        yield site


def on_the_shop(site, statement):
    with psycopg.connect(site.env["LOADSPLITTER_SOURCE_SHOP"]) as shop:
        cursor = shop.execute(statement)
        return cursor.description and cursor.fetchall()


def apply(site, folder, text):
    (folder / "example.toml").write_text(text)
    site.json("apply_config", folder / "example.toml")


def test_the_configuration_files_apply_and_the_sql_job_runs(release, site, folder):
    blocks = [block for page in release.examples("toml").values() for block in page]
    # An entry point belongs in pyproject.toml. A chain needs the jobs that it names.
    files = [block for block in blocks if "project" not in tomllib.loads(block)]
    assert len(files) > 10
    for text in [TIDY_UP, *sorted(files, key=lambda text: "[[chains]]" in text)]:
        apply(site, folder, text)
    assert site.json("rehearse", "Backfill")["rows"] == 100
    assert site.json("run_job", "Backfill")["counters"] == {"rows_affected": 100}
    assert on_the_shop(site, "SELECT DISTINCT version FROM item") == [(1,)]


def test_a_run_is_started_from_python(release, site):
    (example,) = release.examples("python")["load-splitter"]
    result = site.call("shell", "--no-imports", "-c", f"{example}\nprint(run.pk)")
    assert result.returncode == 0, result.stderr
    assert site.json("runs", "wait", result.stdout.strip())["done"] == 1


def test_the_component_runs_and_passes_its_own_test(site, folder):
    run = site.json("distribute_data", "--component", "raise_prices", "--param", "percent=10")
    assert run["counters"] == {"raised": 100}
    command = [sys.executable, "-m", "pytest", "--ds=console.site.settings", "test_pricing.py"]
    result = subprocess.run(command, cwd=folder, env=site.env, capture_output=True, text=True)
    assert "1 passed" in result.stdout, result.stdout
    assert on_the_shop(site, "SELECT DISTINCT price::float FROM item") == [(12.1,)]


def test_the_action_is_called(site, folder):
    apply(site, folder, PAGED)
    soon = (datetime.now(UTC) + timedelta(seconds=8)).isoformat(timespec="seconds")
    (folder / "tickets.txt").write_text(f"id,service_level,start\nT-1,Paged,{soon}\n")
    site.json("import_data", "sla-assignments", folder / "tickets.txt")
    eventually(lambda: (folder / "pages").exists() and (folder / "pages").read_text(), every=0.2)
    assert (folder / "pages").read_text().startswith("T-1 goal")

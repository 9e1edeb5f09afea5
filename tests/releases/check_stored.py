"""What a released version has stored opens, whole, in today's code.

Part of `./run check-releases`. It downloads, so its name keeps it out of the test suite.
"""

import json
import re
import tomllib
from collections import Counter
from urllib.error import HTTPError
from urllib.request import Request

import psycopg
import pytest

from console.site.stack import postgres
from console.site.stack.home import Home
from tests.releases.release import RELEASED, Release
from tests.support.cluster import MANAGE, eventually
from tests.support.installation import installation

ITEMS = 100_000
SETUP = """
[preferences]
SLAAgentEnabled = false  # Or its events would change the exports while they are compared.

[[jobs]]
name = "Slow backfill"
component = "statement"
rate_limit = 2000

[jobs.parameters]
source = "sample"
select = "SELECT id FROM item WHERE name IS NOT NULL"
statement = "UPDATE item SET version = version + 1 WHERE id = ANY(:ids)"

[[jobs]]
name = "A random tenth"
component = "statement"

[jobs.parameters]
source = "sample"
select = "SELECT id FROM item WHERE random() < 0.1"
statement = "UPDATE item SET name = name WHERE id = ANY(:ids)"
"""


@pytest.mark.parametrize("commit", RELEASED)
def test_its_data_runs_and_backup_open_in_todays_code(commit, tmp_path):
    (tmp_path / "release").mkdir()
    with installation(Release(commit).install(tmp_path / "release")) as site:
        site.up("--demo", "--slots", "1")
        assigned, paused = use(site, tmp_path)
        token = site.json("create_token", "admin")["token"]
        kinds = re.search(r"\n  kind +(.*?)\n\n", site.call("export_data", "--help").stdout, re.S)[
            1
        ]
        names = re.sub(r"\s", "", kinds).split(",")
        runs = site.json("runs", "list")
        before = exports(site, token, names, runs)
        assert len(before) > len(names) and sum(map(len, before.values())) > 300_000
        configuration = site.call("dump_config").stdout
        site.json("backup", tmp_path / "backup")
        assert site.stop() == 0

        site.program = MANAGE
        site.up("--demo", "--slots", "1")
        assert_kept(before, exports(site, token, names, runs))
        assert_holds(tomllib.loads(site.call("dump_config").stdout), tomllib.loads(configuration))
        assert_holds(site.json("runs", "list"), [timeless(run) for run in runs])
        finish_exactly_once(site, paused)
        assert site.json("run_job", "A random tenth")["state"] == "succeeded"
        undone = site.json("revert_assignment", assigned["id"])
        assert undone["counters"]["restored"] == assigned["counters"]["changed"]

        assert site.json("restore", tmp_path / "backup", "--overwrite")["paused"] == [paused]
        assert_kept(before, exports(site, token, names, runs))
        finish_exactly_once(site, paused)
        (tmp_path / "dumped.toml").write_text(configuration)
        site.json("apply_config", tmp_path / "dumped.toml")
        assert site.json("verify")["ok"]


def use(site, folder):
    """Leaves an assignment that can be undone, failed rows, and an SQL run paused half way."""
    (folder / "setup.toml").write_text(SETUP)
    site.json("apply_config", folder / "setup.toml")
    for run in site.json("runs", "list"):
        site.call("runs", "tune", run["id"], "--rate-limit", 0)  # Refused if it has ended.
        site.json("runs", "wait", run["id"])
    (assigned,) = (run for run in site.json("runs", "list") if run["component"] == "assignment")
    assert "5 failed" in site.call("run_job", "Cut prices (five items fail)").stdout
    paused = site.json("run_job", "Slow backfill", "--no-wait")["id"]
    eventually(lambda: site.json("runs", "show", paused)["done"])
    assert 0 < site.json("runs", "pause", paused)["done"] < ITEMS
    return assigned, paused


def finish_exactly_once(site, run):
    site.json("runs", "tune", run, "--rate-limit", 0)
    ended = site.json("runs", "resume", run)
    assert (ended["done"], ended["counters"]["rows_affected"]) == (ITEMS, ITEMS)
    with psycopg.connect(postgres.url(Home(site.home), "sample")) as source:
        versions = source.execute("SELECT version, count(*) FROM item GROUP BY 1").fetchall()
    assert versions == [(1, ITEMS)]


def exports(site, token, kinds, runs):
    """Every kind, as it is stored and for each run, wherever it has such an export."""
    found = {}
    for kind in kinds:
        for run in ["", *(f"&run={each['id']}" for each in runs)]:
            address = f"http://127.0.0.1:{site.port}/api/exports/{kind}?format=json{run}"
            request = Request(address, headers={"Authorization": f"Bearer {token}"})
            try:
                with site.browser.open(request, timeout=300) as response:
                    found[kind, run] = json.load(response)
            except HTTPError as error:
                assert error.code in (409, 422), error.read()
    return found


def assert_kept(before, after):
    """Later versions may add columns, and may take a source's values out of an error."""
    for name, rows in before.items():
        columns = [*rows[0]] if rows else []
        if name[0] == "failures":
            assert len(after[name]) == len(rows)
            for old, new in zip(rows, after[name], strict=True):
                assert new["id"] == old["id"]
                assert new["error"] and old["error"].startswith(new["error"])
        else:
            assert values(after[name], columns) == values(rows, columns), name


def values(rows, columns):
    return Counter(json.dumps([row[column] for column in columns]) for row in rows)


def assert_holds(new, old):
    """All that the old value says is in the new one, which may have further keys."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):
        for one, other in zip(new, old, strict=True):
            assert_holds(one, other)
    else:
        assert new == old


def timeless(run):
    """The clock of a paused run goes on."""
    return {name: value for name, value in run.items() if name != "seconds"}

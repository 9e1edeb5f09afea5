"""`./run check-install`. It downloads, so its name keeps it out of the test suite."""

import signal
import subprocess
import sys

import pytest

from tests.install import interpreters, pages
from tests.support.cluster import ROOT, alive
from tests.support.installation import installation

PYTHONS = interpreters.preferred()


def wheel(folder):
    """Of the working tree, with the pinned dependencies."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    return ["--constraint", ROOT / "requirements.txt", *folder.glob("*.whl")]


def git(folder):
    """Of the last commit, with the newest dependencies that pyproject.toml allows."""
    return [f"git+{ROOT.as_uri()}"]


@pytest.fixture(
    params=[(wheel, PYTHONS[0]), (git, PYTHONS[1 % len(PYTHONS)])],
    ids=lambda way: f"{way[0].__name__}-{way[1].name}",
)
def site(request, tmp_path):
    source, python = request.param
    subprocess.run([python, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv/bin"
    install = [programs / "pip", "install", "--quiet", "--no-compile", *source(tmp_path)]
    result = subprocess.run(install, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    with installation([programs / "loadsplitter"], "a home with spaces, and long " * 5 + "é") as it:
        it.env["PYTHONWARNINGS"] = "default::DeprecationWarning"
        yield it


def test_the_demo_serves_every_page_and_finishes_its_run_across_a_kill(site, tmp_path):
    printed = site.up("--demo", "--slots", "1")
    assert f"http://127.0.0.1:{site.port}/" in printed
    (run,) = assignment_runs(site)

    site.stop(signal.SIGKILL)
    leftovers = site.family()
    assert "Password:" not in site.up("--demo", "--slots", "1")
    assert not alive(leftovers)
    assert assignment_runs(site) == [run]
    site.call("runs", "tune", run, "--rate-limit", 0)  # Refused if a slow start has outlasted it.

    assert "Assignment: Account, Contact" in site.log_in(printed)
    seen = pages.walk(site)
    assert {"run", "api:openapi-view", "admin:records_record_change", "/static/console.js"} <= seen
    assert any(name.endswith(".woff2") for name in seen)

    ended = site.json("runs", "wait", run)
    assert (ended["state"], ended["done"]) == ("succeeded", 180_000)
    assert {task["server"] for task in ended["tasks"]} == {"local", "b"}
    assert site.json("verify")["ok"]
    assert site.call("export_data", "people", "--output", tmp_path / "people.xlsx").returncode == 0
    assert site.json("import_data", "people", tmp_path / "people.xlsx")["unchanged"]

    assert site.stop() == 0
    assert not site.family()
    for log in [*site.home.glob("logs/worker-*.log"), site.home / "logs/web.log"]:
        assert "Traceback" not in (text := log.read_text()) and "Warning:" not in text, text


def assignment_runs(site):
    return [run["id"] for run in site.json("runs", "list") if run["component"] == "assignment"]

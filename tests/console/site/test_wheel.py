import re
import subprocess
import sys
import sysconfig
import venv
from collections import Counter

from tests.splitter.assignment import example
from tests.support.cluster import ROOT, eventually
from tests.support.installation import installation
from tests.support.work import needs_shared


def install_wheel(folder):
    """Into an environment of its own, which borrows the dependencies and so needs no network."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    venv.create(folder / "venv", symlinks=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", *folder.glob("*.whl")], check=True)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "venv/bin/loadsplitter"


@needs_shared
def test_a_wheel_installed_elsewhere_runs_the_example(tmp_path):
    with installation([install_wheel(tmp_path)]) as site:
        printed = site.up()
        site.spawn("worker", "--server", "b")
        site.json("apply_config", example.CONFIG)
        site.json(*example.IMPORT)
        eventually(lambda: len(site.json("servers", "list")) == 2)
        run = site.json(*example.DISTRIBUTE, "--configuration", "Align")
        assert {task["server"] for task in run["tasks"]} == {"local", "b"}
        people = Counter(row["person"] for row in site.json("export_data", "assignments"))
        assert people == example.expected()[1]

        site.log_in(printed)
        files = re.findall(r'"(/static/[^"]+)"', site.get(f"/runs/{run['id']}/"))
        assert "/static/console.css" in files and all(map(site.get, files))

import re
import subprocess
import sys

from console import __version__
from console.site.cli import Utility
from tests.support.cluster import ROOT


def printed(capsys, *arguments):
    Utility(["loadsplitter", *arguments]).execute()
    return capsys.readouterr().out


def test_the_version_is_the_products(capsys):
    assert printed(capsys, "--version") == f"{__version__}\n"


def test_help_and_the_reference_list_the_same_commands(capsys):
    listed = set(re.findall(r"^  (\w+) +\w", printed(capsys, "help"), re.MULTILINE))
    section = (ROOT / "docs/reference.md").read_text().split("\n## ")[2]
    cells = re.findall(r"^\| (`.*?) \| ", section, re.MULTILINE)
    assert listed == {words.split()[0] for cell in cells for words in cell.split("`")[1::2]}
    assert {"up", "migrate", "sla_agent"} <= listed and "runserver" not in listed


def test_a_command_starts_without_the_libraries_that_it_may_not_need():
    slow = {"chardet", "holidays", "ninja", "polars", "redis", "rq", "sqlglot", "xlsxwriter"}
    program = "import django, sys; django.setup(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT).split()
    assert "splitter.engine.start" in loaded
    assert slow & set(loaded) == set()

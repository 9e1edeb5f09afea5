"""Takes a released commit from git, and installs it with the dependencies that it pinned."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.cluster import ROOT

# One commit for each format of what users store.
RELEASED = ["1be19aa"]


@dataclass
class Release:
    commit: str

    def install(self, folder: Path):
        """Returns the words that run one of its commands."""
        archive = subprocess.check_output(["git", "archive", self.commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "venv", folder / ".venv"], check=True)
        python = folder / ".venv/bin/python"
        install = [python, "-m", "pip", "install", "--quiet", "-r", folder / "requirements.txt"]
        result = subprocess.run(install, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return [python, folder / "manage.py"]

    def examples(self, language):
        """The code blocks of its manual, by page."""
        pages = self._git("ls-tree", "--name-only", self.commit, "docs/").split()
        found = {}
        for page in pages:
            if page.endswith(".md"):
                text = self._git("show", f"{self.commit}:{page}")
                if blocks := re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S):
                    found[Path(page).stem] = blocks
        return found

    def _git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True)

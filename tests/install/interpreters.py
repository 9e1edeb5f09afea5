"""Finds the supported versions of Python, on the PATH and among pyenv's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SUPPORTED = ["python3.13", "python3.12", "python3.11"]
CURRENT = "python{}.{}".format(*sys.version_info)


def preferred():
    """Newest first, but the running one last, since the test suite covers it."""
    names = os.environ.get("TEST_PYTHONS", "").split() or sorted(SUPPORTED, key=CURRENT.__eq__)
    found = [path for path in map(_find, names) if path]
    assert found, f"None of these can make a virtual environment: {names}"
    return found


def _find(name):
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    candidates = [shutil.which(name), *sorted(pyenv.glob(f"versions/*/bin/{Path(name).name}"))]
    return next((Path(each) for each in candidates if each and _makes_environments(each)), None)


def _makes_environments(python):
    """A shim of pyenv may lead nowhere, and Debian ships `ensurepip` separately."""
    return not subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode

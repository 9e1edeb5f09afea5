"""PostgreSQL 17 from Debian 13, unpacked with all its libraries, so that it runs on Debian 12."""

import shlex
import subprocess
import tempfile
from pathlib import Path

from console.site.stack import programs

TARGET = Path("/var/tmp/loadsplitter-tests/postgresql-17")
WRAPPER = '#!/bin/sh\nexec {loader} --library-path {libraries} --argv0 "$0" "$0.real" "$@"\n'


def postgres_17():
    folder = TARGET / "usr/lib/postgresql/17/bin"
    if not (folder / "postgres.real").exists():
        _download()
        (loader,) = TARGET.glob("usr/lib/*-linux-gnu/ld-linux*")
        wrapper = WRAPPER.format(
            loader=shlex.quote(str(loader)), libraries=shlex.quote(str(loader.parent))
        )
        for name in ("initdb", "postgres"):
            (folder / name).rename(folder / f"{name}.real")
            (folder / name).write_text(wrapper)
            (folder / name).chmod(0o755)
    return programs.Program(folder / "postgres")


def _download():
    """From the mirror that this system uses."""
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirrors = subprocess.check_output(listing, text=True).split()
    mirror = next(each for each in mirrors if "security" not in each)
    with tempfile.TemporaryDirectory() as folder:
        key = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
        Path(folder, "sources.list").write_text(f"deb [{key}] {mirror} trixie main\n")
        Path(folder, "status").touch()  # As if nothing were installed, not even the C library.
        options = {
            "Dir::Etc::SourceList": f"{folder}/sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::status": f"{folder}/status",
        }
        programs.unpack("postgresql-17", TARGET, *(f"-o{k}={v}" for k, v in options.items()))

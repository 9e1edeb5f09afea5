"""Fetches the neighbours' programs, and skips the checks of those that cannot be had.

Packages of later Debian releases are unpacked privately with all their libraries, so that they
run on Debian 12. Nothing is installed in the system.
"""

import fcntl
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest

from console.kit.refusal import Refusal
from console.site.stack import programs

CACHE = Path("/var/tmp/loadsplitter-tests")
POSTGRES_RELEASES = {17: "trixie", 18: "forky"}
NEWEST_POSTGRES = max(POSTGRES_RELEASES)
OPENSEARCH = "3.5.0"
WRAPPER = '#!/bin/sh\nexec {loader} --library-path {libraries} --argv0 "$0" "$0.real" "$@"\n'


def postgres(major):
    """The server. Its client programs lie beside it."""
    folder = f"usr/lib/postgresql/{major}/bin"
    names = ["initdb", "postgres", "pg_dump", "pg_restore", "psql"]
    root = _from_debian(
        POSTGRES_RELEASES[major], f"postgresql-{major}", [f"{folder}/{name}" for name in names]
    )
    return programs.Program(root / folder / "postgres")


def compose():
    program = "usr/libexec/docker/cli-plugins/docker-compose"
    return _from_debian("trixie", "docker-compose", [program]) / program


def java_home():
    package = "openjdk-21-jre-headless"
    launchers = [f"usr/lib/jvm/java-21-*/{name}" for name in ("bin/java", "lib/jspawnhelper")]
    root = _from_debian("trixie", package, launchers)
    return next(root.glob("usr/lib/jvm/java-21-*"))


def opensearch_home():
    if not shutil.which("micromamba"):
        pytest.skip("OpenSearch comes from conda-forge, and micromamba is not on the PATH.")
    with _once(f"opensearch-{OPENSEARCH}") as (target, is_missing):
        if is_missing:
            # Named by its address, the package comes without a Java, which not every platform has.
            found = _micromamba("search", "--json", f"opensearch={OPENSEARCH}")
            packages = json.loads(found)["result"]["pkgs"]
            if not packages:
                pytest.skip(f"conda-forge has no OpenSearch {OPENSEARCH}.")
            _micromamba("create", "--yes", "--prefix", target, packages[0]["url"])
    return next(target.glob("**/modules/transport-netty4")).parents[1]


def oidc_provider():
    """In an environment of its own, because it needs an older Authlib than the console does."""
    pins = Path(__file__).with_name("provider-requirements.txt")
    edition = zlib.crc32(pins.read_bytes() + sys.executable.encode())
    with _once(f"provider-{edition}") as (venv, is_missing):
        if is_missing:
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
            pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
            subprocess.run([*pip, "install", "--quiet", "--no-compile", "-r", pins], check=True)
    return venv / "bin/oidc-provider-mock"


def from_this_system(package, path):
    """A program of the system's own release, installed or unpacked."""

    def find(root):
        return programs.program_in(root, root / path) if (root / path).exists() else None

    try:
        return programs.obtain(package, find)
    except Refusal as refusal:
        pytest.skip(str(refusal))


@contextmanager
def _once(name):
    """Yields a folder of the cache, and whether it has yet to be filled. Other processes wait."""
    CACHE.mkdir(parents=True, exist_ok=True)
    target, mark = CACHE / name, CACHE / f"{name}.whole"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not mark.exists():
            shutil.rmtree(target, ignore_errors=True)
        yield target, not mark.exists()
        mark.touch()


def _micromamba(*arguments):
    command = ["micromamba", *arguments, "--override-channels", "--channel", "conda-forge"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        pytest.skip(f"OpenSearch could not be downloaded. {result.stderr[-300:]}")
    return result.stdout


def _from_debian(release, package, executables):
    with _once(f"{release}-{package}") as (root, is_missing):
        if is_missing:
            _download(release, package, root)
            _repair_links(root)
            for pattern in executables:
                _wrap(root, next(root.glob(pattern)))
    return root


def _download(release, package, root):
    """From the mirror that this system uses."""
    keyring = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
    if not (shutil.which("apt-get") and keyring.exists()):
        pytest.skip(f"{package} comes from Debian, and this system is not Debian.")
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirrors = subprocess.check_output(listing, text=True).split()
    mirror = next(each for each in mirrors if "security" not in each)
    with tempfile.TemporaryDirectory() as folder:
        source = f"deb [signed-by={keyring}] {mirror} {release} main\n"
        Path(folder, "sources.list").write_text(source)
        Path(folder, "status").touch()  # As if nothing were installed, not even the C library.
        options = {
            "Dir::Etc::SourceList": f"{folder}/sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::status": f"{folder}/status",
        }
        try:
            programs.unpack(package, root, *(f"-o{k}={v}" for k, v in options.items()))
        except Refusal as refusal:
            reason = str(refusal).splitlines()[-1]
            pytest.skip(f"{package} could not be downloaded from Debian {release}. {reason}")


def _repair_links(root):
    """Java finds its settings through links to /etc, which must lead to the unpacked files."""
    for link in root.glob("usr/lib/jvm/**/*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(root / target.relative_to("/"))


def _wrap(root, program):
    (loader,) = root.glob("usr/lib/*-linux-gnu/ld-linux*")
    program.rename(f"{program}.real")
    program.write_text(
        WRAPPER.format(loader=shlex.quote(str(loader)), libraries=shlex.quote(str(loader.parent)))
    )
    program.chmod(0o755)

"""Finds the PostgreSQL and Redis programs, or unpacks the distribution's packages privately."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from console.kit.refusal import Refusal
from console.site.stack.home import is_root

POSTGRES_FOLDERS = [
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
]
OLDEST_POSTGRES = 14
INSTALL_COMMANDS = {
    "brew": "brew install postgresql@17 redis",
    "dnf": "sudo dnf install postgresql-server valkey",
    "pacman": "sudo pacman -S postgresql valkey",
    "apk": "sudo apk add postgresql valkey",
    "zypper": "sudo zypper install postgresql-server valkey",
}

Choice = Callable[[list[int]], int]


@dataclass(frozen=True)
class Program:
    path: Path
    env: dict[str, str] = field(default_factory=dict)

    def beside(self, name: str) -> "Program":
        return Program(self.path.with_name(name), self.env)


def postgres(major: int | None) -> Program:
    """Finds the server of that major version or, for a new cluster, the newest."""
    package = f"postgresql-{major}" if major else "postgresql"
    return obtain(package, partial(_find_server, major))


def postgres_client(name: str, server: int, choose: Choice = min) -> Program:
    """Finds a client program of the server's major version or a later one, and chooses among them.

    A host that only talks to a database has no server to look beside.
    """
    return obtain(f"postgresql-client-{server}", partial(_find_client, name, server, choose))


def _find_server(major: int | None, root: Path) -> Program | None:
    versions = _versions("postgres", root)
    return versions.get(major or max([OLDEST_POSTGRES, *versions]))


def _find_client(name: str, server: int, choose: Choice, root: Path) -> Program | None:
    versions = _versions(name, root)
    new_enough = [major for major in versions if major >= server]
    return versions[choose(new_enough)] if new_enough else None


def _versions(name: str, root: Path) -> dict[int, Program]:
    paths = [path for each in POSTGRES_FOLDERS for path in root.glob(f"{each}/{name}")]
    # The other programs lie beside the real file, and not always beside a link to it.
    linked = [path.resolve() for path in _on_path(root, name)]
    # Debian's links lead to a wrapper, which chooses a version by itself.
    paths += [path for path in linked if path.name == name]
    programs = [program_in(root, path) for path in paths]
    return {_major(program): program for program in programs}


def redis() -> Program:
    def find(root: Path) -> Program | None:
        paths = [*_on_path(root, "redis-server"), *_on_path(root, "valkey-server")]
        return program_in(root, paths[0]) if paths else None

    return obtain("redis-server", find)


def obtain(package: str, find: Callable[[Path], Program | None]) -> Program:
    """Looks in the system, then in the packages that were unpacked, and then unpacks this one."""
    # As root, PostgreSQL runs under another account, which must be able to read its programs.
    cache = Path("/var/cache") if is_root() else Path.home() / ".cache"
    unpacked = cache / "loadsplitter" / "programs"
    for root in (Path("/"), *sorted(unpacked.glob("[!.]*"))):
        if program := find(root):
            return program
    if shutil.which("apt-get") and shutil.which("dpkg-deb"):
        unpack(package, unpacked / package)
        if program := find(unpacked / package):
            return program
    command = next((text for tool, text in INSTALL_COMMANDS.items() if shutil.which(tool)), None)
    raise Refusal(
        f"{package} is not installed. "
        + (f"Install it with: {command}" if command else "Install it, and put it on the PATH.")
    )


def _on_path(root: Path, name: str) -> Iterator[Path]:
    if found := shutil.which(name, path=None if root == Path("/") else root / "usr/bin"):
        yield Path(found)


def program_in(root: Path, path: Path) -> Program:
    if root == Path("/"):
        return Program(path)
    libraries = [*root.glob("usr/lib/*-linux-*"), *root.glob("lib/*-linux-*")]
    return Program(path, {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))})


def _major(program: Program) -> int:
    result = subprocess.run([program.path, "-V"], env=program.env, capture_output=True, text=True)
    match = re.search(r"\d+", result.stdout)
    return int(match[0]) if match else 0


def unpack(package: str, target: Path, *apt_options: str) -> None:
    """Downloads a package and what it needs, and unpacks them into the target.

    With state folders of its own apt needs no root, and no package script ever runs.
    """
    print(f"Downloading {package} into {target}", file=sys.stderr)
    for folder in (target.parent.parent, target.parent):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as name:
        work = Path(name)
        for part in ("lists/partial", "archives/partial", "root"):
            (work / part).mkdir(parents=True)
        # The system's own update hooks would touch files outside this folder.
        (work / "apt.conf").write_text(
            f'Dir::State::Lists "{work}/lists"; Dir::Cache "{work}"; Debug::NoLocking "true";\n'
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        )
        apt = ["apt-get", "-qq", "-c", str(work / "apt.conf"), *apt_options]
        _require([*apt, "update"], package)
        _require([*apt, "install", "--download-only", "--no-install-recommends", package], package)
        for archive in work.glob("archives/*.deb"):
            _require(["dpkg-deb", "-x", str(archive), str(work / "root")], package)
        if not target.exists():
            (work / "root").rename(target)


def _require(command: list[str], package: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True, umask=0o022)
    if result.returncode:
        raise Refusal(
            f"{package} could not be downloaded. Install it with: sudo apt-get install {package}\n"
            + result.stderr.strip()
        )

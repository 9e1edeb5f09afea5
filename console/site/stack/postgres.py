"""The embedded PostgreSQL: a real cluster that listens on a private unix socket only."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from console.kit.refusal import Refusal
from console.site.stack import programs
from console.site.stack.home import SYSTEM_HOME, Home, is_root
from console.site.stack.services import Service

NAME = "loadsplitter"
SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "max_connections": "200",
    "shared_buffers": "256MB",
    "work_mem": "32MB",
    "max_wal_size": "4GB",
    "random_page_cost": "1.1",
    "jit": "off",
    "timezone": "UTC",
}


def url(home: Home, database: str = NAME, user: str = NAME) -> str:
    return f"postgresql://{user}@/{database}?host={home.sockets}/pg&port=5432"


def service(home: Home) -> Service:
    data = home.path / "postgres"
    if data.is_symlink() and not data.exists():
        raise Refusal(f"The database's folder {data.readlink()} is missing. Put it back.")
    version = _version(data)
    try:
        server = programs.postgres(version)
    except Refusal as refusal:
        if version is None:
            raise
        raise Refusal(
            f"The data in {data} was written by PostgreSQL {version}, and only that version can "
            "open it. It has not been touched. Install that version and start again. To move to a "
            "newer one, then run `backup`, and `restore` into a new LOADSPLITTER_HOME.\n"
            f"{refusal}"
        ) from refusal
    account = _account(data)
    if account:
        home.path.chmod(home.path.stat().st_mode | 0o011)
    if version is None:
        _create_cluster(data, server, account)
    sockets = home.sockets / "pg"
    _make_private(sockets, account)
    settings = {**SETTINGS, "unix_socket_directories": str(sockets)}
    options = [f"--{name}={value}" for name, value in settings.items()]
    return Service(
        "postgres",
        [str(server.path), "-D", str(data.resolve()), *options],
        lambda: _answers(home),
        env=server.env,
        options={"cwd": "/", **account},
        stop_signal=signal.SIGINT,
    )


def create_database(home: Home, name: str = NAME, owner: str = NAME) -> None:
    with psycopg.connect(url(home, "postgres"), autocommit=True) as connection:
        database, role = sql.Identifier(name), sql.Identifier(owner)
        if not connection.execute("SELECT FROM pg_roles WHERE rolname = %s", [owner]).rowcount:
            connection.execute(sql.SQL("CREATE ROLE {} LOGIN").format(role))
        if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
            connection.execute(sql.SQL("CREATE DATABASE {} OWNER {}").format(database, role))
        connection.execute(sql.SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(database))


def _version(data: Path) -> int | None:
    try:
        return int((data / "PG_VERSION").read_text()) if data.exists() else None
    except (OSError, ValueError) as error:
        raise Refusal(f"{data} is not a database that this account can open: {error}") from error


def _account(data: Path) -> dict[str, Any]:
    """Gives Popen's arguments for the unprivileged account that PostgreSQL needs when
    we are root.
    """
    if not is_root():
        return {}
    if data.exists():
        user, group = data.stat().st_uid, data.stat().st_gid
    else:
        accounts = {entry.pw_name: entry for entry in pwd.getpwall()}
        entry = accounts.get("postgres") or accounts["nobody"]
        user, group = entry.pw_uid, entry.pw_gid
    return {"user": user, "group": group, "extra_groups": []}


def _create_cluster(data: Path, server: programs.Program, account: dict[str, Any]) -> None:
    reachable = not account or not subprocess.call(["test", "-x", data.parent], **account)
    if reachable:
        # Renamed when whole, so that an interrupted first start leaves no half cluster.
        draft = data.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
    else:
        # Opening up the home's parent folders instead would expose whatever else they hold.
        SYSTEM_HOME.mkdir(exist_ok=True)
        SYSTEM_HOME.chmod(0o711)
        draft = Path(tempfile.mkdtemp(prefix="postgres-", dir=SYSTEM_HOME))
        print(f"PostgreSQL's account cannot enter {data.parent}.", file=sys.stderr)
        print(f"The database is kept in {draft}, and linked from there.", file=sys.stderr)
    _make_private(draft, account)
    locale = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
    options = ["--auth=trust", "--encoding=UTF8", f"--locale={locale}", f"--username={NAME}"]
    result = subprocess.run(
        [server.beside("initdb").path, *options, draft],
        env=server.env,
        cwd="/",
        capture_output=True,
        text=True,
        **account,
    )
    if result.returncode:
        raise Refusal(f"The database could not be created.\n{result.stderr.strip()}")
    if reachable:
        draft.rename(data)
    else:
        data.symlink_to(draft)


def _make_private(folder: Path, account: dict[str, Any]) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    if account:
        os.chown(folder, account["user"], account["group"])


def _answers(home: Home) -> bool:
    try:
        psycopg.connect(url(home, "postgres")).close()
    except psycopg.OperationalError:
        return False
    return True

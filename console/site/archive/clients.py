"""Calls PostgreSQL's own client programs on the console's database."""

import os
import subprocess

from django.db import connection
from psycopg.conninfo import make_conninfo

from console.kit.refusal import Refusal
from console.site.stack import programs

Process = subprocess.Popen[bytes]


def start(name: str, *arguments: str) -> Process:
    connection.ensure_connection()
    server = connection.pg_version // 10_000  # type: ignore[attr-defined]
    # A backup opens only with a pg_restore at least as new as the pg_dump that wrote it.
    choose = max if name == "pg_restore" else min
    program = programs.postgres_client(name, server, choose)
    password = connection.settings_dict["PASSWORD"]
    env = {**os.environ, **program.env, **({"PGPASSWORD": password} if password else {})}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [program.path, *arguments], env=env, stdin=pipe, stdout=pipe, stderr=pipe
    )


def finish(process: Process) -> str:
    """Waits for a program, and returns what it printed."""
    output, errors = process.communicate()
    if process.returncode:
        raise Refusal(f"Nothing was changed. {errors.decode(errors='replace').strip()[-1000:]}")
    return output.decode(errors="replace")


def database_option() -> str:
    """Names the database without the password, which anyone could read in the list of processes."""
    parameters = {
        name: str(value)
        for name, value in connection.get_connection_params().items()
        if isinstance(value, str | int) and name != "password"
    }
    return f"--dbname={make_conninfo(**parameters)}"

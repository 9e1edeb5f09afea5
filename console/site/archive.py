"""Backs up and restores the console's whole database, with PostgreSQL's own programs."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from django.apps import apps
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection
from psycopg.conninfo import make_conninfo

from console.kit.refusal import Refusal
from console.site.stack import programs
from splitter.engine.models import Chain, Configuration, Job, Run
from splitter.engine.runs import halting

# What an installation holds before anyone has used it.
UNUSED = {"engine.Server", "engine.Turn", "kit.Channel", "kit.Notification", "kit.Delivery"}
FRAMEWORK = {"admin", "auditlog", "auth", "axes", "contenttypes", "sessions"}

# The restore is one transaction, so workers never see a run that is not yet held back.
BEFORE = b"""
BEGIN;
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = current_user AND pid <> pg_backend_pid();
SELECT format('LOCK %s', string_agg(format('public.%I', tablename), ', '))
FROM pg_tables WHERE schemaname = 'public' \\gexec
CREATE TEMPORARY TABLE running AS SELECT name, instance FROM engine_server;
SET client_min_messages = error;
DROP SCHEMA public CASCADE;
CREATE SCHEMA public;
"""
HOLD_BACK = """
UPDATE engine_run SET state = 'pausing'
WHERE state IN ('planning', 'queued', 'running') AND error = '';
UPDATE engine_chainrun SET state = 'held' WHERE state = 'running' AND NOT cancelling;
"""
AFTER = f"""
SET search_path = public;
{HOLD_BACK}
UPDATE engine_server SET stopped = true;
UPDATE engine_server SET instance = running.instance FROM running
WHERE running.name = engine_server.name;
UPDATE engine_job SET next_at = NULL;
UPDATE engine_chain SET next_at = NULL;
COMMIT;
ANALYZE;
""".encode()


def backup(file: Path) -> None:
    """Writes a backup. The file appears only when it is whole, and only its owner can read it."""
    if file.is_dir():
        raise Refusal(f"{file} is a folder. Name a file.")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".backup-") as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            _require(
                _call("pg_dump", "--format=custom", f"--file={draft}", f"--dbname={_database()}")
            )
            draft.replace(file)
    except OSError as error:
        raise Refusal(f"{file} cannot be written: {error.strerror}.") from error


def holds_data() -> bool:
    shipped = Configuration.objects.filter(name=Configuration.SHIPPED)
    return User.objects.count() > 1 or any(
        model._default_manager.exclude(pk__in=shipped if model is Configuration else []).exists()
        for model in apps.get_models()
        if model._meta.app_label not in FRAMEWORK and model._meta.label not in UNUSED
    )


def restore(file: Path, overwrite: bool) -> None:
    """Restores a backup, whole or not at all.

    Runs that were active come back paused, and chains held.
    """
    if " TABLE public engine_run " not in _require(_call("pg_restore", "--list", "--", str(file))):
        raise Refusal(f"{file} is not a backup of Loadsplitter.")
    call_command("migrate", verbosity=0, skip_checks=False)
    if not overwrite and holds_data():
        raise Refusal(
            "This installation holds data, which a restore would replace. Back it up if you need "
            "it, then add --overwrite."
        )
    _replace_database(file)
    ContentType.objects.clear_cache()
    call_command("migrate", verbosity=0)
    # The times between the backup and now are not made up: they may have run already.
    for routine in [*Job.objects.exclude(schedule=""), *Chain.objects.exclude(schedule="")]:
        routine.save(update_fields=["next_at"])
    for pk in Run.objects.halting().values_list("pk", flat=True):
        with suppress(Exception):  # The servers keep trying, and the run says what is in the way.
            halting.halt(pk)


def _replace_database(file: Path) -> None:
    options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", f"--output={os.devnull}"]
    loader = _call("psql", *options, f"--dbname={_database()}")
    reader = _call("pg_restore", "--no-owner", "--no-privileges", "--file=-", "--", str(file))
    connection.close()  # The restore ends every other connection.
    assert loader.stdin and reader.stdout
    try:
        loader.stdin.write(BEFORE)
        shutil.copyfileobj(reader.stdout, loader.stdin)
        _require(reader)  # A file that ends early never gets as far as the commit.
        loader.stdin.write(AFTER)
    except BrokenPipeError:
        reader.kill()
    except BaseException:
        loader.kill()
        raise
    _require(loader)


def _database() -> str:
    """Gives the connection string without the password, which anyone could read in the list of
    processes.
    """
    parameters = connection.get_connection_params()
    return make_conninfo(
        **{
            name: str(value)
            for name, value in parameters.items()
            if isinstance(value, str | int) and name != "password"
        }
    )


def _call(name: str, *arguments: str) -> subprocess.Popen[bytes]:
    connection.ensure_connection()
    program = programs.postgres_client(name, connection.pg_version // 10_000)  # type: ignore[attr-defined]
    password = connection.settings_dict["PASSWORD"]
    env = {**os.environ, **program.env, **({"PGPASSWORD": password} if password else {})}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [program.path, *arguments], env=env, stdin=pipe, stdout=pipe, stderr=pipe
    )


def _require(process: subprocess.Popen[bytes]) -> str:
    output, errors = process.communicate()
    if process.returncode:
        raise Refusal(f"Nothing was changed. {errors.decode(errors='replace').strip()[-1000:]}")
    return output.decode(errors="replace")

"""Replaces the console's own tables with those of a backup."""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from django.apps import apps
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection
from psycopg.sql import SQL, Literal

from console.kit import sql
from console.kit.refusal import Refusal
from console.site.archive import clients, contents, ours, script
from splitter.engine.models import Chain, Configuration, Job, Run
from splitter.engine.runs import halting
from splitter.engine.worker.migration_check import known_migrations

# What an installation holds before anyone has used it.
UNUSED = {
    *("engine.Server", "engine.Turn", "sla.Interval", "statement.Contact"),
    *("kit.Channel", "kit.Destination", "kit.Notification", "kit.Delivery"),
}
FRAMEWORK = {"admin", "auditlog", "auth", "axes", "contenttypes", "sessions"}

OUR_SCHEMA = """
    SELECT nspname FROM pg_namespace
    WHERE oid = (SELECT relnamespace FROM pg_class WHERE oid = 'django_migrations'::regclass)
"""
# The restore is one transaction, so workers never see a run that is not yet held back. Nothing is
# dropped with CASCADE: someone's view or foreign key on our tables stops it, and is named.
BEFORE = """
BEGIN;
SET client_min_messages = error;
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()
  AND (application_name LIKE 'loadsplitter%'
       OR application_name = current_setting('application_name'));
CREATE TEMPORARY TABLE ours AS {ours};
SELECT 'LOCK ' || string_agg(identity, ', ') FROM ours WHERE kind = 'TABLE' \\gexec
CREATE TEMPORARY TABLE running AS SELECT name, instance FROM engine_server;
CREATE TEMPORARY TABLE granted AS
SELECT identity, privilege_type || part AS privilege, grantee, is_grantable
FROM ours JOIN pg_class USING (oid),
     LATERAL (SELECT '' AS part, relacl AS acl UNION ALL
              SELECT format(' (%I)', attname), attacl FROM pg_attribute
              WHERE attrelid = ours.oid AND NOT attisdropped) AS parts,
     aclexplode(acl)
WHERE kind <> 'ROUTINE' AND grantee <> relowner;
SELECT format('DROP %s IF EXISTS %s', kind, string_agg(identity, ', ')) FROM ours GROUP BY kind
ORDER BY array_position(ARRAY['MATERIALIZED VIEW', 'VIEW', 'TABLE', 'SEQUENCE'], kind) \\gexec
"""
HOLD_BACK = """
UPDATE engine_run SET state = 'pausing'
WHERE state IN ('planning', 'queued', 'running') AND error = '';
UPDATE engine_chainrun SET state = 'held' WHERE state = 'running' AND NOT cancelling;
"""
REFUSE_NEWER = """
RESET search_path;
DO $$ DECLARE unknown text := (
    SELECT min(app || '.' || name) FROM django_migrations
    WHERE app = ANY({apps}) AND app || '.' || name <> ALL({migrations}));
BEGIN
    IF unknown IS NOT NULL THEN
        RAISE 'The backup is from a later version, with the migration %. Upgrade first.', unknown;
    END IF;
END $$;
"""
# Default privileges may have granted, on the new tables, what had been revoked on the old ones.
AFTER = f"""
SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', identity,
                       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
FROM ours, pg_class, aclexplode(relacl)
WHERE pg_class.oid = CASE WHEN kind <> 'ROUTINE' THEN to_regclass(identity) END
  AND grantee <> relowner \\gexec
SELECT format('GRANT %s ON %s TO %s %s', privilege, identity,
              CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
              CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
FROM granted WHERE to_regclass(identity) IS NOT NULL \\gexec
{HOLD_BACK}
UPDATE engine_server SET stopped = true;
UPDATE engine_server SET instance = running.instance FROM running
WHERE running.name = engine_server.name;
UPDATE engine_job SET next_at = NULL;
UPDATE engine_chain SET next_at = NULL;
COMMIT;
ANALYZE;
SELECT coalesce(json_agg(statement), '[]') AS left_out FROM pg_temp.left_out \\gset
\\echo :left_out
""".encode()


def holds_data() -> bool:
    shipped = Configuration.objects.filter(name=Configuration.SHIPPED)
    return User.objects.count() > 1 or any(
        model._default_manager.exclude(pk__in=shipped if model is Configuration else []).exists()
        for model in apps.get_models()
        if model._meta.app_label not in FRAMEWORK and model._meta.label not in UNUSED
    )


def restore(file: Path, overwrite: bool) -> list[str]:
    """Restores a backup, whole or not at all.

    Runs that were active come back paused, and chains held. Returns the statements of the indexes
    and triggers that are left out, because they need something that this server lacks.
    """
    wanted = contents.read(file)
    call_command("migrate", verbosity=0, skip_checks=False)
    if not overwrite and holds_data():
        raise Refusal(
            "This installation holds data, which a restore would replace. Back it up if you need "
            "it, then add --overwrite."
        )
    left_out = _replace_tables(file, wanted)
    ContentType.objects.clear_cache()
    call_command("migrate", verbosity=0)
    # The times between the backup and now are not made up: they may have run already.
    for routine in [*Job.objects.exclude(schedule=""), *Chain.objects.exclude(schedule="")]:
        routine.save(update_fields=["next_at"])
    for pk in Run.objects.halting().values_list("pk", flat=True):
        with suppress(Exception):  # The servers keep trying, and the run says what is in the way.
            halting.halt(pk)
    return left_out


def _check_of_migrations() -> bytes:
    known = known_migrations()
    names = {
        "apps": Literal(sorted({app for app, _ in known})),
        "migrations": Literal([f"{app}.{name}" for app, name in known]),
    }
    return SQL(REFUSE_NEWER).format(**names).as_bytes()


def _replace_tables(file: Path, wanted: contents.Contents) -> list[str]:
    ((schema,),) = sql.fetch(OUR_SCHEMA)
    with tempfile.NamedTemporaryFile("w") as listing:
        listing.writelines(f"{id};\n" for id in wanted.ids)
        listing.flush()
        options = ["--no-owner", "--no-privileges", "--no-tablespaces", "--file=-"]
        reader = clients.start("pg_restore", *options, "-L", listing.name, "--", str(file))
        options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", f"--output={os.devnull}"]
        loader = clients.start("psql", *options, clients.database_option())
        connection.close()  # The restore ends our other connections.
        assert loader.stdin and reader.stdout
        try:
            loader.stdin.write(BEFORE.format(ours=ours.query()).encode())
            loader.stdin.writelines(script.fitted(reader.stdout, wanted.schemas, schema))
            clients.finish(reader)  # A file that ends early never gets as far as the commit.
            loader.stdin.write(_check_of_migrations() + AFTER)
        except BrokenPipeError:
            reader.kill()
        except BaseException:
            loader.kill()
            raise
    return list(json.loads(clients.finish(loader)))

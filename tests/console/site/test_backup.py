import pytest
from django.core.management import CommandError, call_command

from console.kit import sql
from console.kit.config import config_file
from console.site.archive import clients, ours
from splitter.engine.models import Job, Run, Server
from splitter.engine.runs.summary import find_run
from splitter.imports import kind_registry
from splitter.records.models import Record
from tests.splitter.assignment.support import rule, set_up, start
from tests.support.cluster import eventually, wait_for
from tests.support.work import add_items, add_one, assert_invariants, command, exported, values

WITH_RUN = {"failures", "assignment-changes"}


def everything(run):
    exports = {
        name: exported(name, run if name in WITH_RUN else None) for name in kind_registry.registry
    }
    return exports, config_file.dump()


def test_a_restore_brings_back_every_export_and_pauses_what_was_active(cluster, tmp_path):
    worker = cluster.start(a=1)
    set_up("id,n\n1,1.50\n=2,01730", rule("R", "ana"))
    Job.objects.create(name="J", component="add_one", schedule="0 0 1 1 *")
    assigned = wait_for(start())
    add_items(1000)
    active = add_one(sleep=0.2)
    eventually(lambda: find_run(active.pk).done)
    before = everything(assigned)
    command("backup", file := tmp_path / "a backup")
    assert file.stat().st_mode & 0o077 == 0
    wait_for(active)
    Record.objects.all().delete()

    with pytest.raises(CommandError, match="--overwrite"):
        command("restore", file)
    assert command("restore", file, "--overwrite") == {"paused": [active.pk], "held": []}
    assert everything(assigned) == before and Job.objects.get().next_at
    run = wait_for(active)
    assert (run.state, run.done) == ("paused", values()[1]) and run.done < 1000
    assert (command("runs", "resume", run.pk)["state"], values()) == ("succeeded", {1: 1000})
    assert worker.process.poll() is None and Server.objects.accepting().count() == 1
    assert_invariants()


def test_a_damaged_backup_changes_nothing_and_an_unused_installation_needs_no_flag(
    transactional_db, tmp_path
):
    add_items(50_000)
    command("backup", whole := tmp_path / "whole")
    (cut := tmp_path / "cut").write_bytes(whole.read_bytes()[:-5000])
    run = add_one()
    for file in (cut, __file__):
        with pytest.raises(CommandError, match="Nothing was changed"):
            command("restore", file, "--overwrite")
    assert (Run.objects.get(), values()) == (run, {0: 50_000})
    call_command("flush", interactive=False)
    command("restore", whole)
    assert values() == {0: 50_000}


THEIRS = """
    CREATE EXTENSION pg_stat_statements; CREATE ROLE reader;
    CREATE SCHEMA theirs; CREATE TABLE theirs.history_of_sales AS SELECT 1 AS n;
    CREATE TABLE notes (id serial PRIMARY KEY, text text); INSERT INTO notes (text) VALUES ('old');
    CREATE TABLE history_order_notes (id serial); CREATE TABLE auth_notes ();
    CREATE FUNCTION twice(int) RETURNS int RETURN $1 * 2;
    GRANT SELECT ON engine_run TO reader; GRANT SELECT (name) ON engine_job TO reader;
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader
"""
MAY_READ = """
    SELECT has_table_privilege('reader', 'engine_run', 'SELECT'),
           has_column_privilege('reader', 'engine_job', 'name', 'SELECT'),
           has_table_privilege('reader', 'django_session', 'SELECT')
"""
CLEAN_UP = """
    DROP VIEW IF EXISTS report; DROP OWNED BY reader; DROP ROLE reader; DROP FUNCTION twice;
    DROP EXTENSION pg_stat_statements; DROP SCHEMA theirs CASCADE;
    DROP TABLE notes, history_order_notes, auth_notes
"""
STRUCTURE = """
    SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION ALL SELECT conname FROM pg_constraint WHERE connamespace = 'public'::regnamespace
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION ALL SELECT concat_ws(' ', table_name, column_name, is_nullable, is_identity)
              FROM information_schema.columns WHERE table_schema = 'public'
    ORDER BY 1
"""


def test_all_that_the_migrations_make_counts_as_ours(db):
    cube = {"name": "Plan", "characteristics": ["year"], "key_figures": [{"name": "amount"}]}
    config_file.apply({"characteristics": [{"name": "year"}], "cubes": [cube]})
    missed = sql.fetch(
        f"""SELECT relname FROM pg_class
            WHERE relnamespace = 'public'::regnamespace AND relkind <> 'i'
              AND oid NOT IN (SELECT oid FROM ({ours.query()}) AS ours)
            UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
              AND oid NOT IN (SELECT oid FROM ({ours.query()}) AS ours)
            UNION ALL SELECT typname FROM pg_type
            WHERE typnamespace = 'public'::regnamespace AND typtype IN ('d', 'e')"""
    )
    assert missed == []


def test_a_backup_opens_on_a_server_without_the_users_additions(transactional_db, tmp_path):
    sql.execute(
        """CREATE SCHEMA audit; CREATE EXTENSION pg_trgm SCHEMA audit;
           CREATE FUNCTION audit.log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
           CREATE TRIGGER audited AFTER UPDATE ON auth_user EXECUTE FUNCTION audit.log();
           CREATE INDEX similar_name ON auth_user USING gin (username audit.gin_trgm_ops)"""
    )
    try:
        command("backup", backup := tmp_path / "backup")
    finally:
        sql.execute("DROP SCHEMA audit CASCADE")
    index, trigger = command("restore", backup, "--overwrite")["left_out"]
    assert "INDEX similar_name" in index and "TRIGGER audited" in trigger


def test_a_backup_from_a_later_version_is_refused(transactional_db, tmp_path):
    sql.execute("INSERT INTO django_migrations VALUES (DEFAULT, 'engine', '0099_later', now())")
    try:
        command("backup", backup := tmp_path / "backup")
    finally:
        sql.execute("DELETE FROM django_migrations WHERE name = '0099_later'")
    add_items(3)
    with pytest.raises(CommandError, match=r"later version.*engine.0099_later"):
        command("restore", backup, "--overwrite")
    assert values() == {0: 3}


def test_what_is_not_ours_is_neither_backed_up_nor_replaced(transactional_db, tmp_path):
    sql.execute(THEIRS)
    try:
        add_items(3)
        structure = sql.fetch(STRUCTURE)
        command("backup", backup := tmp_path / "backup")
        listing = clients.finish(clients.start("pg_restore", "--list", str(backup)))
        assert not [name for name in ("notes", "theirs", "pg_stat") if name in listing]
        # Release 0.1.0 dumped the whole database.
        whole = tmp_path / "whole"
        clients.finish(clients.start("pg_dump", "-Fc", f"-f{whole}", clients.database_option()))

        sql.execute("UPDATE notes SET text = 'new'; UPDATE theirs.history_of_sales SET n = 2")
        for file in (backup, whole):
            sql.execute("DELETE FROM counting_item")
            command("restore", file, "--overwrite")
            assert values() == {0: 3} and sql.fetch(STRUCTURE) == structure
            assert sql.fetch("SELECT text, n FROM notes, theirs.history_of_sales") == [("new", 2)]
            assert sql.fetch(MAY_READ) == [(True, True, False)]

        sql.execute("CREATE VIEW report AS SELECT id FROM engine_run")
        with pytest.raises(CommandError, match=r"(?s)Nothing was changed.*view report depends"):
            command("restore", backup, "--overwrite")
    finally:
        sql.execute(CLEAN_UP)

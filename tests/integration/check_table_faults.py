"""Real workers that die or freeze in a table job and in its undo, on one source and on two."""

from contextlib import ExitStack, contextmanager

import psutil
import pytest
from django.db import transaction

from splitter.engine.models import Attempt, Server, Task
from splitter.engine.runs import control
from splitter.engine.start import undo_run
from tests.splitter.engine.faults import test_control, test_death, test_freezing, test_outages
from tests.splitter.statement.table.support import (
    EMPTY,
    JOBS,
    add_orders,
    archived,
    contents,
    run_job,
    start,
    together,
)
from tests.support.cluster import eventually, wait_for

# Each is a statement's source, and a trigger that makes it wait at the test's gate.
POINTS = {
    "before the archive commits": (
        "vault",
        "TRIGGER gate AFTER INSERT ON loadsplitter_runs.journal",
    ),
    "between the commits": ("shop", "TRIGGER gate AFTER UPDATE ON loadsplitter_runs.receipt"),
    "while the source commits": (
        "shop",
        "CONSTRAINT TRIGGER gate AFTER UPDATE ON loadsplitter_runs.receipt INITIALLY DEFERRED",
    ),
}
GATE = """
    CREATE FUNCTION loadsplitter_runs.gate() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE {trigger} FOR EACH ROW WHEN (NEW.position > 0) EXECUTE FUNCTION loadsplitter_runs.gate()
"""
AT_THE_GATE = "SELECT application_name FROM pg_stat_activity WHERE wait_event = 'advisory'"
PATIENT = {"lock_timeout": 3600, "statement_timeout": 7200}


def in_this_process(job, **given):
    run = run_job(job, **PATIENT, **given)
    Server.objects.all().delete()
    return run


@contextmanager
def caught(database, trigger, begin):
    """Yields a run whose second chunk waits at the gate, and that chunk's attempt."""
    database.sql(GATE.format(trigger=trigger))
    with database.connect() as gate:
        gate.execute("SELECT pg_advisory_xact_lock(1)")
        run = begin()
        ((name,),) = eventually(lambda: database.sql(AT_THE_GATE))
        yield run, Attempt.objects.get(pk=name.split()[-1])


def prepare(shop, job, undoing):
    """Returns the tables' contents, and a function that starts the run which is to be disturbed."""
    add_orders(shop)
    before = contents(shop)
    first = in_this_process(job, **({} if undoing else {"where": "false"}))
    return before, (lambda: undo_run(first)) if undoing else (lambda: start(job, **PATIENT))


def assert_done_once(shop, vault, job, undoing, before):
    if undoing:
        assert (contents(shop), archived(shop, vault)) == (before, EMPTY)
    elif job == "update":
        assert shop.sql("SELECT DISTINCT version FROM orders") == [(1,)]
    else:
        assert (contents(shop), archived(shop, vault)) == (
            EMPTY,
            EMPTY if job == "delete" else before,
        )


@pytest.mark.parametrize("undoing", [False, True], ids=["archiving", "undoing"])
@pytest.mark.parametrize("fault", ["kill", "kill and cancel", "freeze"])
@pytest.mark.parametrize("point", POINTS)
def test_a_fault_at_each_point_between_two_sources_commits(
    cluster, shop, vault, point, fault, undoing
):
    before, begin = prepare(shop, "archive elsewhere", undoing)
    cluster.start(a=1)
    source, trigger = POINTS[point]
    with caught({"shop": shop, "vault": vault}[source], trigger, begin) as (run, attempt):
        process = psutil.Process(attempt.pid)
        process.suspend() if fault == "freeze" else process.kill()
        if fault == "kill and cancel":
            control.cancel(run.pk)
    run = wait_for(run)
    if fault == "kill and cancel":
        assert (run.state, run.done) == ("cancelled", 10)
        assert together(contents(shop), archived(shop, vault)) == before
        assert len(contents(shop)["orders"]) == (10 if undoing else 20)
    else:
        assert (run.state, run.done) == ("succeeded", 30)
        assert_done_once(shop, vault, "archive elsewhere", undoing, before)


@pytest.mark.parametrize("undoing", [False, True], ids=["doing", "undoing"])
@pytest.mark.parametrize("job", JOBS)
def test_a_kill_between_the_sources_commit_and_ours(cluster, shop, vault, job, undoing):
    before, begin = prepare(shop, job, undoing)
    cluster.start(a=1)
    receipts = "SELECT FROM loadsplitter_runs.receipt WHERE position = 10 AND run = %s"
    with ExitStack() as locks:
        with caught(shop, POINTS["between the commits"][1], begin) as (run, attempt):
            locks.enter_context(transaction.atomic())
            Task.objects.select_for_update(no_key=True).get(pk=attempt.task_id)
        eventually(lambda: shop.sql(receipts, [run.uuid]))
        psutil.Process(attempt.pid).kill()
    run = wait_for(run)
    assert (run.state, run.counters()["restored" if undoing else "rows_affected"]) == (
        "succeeded",
        30,
    )
    assert_done_once(shop, vault, job, undoing, before)


class TestTheEnginesFaults:
    """Its tests count how often each item was changed. Here a trigger logs that."""

    test_killing_a_whole_server = staticmethod(test_death.test_killing_a_whole_server)
    test_a_frozen_server = staticmethod(test_freezing.test_a_server_frozen_inside_a_transaction)
    test_stopping_postgresql = staticmethod(test_outages.test_stopping_postgresql_in_immediate_mode)
    test_pausing = staticmethod(test_control.test_nothing_commits_once_a_run_shows_paused)

    @pytest.fixture(autouse=True, params=["update", "delete", "archive elsewhere"])
    def as_a_table_job(self, request, shop, vault, cluster, monkeypatch):
        job = request.param
        event = "UPDATE" if job == "update" else "DELETE"
        own = {"set": {"value": "value + 1"}} if job == "update" else {"children": []}

        def add_one(engine=None, sleep=0, staging_sleep=0):
            # Before a second run, the rows that have gone come back.
            if shop.sql("SELECT to_regclass('log')") != [(None,)]:
                shop.sql("INSERT INTO item SELECT id FROM log ON CONFLICT DO NOTHING")
            shop.sql(
                f"""CREATE TABLE IF NOT EXISTS log AS SELECT id, 0 AS times FROM item;
                    CREATE OR REPLACE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                        UPDATE log SET times = times + 1 WHERE id IN (SELECT id FROM old_rows);
                        PERFORM pg_sleep({sleep}); RETURN NULL; END $$;
                    CREATE OR REPLACE TRIGGER log AFTER {event} ON item
                    REFERENCING OLD TABLE AS old_rows EXECUTE FUNCTION log()"""
            )
            selecting = "(current_setting('transaction_read_only') = 'on')::int"
            where = f"(SELECT true FROM pg_sleep({staging_sleep} * {selecting}))"
            return start(
                job,
                {"chunk_size": 50, **(engine or {})},
                table="item",
                where=where,
                **own,
                **PATIENT,
            )

        def values():
            return dict(shop.sql("SELECT times, count(*) FROM log GROUP BY 1"))

        def caught_in(moment):
            """No comment marks a table job's change. But unlike the selection, it has written."""
            has_written = "backend_xid IS NOT NULL"
            return shop.caught_asleep(has_written if moment == "working" else f"NOT {has_written}")

        replacements = {
            "add_one": add_one,
            "add_items": shop.add_items,
            "values": values,
            "caught_in": caught_in,
        }
        for module in (test_control, test_death, test_freezing, test_outages):
            for name, replacement in replacements.items():
                monkeypatch.setattr(module, name, replacement)
        yield
        if job == "archive elsewhere":
            copies = vault.sql("SELECT id, count(*) FROM archive.item GROUP BY id ORDER BY id")
            assert copies == shop.sql("SELECT id, times FROM log WHERE times > 0 ORDER BY id")

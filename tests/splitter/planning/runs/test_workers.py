"""With real worker processes."""

from decimal import Decimal

import pytest

from console.kit import sql
from splitter.engine.runs import control
from splitter.planning import storage
from splitter.planning.models import Cube, Lock
from splitter.planning.runs import master_lock
from tests.splitter.planning.support import BY_ACCOUNT, DOUBLE, define, facts, set_up, start, total
from tests.support.cluster import eventually, wait_for
from tests.support.work import SHARED, assert_invariants, command, needs_shared

FORECAST = (4846, Decimal("43896264.75"))


@pytest.fixture
def stall(cluster):
    """Makes each change to a cube hang, with its rows written, until `stall.end()`."""

    class Stall:
        def begin(self):
            sql.execute(
                f"""CREATE OR REPLACE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                        WHILE NOT pg_try_advisory_xact_lock_shared(9) LOOP
                            PERFORM pg_sleep(0.01);
                        END LOOP;
                        RETURN NULL;
                    END $$;
                    CREATE TRIGGER stall AFTER UPDATE ON {storage.table(Cube.objects.get().shape)}
                    EXECUTE FUNCTION stall();
                    SELECT pg_advisory_lock(9)"""
            )

        def end(self):
            sql.execute("SELECT pg_advisory_unlock_all()")

    yield Stall()
    Stall().end()


def stalled():
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE 'WITH%'"
    return sql.fetch(waiting)


def stored():
    table = storage.table(Cube.objects.get().shape)
    return sql.fetch(f"SELECT array_agg(fact ORDER BY fact)::text FROM {table} AS fact")


@needs_shared
def test_the_example_packaged_or_not_and_with_a_worker_killed(cluster, stall):
    command("apply_config", SHARED / "examples/planning.toml")
    file = SHARED / "data/finance-facts.csv"
    assert command("import_data", "plan-facts", file, "--set", "cube=Finance")["created"] == 39409
    doomed = cluster.start(a=2)
    run = command("run_sequence", "Forecast", "--variant", "Optimistic", "--without-packaging")
    assert (run["total"], total("Finance", scenario="3")) == (1, FORECAST)
    unpackaged = stored()

    stall.begin()
    run = start("Forecast", variant="Optimistic")
    eventually(stalled)
    doomed.kill()
    stall.end()
    cluster.start(b=2)
    run = wait_for(run)
    assert (run.state, [step.total for step in run.steps.all()]) == ("succeeded", [8, 8])
    assert run.events.filter(message__contains="rescued").exists()
    assert stored() == unpackaged
    assert_invariants()


def test_open_packages_cannot_commit_once_the_lock_is_deleted(cluster, stall, user_in):
    set_up("a,1,x,1 b,1,x,1")
    define((DOUBLE, BY_ACCOUNT))
    stall.begin()
    cluster.start(a=2)
    run = start()
    eventually(lambda: len(stalled()) == 2)
    master_lock.delete(Lock.objects.get(), user_in("Operator"))
    stall.end()
    assert (wait_for(run).state, facts()) == ("failed", "a,1,x,1.00 b,1,x,1.00")
    control.retry(run.pk)
    assert (wait_for(run).state, facts()) == ("succeeded", "a,1,x,2.00 b,1,x,2.00")
    assert_invariants()

"""Random sequences of table jobs, undos, deaths, restores and failovers, beside an application.

Whenever all runs are at rest, each order is live or archived once, with all its children. At the
end every run is undone, and the tables must be as the application alone would have left them.
`TEST_MODEL_SEEDS=100` tries more sequences.
"""

import os
import random
from collections import Counter
from contextlib import closing, nullcontext, suppress
from unittest.mock import patch

import pytest

from console.kit import sql
from console.kit.refusal import Refusal
from console.site.archive.restoring import HOLD_BACK
from splitter.engine import component
from splitter.engine.chunks import claims
from splitter.engine.models import Run
from splitter.engine.runs import control, halting, rescue
from splitter.engine.start import undo_run
from splitter.sources.receipts import chunk_receipts
from splitter.sources.work import Work
from tests.splitter.statement.table.support import (
    EMPTY,
    JOBS,
    add_orders,
    archived,
    contents,
    start,
    together,
)
from tests.support.snapshot import Snapshot
from tests.support.work import add_server, chunk_by_chunk, configure, go_on

SEEDS = range(int(os.environ.get("TEST_MODEL_SEEDS", 2)))
STEPS, ORDERS = 70, 24
HOLD = """
    CREATE TABLE on_hold (id bigint);
    CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF coalesce(OLD.id, NEW.id) IN (TABLE on_hold) THEN RAISE 'on hold'; END IF;
        RETURN NULL; END $$;
    CREATE TRIGGER hold AFTER INSERT OR DELETE OR UPDATE OF version ON orders
    FOR EACH ROW EXECUTE FUNCTION hold()
"""
WEIGHTS = {
    "work": 14,
    "die": 7,
    "edit": 4,
    "hold": 2,
    "start": 4,
    "undo": 5,
    "pause": 1,
    "resume": 3,
    "cancel": 2,
    "retry": 3,
    "take_over": 1,
    "restore": 1,
    "fail_over": 1,
}


class Death(BaseException):
    pass


class World:
    """The methods that WEIGHTS names are the actions. Any of them may be refused."""

    def __init__(self, shop, vault, seed, job):
        self.shop, self.vault, self.job, self.chance = shop, vault, job, random.Random(seed)
        add_orders(shop, ORDERS)
        # The application's own copy, which no job touches.
        shop.sql("DROP SCHEMA IF EXISTS model CASCADE; CREATE SCHEMA model")
        for table in EMPTY:
            shop.sql(f"CREATE TABLE model.{table} AS TABLE {table}")
        shop.sql(HOLD)
        self.server = add_server("a")
        configure(a=2)

    def a_run(self, *states, **only):
        runs = list(Run.objects.filter(state__in=states, **only).order_by("pk"))
        if not runs:
            raise Refusal("There is none.")
        return self.chance.choice(runs[-2:])

    def work(self):
        chunk_by_chunk(self.server, self.chance.randint(1, 4))

    def die(self):
        """Before either source commits, between the two, or before the console does."""
        if not (attempt := claims.claim(self.server.instance)):
            raise Refusal("There is none.")
        do = Work.do

        def do_and_die(*arguments):
            do(*arguments)
            raise Death

        moment = self.chance.choice(
            [
                patch.object(Work, "do", do_and_die),
                patch.object(chunk_receipts, "_dump", side_effect=Death),
                nullcontext(),
            ]
        )
        if step := attempt.task.step:
            with (
                suppress(Refusal, Death),
                closing(component.context_for(attempt)) as context,
                moment,
            ):
                for chunk in attempt.task.chunks.pending()[:1]:
                    component.of(context.run).process(context, chunk.keys(step.key_type))
        rescue.rescue(attempt)

    def edit(self):
        """The application flips a live order's status, and adds a remark to it."""
        live = self.shop.sql("SELECT id FROM orders ORDER BY id")
        for (order,) in self.chance.sample(live, min(len(live), 2)):
            for schema in ("public", "model"):
                self.shop.sql(
                    f"""UPDATE {schema}.orders SET status = CASE status WHEN 'done' THEN 'open'
                            ELSE 'done' END WHERE id = {order};
                        INSERT INTO {schema}.remark VALUES ({order}, 2, 'edited')"""
                )

    def hold(self):
        held = self.chance.sample(range(1, ORDERS + 1), self.chance.choice([0, 3]))
        self.shop.sql("DELETE FROM on_hold")
        self.shop.sql("INSERT INTO on_hold SELECT unnest(%s::int[])", [held])

    def start(self, **engine):
        engine |= {"chunk_size": self.chance.randint(3, 8), "failure_limit": 2}
        start(self.job, engine)

    def undo(self):
        undo_run(self.a_run("succeeded", "partial", "cancelled", component_name="table"))

    def pause(self):
        control.pause(self.a_run("planning", "queued", "running").pk)

    def resume(self):
        control.resume(self.a_run("paused").pk)

    def cancel(self):
        control.cancel(self.a_run("queued", "running", "paused").pk)

    def retry(self):
        control.retry(self.a_run("partial", "failed").pk)

    def take_over(self):
        self.start(take_over=self.a_run("partial", "cancelled", component_name="table").pk)

    def restore(self):
        """The console returns to a moment at which its runs had their keys."""
        if Run.objects.filter(steps=None, ended_at=None):
            raise Refusal("A run would be lost.")
        saved = Snapshot()
        self.work(), self.work()
        saved.restore()
        sql.execute(HOLD_BACK)
        for run in Run.objects.halting():
            halting.halt(run.pk)

    def fail_over(self):
        """The source loses one chunk of a run that is at work."""
        run = self.a_run("running")
        if Run.objects.filter(ended_at=None).count() > 1 or not run.tasks.exclude(step=None).filter(
            state="queued"
        ):
            raise Refusal("The run might end.")
        with self.shop.commits_lost():
            chunk_by_chunk(self.server, 1)

    def check(self):
        if self.job.startswith("archive") and all(run.is_at_rest for run in Run.objects.all()):
            found = together(contents(self.shop), archived(self.shop, self.vault))
            assert found == contents(self.shop, schema="model")

    def undo_everything(self):
        self.shop.sql("DELETE FROM on_hold")
        for run in Run.objects.filter(ended_at=None):
            control.cancel(run.pk)
        self.check()
        # An earlier run may have changed a row after a later one. It then needs a second turn.
        for run in [*Run.objects.filter(component_name="table")] * (
            3 if self.job == "update" else 1
        ):
            with suppress(Refusal):
                assert go_on(undo_run(run)).state == "succeeded"


@pytest.mark.long
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("seed", SEEDS)
def test_no_sequence_loses_or_doubles_a_row_and_all_is_undone(
    transactional_db, shop, vault, seed, job
):
    world, carried_out = World(shop, vault, f"{job} {seed}", job), Counter()
    for action in ["start", *world.chance.choices([*WEIGHTS], WEIGHTS.values(), k=STEPS)]:
        with suppress(Refusal):
            getattr(world, action)()
            carried_out[action] += 1
            print(
                action, list(Run.objects.values_list("pk", "component_name", "state", "error")[:3])
            )
            world.check()
    world.undo_everything()
    assert (contents(shop), archived(shop, vault)) == (contents(shop, schema="model"), EMPTY)
    assert len(carried_out) >= 6 and shop.sql("TABLE loadsplitter_runs.kept")

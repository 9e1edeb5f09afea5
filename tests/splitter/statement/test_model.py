"""Random sequences of all that operators do, against a source that an application keeps changing.

Nothing is ever confirmed. A trigger on the source logs each change with the run that made it, and
the promise is checked against that log. `TEST_MODEL_SEEDS=500` tries more sequences.
"""

import os
import random
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import product

import pytest

from console.kit import sql
from console.kit.config import config_file
from console.kit.refusal import Refusal
from console.site.archive.restoring import HOLD_BACK
from splitter.engine import component
from splitter.engine.agents import start_what_is_due
from splitter.engine.chunks import claims
from splitter.engine.models import Chain, ChainRun, Job, ProcessRun, Run
from splitter.engine.routines import chains
from splitter.engine.runs import control, halting, rescue
from splitter.engine.start import distribute_data, run_job
from tests.splitter.sources.support import parameters
from tests.support.snapshot import Snapshot
from tests.support.work import add_server, assert_invariants, chunk_by_chunk, configure

SEEDS = range(int(os.environ.get("TEST_MODEL_SEEDS", 5)))
STEPS, ROWS = 120, 36
SOURCE = f"""
    CREATE TABLE item (
        id int PRIMARY KEY, a int DEFAULT 0, b int DEFAULT 0, active bool DEFAULT true,
        broken bool DEFAULT false);
    INSERT INTO item (id, broken) SELECT n, n % 11 = 0 FROM generate_series(1, {ROWS}) AS n;
    CREATE TABLE log (number serial, run uuid, job text, id int, matched bool);
    CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF OLD.broken THEN RAISE 'broken'; END IF;
        INSERT INTO log (run, job, id, matched) VALUES (
            split_part(current_setting('application_name'), ' ', 2)::uuid,
            CASE WHEN NEW.a > OLD.a THEN 'a' ELSE 'b' END, OLD.id, OLD.active);
        RETURN NEW; END $$;
    CREATE TRIGGER log BEFORE UPDATE OF a, b ON item FOR EACH ROW EXECUTE FUNCTION log()
"""
WEIGHTS = {
    "work": 16,
    "die": 2,
    "change_rows": 4,
    "mend_rows": 2,
    "edit": 2,
    "start": 3,
    "start_unsaved": 1,
    "pause": 1,
    "resume": 3,
    "cancel": 1,
    "retry": 4,
    "take_over": 3,
    "start_chain": 3,
    "restart_chain": 5,
    "cancel_chain": 1,
    "backup": 2,
    "restore": 2,
}


def job(component, name, last=ROWS // 2, chunk_size=6):
    where = f"active AND id <= {last}"
    given = parameters(
        select=f"SELECT id FROM item WHERE {where}",
        statement=f"UPDATE item SET {name} = {name} + 1 WHERE id = ANY(:ids)",
    )
    if component == "table":
        given = {"source": "shop", "table": "item", "action": "update", "undo_days": 1}
        given |= {"where": where, "set": {name: f"{name} + 1"}}
    return {
        "name": name,
        "component": component,
        "chunk_size": chunk_size,
        "failure_limit": 2,
        "parameters": given,
    }


class World:
    """The methods that WEIGHTS names are the actions. Any of them may be refused."""

    def __init__(self, shop, seed, component):
        self.shop, self.chance, self.job = shop, random.Random(seed), partial(job, component)
        shop.sql(SOURCE)
        self.server = add_server("a")
        configure(a=2)
        processes = [{"job": "a"}, {"job": "b", self.pick(["always", "on_success"]): ["a"]}]
        chain = {"name": "C", "processes": processes}
        config_file.apply({"jobs": [self.job("a"), self.job("b")], "chains": [chain]})
        self.saved = None
        self.intentions = {}
        """For each run's UUID, the intended run that it is a part of. A restore forgets none."""
        self.ever_inactive = {}
        """For each intended run, in their order, the rows that have not matched at some time."""

    def pick(self, choices):
        if not (choices := list(choices)):
            raise Refusal("There is none.")
        return self.chance.choice(choices)

    def a_run(self, *states):
        return self.pick(Run.objects.filter(state__in=states).order_by("pk"))

    def work(self):
        chunk_by_chunk(self.server, self.chance.randint(1, 5))
        start_what_is_due("a")

    def die(self):
        """Between the source's commit and the console's."""
        attempt = self.pick(filter(None, [claims.claim(self.server.instance)]))
        if step := attempt.task.step:
            with suppress(Refusal), closing(component.context_for(attempt)) as context:
                for chunk in attempt.task.chunks.pending()[:1]:
                    component.of(context.run).process(context, chunk.keys(step.key_type))
        rescue.rescue(attempt)

    def change_rows(self):
        ids = self.chance.sample(range(1, ROWS + 1), 3)
        self.shop.sql("UPDATE item SET active = NOT active WHERE id = ANY(%s)", [ids[:2]])
        self.shop.sql("UPDATE item SET broken = true WHERE id = %s", [ids[2]])

    def mend_rows(self):
        self.shop.sql("UPDATE item SET broken = false")

    def edit(self):
        changed = self.job(
            self.pick("ab"), self.chance.randint(10, ROWS), self.chance.randint(4, 9)
        )
        config_file.apply({"jobs": [changed]})

    def start(self):
        run_job(self.pick(Job.objects.all()))

    def start_unsaved(self):
        distribute_data(self.pick(Job.objects.all()).request)

    def pause(self):
        control.pause(self.a_run("planning", "queued", "running").pk)

    def resume(self):
        control.resume(self.a_run("paused").pk)

    def cancel(self):
        control.cancel(self.a_run("queued", "running", "paused").pk)

    def retry(self):
        control.retry(self.a_run("partial", "failed").pk)

    def take_over(self):
        earlier = self.a_run("partial", "failed", "cancelled")
        corrected = Job.objects.get(name=column_of(earlier)).request
        distribute_data(replace(corrected, take_over=earlier.pk))

    def start_chain(self):
        chains.start(Chain.objects.get())

    def restart_chain(self):
        chains.restart(self.pick(ChainRun.objects.exclude(state="succeeded")).pk)

    def cancel_chain(self):
        chains.cancel(self.pick(ChainRun.objects.filter(ended_at=None)).pk)

    def backup(self):
        self.saved = Snapshot()

    def restore(self):
        self.pick(filter(None, [self.saved])).restore()
        sql.execute(HOLD_BACK)
        for run in Run.objects.halting():
            halting.halt(run.pk)

    def check(self):
        self.note_new_runs()
        inactive = {pk for (pk,) in self.shop.sql("SELECT id FROM item WHERE NOT active")}
        for rows in self.ever_inactive.values():
            rows |= inactive
        order = {intention: place for place, intention in enumerate(self.ever_inactive)}
        changed, last = defaultdict(set), {}
        log = self.shop.sql("SELECT run, job, id, matched FROM log ORDER BY number")
        for uuid, column, row, matched in log:
            intention, subjects = self.intentions[uuid]
            assert matched, f"Row {row} had stopped matching."
            assert row not in changed[intention], f"Row {row} was changed twice by {intention}."
            changed[intention].add(row)
            for subject in subjects:
                assert last.get((subject, column, row), 0) <= order[intention], (
                    f"{intention} repeated row {row} after a later run."
                )
                last[subject, column, row] = order[intention]
        for run in Run.objects.filter(state="succeeded").exclude(steps=None):
            intention, _ = self.intentions[run.uuid]
            selected = set(range(1, int(selection_of(run).split()[-1]) + 1))
            left_out = selected - self.ever_inactive[intention] - changed[intention]
            assert not left_out, f"{run} succeeded without {left_out}."

    def note_new_runs(self):
        for run in Run.objects.exclude(uuid__in=self.intentions).order_by("pk"):
            if process := ProcessRun.objects.filter(run=run).first():
                intention = f"process {process.name} of chain run {process.chain_run_id}"
            elif run.takes_over:
                intention, _ = self.intentions[run.takes_over.uuid]
            else:
                intention = f"run {run.pk}"
            # The job and the exact request, worked out here and not taken from the engine.
            subjects = {f"job {run.job_id}" if run.job_id else "", selection_of(run)} - {""}
            self.intentions[run.uuid] = (intention, subjects)
            self.ever_inactive.setdefault(intention, set())


def column_of(run):
    return (
        next(iter(run.frozen["set"])) if "set" in run.frozen else run.frozen["statement"].split()[3]
    )


def selection_of(run):
    return run.frozen.get("select") or run.frozen["where"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "seed"), [*product(["statement"], SEEDS), *product(["table"], SEEDS[::3])]
)
def test_no_sequence_changes_a_row_twice_or_wrongly_or_leaves_one_out(
    transactional_db, shop, seed, name
):
    world, carried_out = World(shop, seed, name), Counter()
    for action in world.chance.choices([*WEIGHTS], WEIGHTS.values(), k=STEPS):
        with suppress(Refusal):
            getattr(world, action)()
            carried_out[action] += 1
            print(action, list(Run.objects.values_list("pk", "state")[:4]))
        world.check()
    assert_invariants()
    assert len(carried_out) >= 8 and shop.sql("TABLE log")

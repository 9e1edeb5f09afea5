"""Seeded random faults, one after another, during runs of 1M rows at the product's own intervals.

The runs take turns: one on the console's own database, then an SQL job on a source behind
PgBouncer. A fault counts as recovered once no attempt or task is left with what it harmed, and a
further chunk has been committed.
"""

import os
import random
import signal
import time
from collections import defaultdict
from contextlib import suppress

import psutil
from django.db import connection

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.engine.models import Attempt, Server, Task
from splitter.engine.runs import control, wakeups
from splitter.engine.runs.summary import find_run
from tests.benchmarks.measure import report
from tests.integration.pgbouncer import pgbouncer
from tests.splitter.sources import support
from tests.support.cluster import eventually, send
from tests.support.work import add_items, add_one, assert_invariants, configure, values

ROWS = 1_000_000
WEIGHTS = {
    "kill_child": 6,
    "kill_slot": 3,
    "kill_slot_and_child": 3,
    "kill_server": 1,
    "kill_and_restart_server": 3,
    "terminate_server": 2,
    "freeze_server": 1,
    "freeze_child": 1,
    "cut_connection": 5,
    "flush_redis": 4,
    "restart_redis": 3,
    "crash_postgres": 1,
    "pause_and_resume": 5,
    "drain_and_enable": 2,
    "kill_pgbouncer": 3,
    "crash_source": 1,
    "fail_over": 2,
}
ON_A_SOURCE = ("kill_pgbouncer", "crash_source", "fail_over")


class Faults:
    """Each method harms `self.attempt` or its server, and waits for the recovery."""

    def __init__(self, cluster, services, shop, bouncer):
        self.cluster, self.services, self.shop, self.bouncer = cluster, services, shop, bouncer
        self.workers = dict(zip("abc", cluster.start(a=1, b=1, c=1), strict=True))

    def inject(self, name, run, attempt):
        self.run, self.attempt, self.began = run, attempt, time.monotonic()
        self.worker, self.child = self.workers[attempt.server], psutil.Process(attempt.pid)
        getattr(self, name)()
        return self.seconds

    def recover(self, replaced=True, moved=False):
        if replaced:
            self.wait(lambda: not Attempt.objects.filter(pk=self.attempt.pk, ended_at=None))
        if moved:
            here = Task.objects.filter(server=self.attempt.server, state__in=["queued", "running"])
            self.wait(lambda: not here.exists())
        done = eventually(lambda: find_run(self.run.pk)).done
        self.wait(lambda: (now := find_run(self.run.pk)).done > done or now.is_at_rest)
        self.seconds = time.monotonic() - self.began

    def wait(self, condition):
        eventually(condition, 120, every=0.1)

    def restart(self):
        self.workers[self.attempt.server] = self.cluster.start(**{self.attempt.server: 1})

    def kill_child(self):
        send([self.child], signal.SIGKILL)
        self.recover()

    def kill_slot(self):
        send([self.child.parent()], signal.SIGKILL)
        self.recover()

    def kill_slot_and_child(self):
        send([self.child.parent(), self.child], signal.SIGKILL)
        self.recover()

    def kill_server(self):
        self.worker.kill()
        self.recover(moved=True)
        self.restart()

    def kill_and_restart_server(self):
        self.worker.kill()
        self.restart()
        self.recover()

    def terminate_server(self):
        self.worker.process.terminate()
        self.recover(moved=True)
        self.worker.process.wait()
        self.restart()

    def freeze_server(self):
        self.worker.freeze()
        self.recover(moved=True)
        self.worker.thaw()

    def freeze_child(self):
        send([self.child], signal.SIGSTOP)
        self.recover()
        send([self.child], signal.SIGCONT)

    def cut_connection(self):
        cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s"
        sql.execute(cut, [self.attempt.tag])
        self.recover(replaced=False)

    def flush_redis(self):
        eventually(wakeups.is_up)
        wakeups.redis().flushall()
        self.recover(replaced=False)

    def restart_redis(self):
        self.services.stop("redis", signal.SIGKILL)
        self.services.revive()
        self.recover(replaced=False)

    def crash_postgres(self):
        self.services.stop("postgres", signal.SIGQUIT)
        connection.close()
        self.services.revive()
        self.recover(replaced=False)

    def pause_and_resume(self):
        with suppress(Refusal):  # It has just ended.
            control.pause(self.run.pk)
            self.wait(lambda: find_run(self.run.pk).is_at_rest)
            control.resume(self.run.pk)
        self.recover()

    def drain_and_enable(self):
        server = Server.objects.get(name=self.attempt.server)
        control.set_drained(server, True)
        self.recover(moved=True)
        control.set_drained(server, False)

    def kill_pgbouncer(self):
        self.bouncer.services.stop("pgbouncer", signal.SIGKILL)
        self.bouncer.services.revive()
        self.recover(replaced=False)

    def crash_source(self):
        self.shop.services.stop("postgres", signal.SIGQUIT)
        self.shop.services.revive()
        self.recover(replaced=False)

    def fail_over(self):
        """To a standby that lacks the last commits, and is read-only for three seconds."""
        with self.shop.failing_over(read_only_seconds=3):
            self.recover(replaced=False)
            self.began = time.monotonic()
        self.recover(replaced=False)


def fits(fault, run):
    if fault in ON_A_SOURCE and run.component_name != "statement":
        return False
    # A failover cannot be made up for once the run has ended, or if the copy predates the run.
    return fault != "fail_over" or 0 < run.done < ROWS * 0.7


def main(cluster, services, count="200", seed="1"):
    with support.second_cluster() as shop, pgbouncer(shop) as bouncer:
        os.environ["LOADSPLITTER_SOURCE_SHOP"] = bouncer.url
        disturb(Faults(cluster, services, shop, bouncer), count, seed)


def disturb(faults, count, seed):
    chance = random.Random(int(seed))
    plan = chance.choices([*WEIGHTS], WEIGHTS.values(), k=int(count))
    recoveries = defaultdict(list)
    configure(a=1, b=1, c=1)
    add_items(ROWS), faults.shop.add_items(ROWS)
    kinds = [(add_one, values), (support.add_one, faults.shop.values)]
    runs = missed = repeated = 0
    while plan:
        (start, read_values), expected = kinds[runs % 2], runs // 2 + 1
        run, runs = start({"chunk_size": 2000}, sleep=0.4, staging_sleep=0.5), runs + 1
        while not (run := find_run(run.pk)).is_at_rest:
            time.sleep(chance.uniform(0.05, 0.4))
            live = Attempt.objects.filter(ended_at=None).order_by("server")
            fault = next((each for each in plan if fits(each, run)), None)
            if fault and live:
                with suppress(psutil.NoSuchProcess):
                    recoveries[fault].append(faults.inject(fault, run, chance.choice(live)))
                    plan.remove(fault)
        assert run.state == "succeeded", run.error
        counts = read_values()
        missed += sum(rows for value, rows in counts.items() if value < expected)
        repeated += sum(rows for value, rows in counts.items() if value > expected)
        assert_invariants()
    for name, seconds in sorted(recoveries.items()):
        report(
            f"{name.replace('_', ' ')} × {len(seconds)}, worst recovery", f"{max(seconds):.1f} s"
        )
    worst = max(map(max, recoveries.values()))
    report(f"faults over {runs} runs of {ROWS:,} rows, seed {seed}", count)
    report("rows missed", missed, "0", not missed)
    report("rows repeated", repeated, "0", not repeated)
    report("worst recovery", f"{worst:.1f} s", "20 s", worst <= 20)
    assert not missed and not repeated

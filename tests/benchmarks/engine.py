"""What the engine itself costs: for a small run, for each chunk, and while nothing runs."""

import time
from contextlib import contextmanager, suppress
from statistics import median
from types import SimpleNamespace

import psutil

from console.kit import sql
from tests.benchmarks.measure import report, settle, timed
from tests.splitter.sources import support as statement
from tests.support.cluster import wait_for
from tests.support.installation import installation
from tests.support.work import add_items, add_one, values

SMALL_RUNS = 21
CHUNKS = 5000
IDLE_SECONDS = 20
SERVERS = 8
UPDATE = "UPDATE counting_item SET value = value + 1 WHERE id = ANY(%s::bigint[])"
CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"


def main(cluster, services, *parts):
    postgres = psutil.Process(services.running["postgres"][1].pid)
    for part in (small_runs, chunks, servers, idle):
        if not parts or part.__name__ in parts:
            part(cluster, postgres)
            cluster.close()
            sql.execute("TRUNCATE counting_item")


def small_runs(cluster, postgres):
    with statement.second_cluster() as shop:
        cluster.start({"LOADSPLITTER_SOURCE_SHOP": shop.url}, local=2)
        add_items(100)
        shop.add_items(100)
        ours = {
            "a component": lambda: add_one({"chunk_size": 5000}),
            "an SQL job": lambda: statement.start({"chunk_size": None}),
        }
        plain = median(plain_seconds(shop) for _ in range(SMALL_RUNS))
        report("connecting, and one UPDATE of 100 rows", f"{plain * 1000:.0f} ms")
        for name, start in ours.items():
            times = [wait_for(start(), every=0.4).seconds for _ in range(SMALL_RUNS)]
            figure = (
                f"{median(times):.2f} s (at most {max(times):.2f}), {median(times) / plain:.0f}×"
            )
            report(f"100 rows with {name}", figure, "0.5 s", median(times) < 0.5)
        assert (values(), shop.values()) == ({SMALL_RUNS: 100}, {2 * SMALL_RUNS: 100})


def plain_seconds(shop):
    with timed() as clock:
        shop.sql("UPDATE item SET value = value + 1")
    return clock.seconds


def chunks(cluster, postgres):
    """Chunks of one row, so that nearly all of the work is the engine's."""
    worker = cluster.start(local=1)
    add_items(CHUNKS)
    settle()
    with processor_time(postgres) as bare:
        for key in range(1, CHUNKS + 1):
            sql.execute(UPDATE, [[key]])
    settle()
    with processor_time(postgres) as database, processor_time(worker.process) as python:
        run = wait_for(add_one({"chunk_size": 1}), 600, every=0.5)
        time.sleep(0.5)
    assert (run.state, values()) == ("succeeded", {2: CHUNKS})
    each = 1000 / CHUNKS
    report("PostgreSQL's time for a bare UPDATE of one row", f"{bare.seconds * each:.2f} ms")
    ratio = database.seconds / bare.seconds
    report("for a chunk of one row", f"{database.seconds * each:.2f} ms, {ratio:.1f}×")
    report("the worker's time for that chunk", f"{python.seconds * each:.2f} ms")
    report("chunks a second on one slot", f"{CHUNKS / run.seconds:,.0f}")


def servers(cluster, postgres):
    alone = idle_share(postgres)
    ((before,),) = sql.fetch(CONNECTIONS)
    cluster.start(**{f"server-{number}": 2 for number in range(SERVERS)})
    time.sleep(5)
    each = (idle_share(postgres) - alone) / SERVERS
    ((after,),) = sql.fetch(CONNECTIONS)
    report(f"PostgreSQL's time for each of {SERVERS} idle servers", f"{each:.2%} of a core")
    report("connections for each", f"{(after - before) / SERVERS:.1f}")


def idle(cluster, postgres):
    with installation() as whole:
        whole.up()
        time.sleep(5)
        with processor_time(postgres) as alone:
            share = idle_share(whole.process)
    report("an idle PostgreSQL", f"{alone.seconds / IDLE_SECONDS:.2%} of a core")
    report("an idle installation, all its processes", f"{share:.2%} of a core", "2%", share < 0.02)


def idle_share(process):
    with processor_time(process) as used:
        time.sleep(IDLE_SECONDS)
    return used.seconds / IDLE_SECONDS


@contextmanager
def processor_time(parent):
    """Of a process and all below it, those that have ended included."""

    def total():
        seconds = 0
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
        return seconds

    used, before = SimpleNamespace(), total()
    yield used
    used.seconds = total() - before

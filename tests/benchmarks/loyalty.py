"""1M accruals on one block with two slots: batched, unbatched, and as bare set-based SQL."""

from concurrent.futures import ThreadPoolExecutor

from django.db import connection, transaction

from console.kit import sql
from console.kit.config import config_file
from loyalty.models import Entry, Member, PointBlock
from loyalty.preferences import BATCH_PERCENT, BATCH_SIZE
from loyalty.rules.batching import Batching, Workload
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from tests.benchmarks.measure import peak_memory, report, settle, timed
from tests.support.cluster import wait_for
from tests.support.work import load

SLOTS, POINTS, EACH_MEMBER, SAMPLE_SHARE = 2, 10, 10, 50

# The same rows written to the same tables, with no order, check or progress.
BARE = """
    WITH paid AS (
        UPDATE loyalty_transaction SET status = 'processed'
        WHERE status = 'pending' AND member_id BETWEEN %(first)s AND %(last)s RETURNING *),
    entered AS (
        INSERT INTO loyalty_entry (member_id, transaction_id, type, points, block_id, day)
        SELECT member_id, id, type, points, %(block)s, date FROM paid),
    credited AS (
        UPDATE loyalty_member m SET balance = balance + earned
        FROM (SELECT member_id, sum(points) AS earned FROM paid GROUP BY 1) AS sums
        WHERE m.id = member_id AND m.id BETWEEN %(first)s AND %(last)s)
    SELECT sum(points) FROM paid
"""


def main(cluster, services, count="1000000"):
    count = int(count)
    size = 2 * count * POINTS
    block = {"name": "Base", "program": "Rewards", "points": size}
    config_file.apply({"loyalty_programs": [{"name": "Rewards"}], "point_blocks": [block]})
    recommended = Workload(count, POINTS, size, SLOTS).recommended()
    worker = cluster.start(local=SLOTS)

    sample = max(count // SAMPLE_SHARE, 20_000)
    receive(sample)
    unbatched = engine(sample, Batching())
    importing = receive(count)
    with peak_memory(lambda: worker.family) as peak:
        batched = engine(count, recommended)
    receive(count)
    bare = count / bare_sql(recommended.group)
    check(count)

    rate, slow = count / batched.seconds, sample / unbatched.seconds
    report(f"import of {count:,} transactions", f"{importing:.1f} s")
    report(
        f"no preferences, on {sample:,} accruals", f"{slow:,.0f} a second", "8,400", slow >= 8400
    )
    values = f"size {recommended.size:,} and {recommended.percent}%"
    report(f"{values}, on {count:,} accruals", f"{rate:,.0f} a second")
    report("its block updates", f"{batched.counters()['block_updates']:,}")
    report("bare SQL on two connections", f"{bare:,.0f} a second")
    report("batched against no preferences", f"{rate / slow:.1f}×", "10×", rate >= 10 * slow)
    report("batched against the bare SQL", f"{rate / bare:.2f}×", "0.85×", rate >= 0.85 * bare)
    report("largest worker process", f"{peak.mb:.0f} MB")


def receive(count):
    """Members take turns, as they would in a day's file. Returns the seconds of the import."""
    sql.execute("TRUNCATE loyalty_entry, loyalty_transaction, loyalty_member RESTART IDENTITY")
    PointBlock.objects.update(used=0)
    members = count // EACH_MEMBER
    data = "id,member,points\n" + "".join(f"t{n},m{n % members},{POINTS}\n" for n in range(count))
    with timed() as clock:
        load("loyalty-transactions", data)
    settle()
    return clock.seconds


def engine(count, batching):
    BATCH_SIZE.set(batching.size or "")
    BATCH_PERCENT.set(batching.percent or "")
    run = wait_for(distribute_data(Request("loyalty")), 3600, every=0.5)
    assert (run.state, run.tasks.exclude(step=None).count()) == ("succeeded", SLOTS)
    check(count)
    return run


def bare_sql(group):
    block, step = PointBlock.objects.get().pk, group // EACH_MEMBER
    starts = range(1, Member.objects.count() + 1, step)
    share = -(-len(starts) // SLOTS)

    def drain(slot):
        for first in starts[slot * share : (slot + 1) * share]:
            with transaction.atomic():
                values = {"first": first, "last": first + step - 1, "block": block}
                sql.execute(
                    "UPDATE loyalty_pointblock SET used = used + %s", sql.fetch(BARE, values)[0]
                )
        connection.close()

    with timed() as clock, ThreadPoolExecutor(SLOTS) as threads:
        list(threads.map(drain, range(SLOTS)))
    return clock.seconds


def check(count):
    assert (PointBlock.objects.get().used, Entry.objects.count()) == (count * POINTS, count)
    assert not Member.objects.exclude(balance=EACH_MEMBER * POINTS).exists()

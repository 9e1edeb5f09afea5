"""Updating 1M rows of another cluster on two slots, beside one UPDATE and hand-chunked jobs.

Each measurement has a fresh copy of the table. The contenders take turns, and medians are shown.
"""

from collections import defaultdict
from functools import partial
from statistics import median

from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from tests.benchmarks.alternatives import (
    by_hand,
    copy_the_template,
    other_workers,
    save_as_template,
)
from tests.benchmarks.measure import peak_memory, report, timed
from tests.splitter.sources.support import parameters, second_cluster
from tests.support.cluster import wait_for

KEYS = {"bigint": "n", "uuid": "md5(n::text)::uuid"}
ASKED_AGAIN = "statement with a condition"
IDS_A_JOB = (1000, 10_000)
TARGETS = {"one plain UPDATE": 1.1, "RQ": 1, "Celery": 0.67}


def main(cluster, services, rows="1000000", rounds="3", large="10000000"):
    rows, rounds, large = int(rows), int(rounds), int(large)
    with second_cluster() as shop, other_workers() as queues:
        worker = cluster.start({"LOADSPLITTER_SOURCE_SHOP": shop.url}, local=2)
        contenders = {
            "one plain UPDATE": plain,
            "statement": product,
            ASKED_AGAIN: with_a_condition,
        } | {
            f"{name}, {size:,} ids a job": partial(queued, send, size)
            for name, send in queues.items()
            for size in IDS_A_JOB
        }
        small = {}
        for key_type in KEYS:
            make_template(shop, key_type, rows)
            times = defaultdict(list)
            for _ in range(rounds):
                for name, contender in contenders.items():
                    times[name].append(measure(shop, contender, key_type, rows))
            print(f" {rows:,} rows with {key_type} keys")
            small[key_type] = {name: median(each) for name, each in times.items()}
            compare(times)
        if not large:
            return
        make_template(shop, "bigint", large)
        with peak_memory(lambda: worker.family) as peak:
            seconds = measure(shop, product, "bigint", large)
        bare = measure(shop, plain, "bigint", large)
        print(f" {large:,} rows with bigint keys, once")
        report("statement; one plain UPDATE", f"{seconds:.1f} s; {bare:.1f} s")
        report("statement against one plain UPDATE", f"{seconds / bare:.2f}×")
        growth = (seconds / large) / (small["bigint"]["statement"] / rows)
        report(f"time per row, against {rows:,} rows", f"{growth:.2f}×", "flat", growth < 1.25)
        growth = (bare / large) / (small["bigint"]["one plain UPDATE"] / rows)
        report("the same for the plain UPDATE", f"{growth:.2f}×")
        report("largest worker process", f"{peak.mb:.0f} MB", "300 MB", peak.mb < 300)


def compare(times):
    for name, each in times.items():
        report(name, f"{median(each):.2f} s ({min(each):.2f} to {max(each):.2f})")
    ours = median(times.pop("statement"))
    report(f"{ASKED_AGAIN}, against none", f"{median(times.pop(ASKED_AGAIN)) / ours:.2f}×")
    for name, each in times.items():
        ratio, most = ours / median(each), TARGETS[name.partition(",")[0]]
        report(f"statement against {name}", f"{ratio:.2f}×", f"under {most}×", ratio < most)


def make_template(shop, key_type, rows):
    shop.reset()
    shop.add_items(rows, key_type, KEYS[key_type])
    save_as_template(shop)


def measure(shop, contender, key_type, rows):
    copy_the_template(shop)
    seconds = contender(shop, key_type)
    assert shop.values() == {1: rows}
    return seconds


def plain(shop, key_type):
    with timed() as clock:
        shop.sql("UPDATE item SET value = value + 1")
    return clock.seconds


def with_a_condition(shop, key_type):
    """Each chunk then locks its rows, and asks the selection again."""
    return product(shop, key_type, select="SELECT id FROM item WHERE value = 0")


def product(shop, key_type, **given):
    run = wait_for(
        distribute_data(Request("statement", parameters=parameters(**given))), 3600, every=0.5
    )
    assert run.state == "succeeded", run.error
    return run.seconds


def queued(send, size, shop, key_type):
    update = f"UPDATE item SET value = value + 1 WHERE id = ANY(%s::{key_type}[])"
    return by_hand(shop, send, size, update, "item")

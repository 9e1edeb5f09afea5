"""Copying and revaluing 1M facts, in packages and without, beside the same work in bare SQL."""

from statistics import median

from django.db import transaction

from console.kit import sql
from console.kit.config import config_file
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.start import distribute_data, undo_run
from splitter.planning.facts.reports import pivot
from splitter.planning.models import Characteristic, Cube
from splitter.planning.storage import column, columns, table
from tests.benchmarks.measure import peak_memory, report, settle, timed
from tests.support.cluster import wait_for

NAMES = ["account", "centre", "month", "version"]
ROUNDS = 3
AMOUNT, VERSION, KEPT = column("amount"), column("version"), columns(NAMES[:3])


def main(cluster, services, count=1_000_000):
    config_file.apply(configuration())
    facts = table(Cube.objects.get().shape)
    worker = cluster.start(local=2)
    ways = {
        "bare SQL, in one transaction": lambda: bare(facts),
        "without packaging": lambda: sequence(without_packaging=True),
        "in 10 packages on two slots": sequence,
    }
    seconds, results = {name: [] for name in ways}, set()
    with peak_memory(lambda: worker.family) as peak:
        for _ in range(ROUNDS):
            for name, way in ways.items():
                fill(facts, int(count))
                seconds[name].append(way())
                results.update(sql.fetch(f"SELECT count(*), sum({AMOUNT}) FROM {facts}"))
    assert len(results) == 1 and results.pop()[0] == 2 * int(count), "The three ways disagree."
    for name, each in seconds.items():
        spread = f"{median(each):.2f} s ({min(each):.2f} to {max(each):.2f})"
        report(f"{int(count):,} facts, {name}", spread)
    plain, whole, packaged = map(median, seconds.values())
    report("packaged against unpackaged", f"{packaged / whole:.2f}×", "1×", packaged <= whole)
    report("packaged against bare SQL", f"{packaged / plain:.2f}×", "1.5×", packaged <= 1.5 * plain)
    report("largest worker process", f"{peak.mb:.0f} MB")
    last = Run.objects.first()
    with timed() as clock:
        pivot(Cube.objects.get().level, {}, ["month"], "", ["amount"], last.pk)
    report("the pivot table of what the last run changed", f"{clock.seconds:.2f} s")
    undo = wait_for(undo_run(last), 600, every=0.5)
    assert undo.counters() == {"restored": int(count), "changed_since": 0}
    report("undoing it, against the packaged run", f"{undo.seconds / packaged:.2f}×")


def configuration():
    step = {"filter": {"version": "2"}, "packaging": "automatic", "packages": 10}
    functions = [
        {"name": "Copy", "type": "copy", "from": {"version": "1"}, "to": {"version": "2"}},
        {"name": "Raise", "type": "revalue", "percent": {"amount": "3.5"}},
    ]
    steps = [{"number": n, "function": each["name"], **step} for n, each in enumerate(functions)]
    return {
        "cubes": [{"name": "Plan", "characteristics": NAMES, "key_figures": [{"name": "amount"}]}],
        "aggregation_levels": [{"name": "Plan", "provider": "Plan"}],
        "planning_functions": [{**each, "aggregation_level": "Plan"} for each in functions],
        "planning_sequences": [{"name": "Forecast", "steps": steps}],
    }


def fill(facts, count):
    """Month by month, as facts arrive, so that each package's are spread over the whole table."""
    sql.execute(f"TRUNCATE {facts}")
    sql.execute(
        f"""INSERT INTO {facts} ({columns(NAMES)}, {AMOUNT})
            SELECT mod(n, 500), mod(n / 500, 100), n / 50000, '1',
                   mod(n * 7919::bigint, 999983) / 100.0
            FROM generate_series(0, {count - 1}) AS n"""
    )
    for name, values in zip(NAMES, [500, 100, count // 50_000 + 1, 2], strict=True):
        Characteristic.find(name).add(map(str, range(values)))
    settle()


def bare(facts):
    with timed() as clock, transaction.atomic():
        sql.execute(f"DELETE FROM {facts} WHERE {VERSION} = '2'")
        sql.execute(
            f"""INSERT INTO {facts} ({KEPT}, {VERSION}, {AMOUNT})
                SELECT {KEPT}, '2', {AMOUNT} FROM {facts} WHERE {VERSION} = '1'"""
        )
        sql.execute(
            f"UPDATE {facts} SET {AMOUNT} = round({AMOUNT} * 1.035, 2) WHERE {VERSION} = '2'"
        )
    return clock.seconds


def sequence(**parameters):
    request = Request("planning", parameters={"sequence": "Forecast", **parameters})
    run = wait_for(distribute_data(request), 600, every=0.5)
    assert (run.state, run.done) == ("succeeded", 1 if parameters else 20)
    return run.seconds

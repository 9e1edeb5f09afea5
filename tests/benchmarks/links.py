"""Links on two slots with default settings, beside psql's \\copy and one plain UPDATE.

`./run bench links [ROWS] [ROUNDS] [LARGE]`. Each round begins with an empty console.
"""

import subprocess
import tempfile
from collections import defaultdict
from statistics import median

from django.conf import settings

from console.kit import sql
from console.site.stack import postgres, programs
from splitter.links.models import Link, Standing
from tests.benchmarks import alternatives
from tests.benchmarks.measure import peak_memory, report, settle, timed
from tests.benchmarks.table import seconds_of_run
from tests.splitter.links import support
from tests.splitter.sources.support import second_cluster

ACCOUNTS = """
    CREATE TABLE account AS
    SELECT 'A' || lpad(n::text, 8, '0') AS account_no, 'Company ' || left(md5(n::text), 10) AS name,
           (ARRAY['DE', 'FR'])[1 + abs(hashint4(n) % 2)] AS country,
           (ARRAY['Energy', 'Retail', 'Health'])[1 + n % 3] AS industry,
           (abs(hashint4(-n) % 10000000) / 100.0)::numeric(12, 2) AS revenue,
           date '2015-01-01' + n % 4000 AS since, NULL::text AS owner_id
    FROM generate_series(1, {rows}) AS n;
    ALTER TABLE account ADD PRIMARY KEY (account_no);
    CREATE INDEX ON account (name); CREATE INDEX ON account (country);
    CREATE INDEX ON account (since)
"""
COLUMNS = ["country", "industry", "revenue", "since"]
YARDSTICK = """CREATE TABLE yardstick (
    id text PRIMARY KEY, name text, country text, industry text, revenue numeric, since date)"""
PLAIN = "UPDATE account SET owner_id = CASE country WHEN 'DE' THEN 'ana' ELSE 'luc' END"
CHANGE = "UPDATE account SET revenue = revenue + 1 WHERE hashtext(name) % 100 = 0"
TARGETS = {
    "the first sync": ("\\copy", 4),
    "with no change": ("\\copy", 1.5),
    "with 1% changed": ("\\copy", 2),
    "writing the owners back": ("one plain UPDATE", 1),
    "with no change, once all have owners": ("\\copy", 1.5),
}


def main(cluster, services, rows="1000000", rounds="3", large="10000000"):
    with second_cluster() as shop:
        worker = cluster.start({"LOADSPLITTER_SOURCE_SHOP": shop.url}, local=2)
        make(shop, int(rows))
        taken = defaultdict(list)
        for _ in range(int(rounds)):
            for name, seconds in {**baselines(shop), **syncs(shop, int(rows))}.items():
                taken[name].append(seconds)
        found = {name: median(each) for name, each in taken.items()}
        for name, seconds in found.items():
            if name not in TARGETS:
                report(name, f"{seconds:.2f} s")
                continue
            baseline, most = TARGETS[name]
            ratio = seconds / found[baseline]
            report(name, f"{seconds:.2f} s, {ratio:.2f}× {baseline}", f"{most}×", ratio <= most)
        tickets(shop, int(rows) // 4)
        if int(large):
            make(shop, int(large))
            print(f" {int(large):,} rows, once")
            with peak_memory(lambda: worker.family) as peak:
                for name, seconds in syncs(shop, int(large)).items():
                    report(name, f"{seconds:.1f} s")
            report("largest worker process", f"{peak.mb:.0f} MB", "300 MB", peak.mb < 300)


def tickets(shop, rows):
    """Their urgency is written back at the first sync, so each row is also updated."""
    shop.reset()
    Link.objects.all().delete()
    support.tickets(shop, rows, age="1 hour")
    Standing.objects.update(resting_until="2999-01-01T00:00Z")
    shop.sql("ANALYZE ticket"), settle()
    seconds = seconds_of_run(run := support.start())
    assert run.counters()["created"] == run.counters()["written_back"] == rows
    report(f"the first sync of {rows:,} tickets, once", f"{seconds:.1f} s")


def make(shop, rows):
    shop.reset()
    shop.sql(ACCOUNTS.format(rows=rows))
    alternatives.save_as_template(shop)


def baselines(shop):
    alternatives.copy_the_template(shop)
    server = programs.postgres(None)

    def psql(url, command):
        program = server.path.resolve().with_name("psql")
        subprocess.run([program, "-qX", url, "-c", command], env=server.env, check=True)

    with tempfile.NamedTemporaryFile() as file:
        psql(
            shop.url, f"\\copy account (account_no, name, {', '.join(COLUMNS)}) TO {file.name} CSV"
        )
        sql.execute(YARDSTICK), settle()
        with timed() as copying:
            psql(postgres.url(settings.HOME), f"\\copy yardstick FROM {file.name} CSV")
        sql.execute("DROP TABLE yardstick")
    with timed() as updating:
        shop.sql(PLAIN)
    return {"\\copy": copying.seconds, "one plain UPDATE": updating.seconds}


def syncs(shop, rows):
    def sync(counter="", count=0):
        settle()
        seconds = seconds_of_run(run := support.start())
        counters = run.counters()
        assert counters.pop(counter, 0) == count and not any(counters.values()), run.counters()
        return seconds

    alternatives.copy_the_template(shop)
    Link.objects.all().delete()
    sql.execute(
        "TRUNCATE records_record, assignment_assignment, assignment_load, links_row, links_cell"
    )
    support.link(**support.ACCOUNT_LINK | {"columns": COLUMNS})
    # Or the link would write back by itself, before the clock has started.
    Standing.objects.update(resting_until="2999-01-01T00:00Z")
    found = {"the first sync": sync("created", rows), "with no change": sync()}
    ((changed,),) = shop.sql(f"WITH c AS ({CHANGE} RETURNING 1) SELECT count(*) FROM c")
    found["with 1% changed"] = sync("updated", changed)
    seconds_of_run(support.start_assigning())
    found["writing the owners back"] = sync("written_back", rows)
    return found | {"with no change, once all have owners": sync()}

"""Assigning 1M records, beside `psql \\copy` of as many rows, and a per-record ORM loop.

`./run bench assignment [RECORDS]`
"""

import random
import subprocess
from datetime import date, timedelta
from decimal import Decimal
from statistics import median

from django.conf import settings
from django.db import transaction

from console.kit import sql
from console.kit.config import config_file
from splitter.assignment.models import Assignment, Person, Rule
from splitter.assignment.runs import undo
from splitter.engine.request import Request, Target
from splitter.engine.start import distribute_data
from splitter.records.models import Record
from tests.benchmarks.imports import compare, yardstick
from tests.benchmarks.measure import peak_memory, report, settle, timed
from tests.support.cluster import MANAGE, wait_for

SAMPLE = 3000
REQUEST = Request("assignment", object_types=[Target("Account")])


def main(cluster, services, records=1_000_000):
    large, small = int(records), int(records) // 10
    config_file.apply(configuration())
    worker = cluster.start(local=2)
    per_record = {}
    for count in (small, large):
        import_records(file := write_records(count))
        settle()
        loop, expected = orm_loop()
        with peak_memory(lambda: worker.family) as peak:
            run = finish(distribute_data(REQUEST), count)
        assert assigned(expected) == expected, "The loop and the product disagree."
        per_record[count] = run.seconds / count
        report(f"assignment, {count:,} records and 100 rules", f"{run.seconds:.1f} s")
    speed, growth = loop / per_record[count], per_record[count] / per_record[small]
    report(f"per-record ORM loop, on {SAMPLE:,} records", f"{1 / loop:,.0f} a second")
    report("assignment against the loop", f"{speed:.1f}× as fast", "10×", speed >= 10)
    report(f"time per record, {large:,} against {small:,}", f"{growth:.2f}×", "flat", growth < 1.25)
    report("largest worker process", f"{peak.mb:.0f} MB", "300 MB", peak.mb < 300)

    copy = median(yardstick(file) for _ in range(3))
    report("psql \\copy into a keyed table", f"{copy:.2f} s")
    compare("assigning", run.seconds, copy, 4)
    settle()
    again = finish(distribute_data(REQUEST), large)
    assert again.counters()["unchanged"] == large
    compare("again, with nothing to change", again.seconds, copy, 1.5)
    settle()
    compare("undoing", finish(distribute_data(undo.request_for(run)), large).seconds, copy, 3)
    assert not Assignment.objects.exists()
    by_workload(small, per_record[small] * small)


def by_workload(count, by_territory):
    """Each record is decided by itself, since each one changes the loads."""
    Rule.objects.all().delete()
    rule = {"name": "Evenly", "object_type": "Account", "everyone": True}
    rule |= {"assignee_filter": "one_best", "workload_weight": 1}
    config_file.apply({"assignment_rules": [rule]})
    import_records(write_records(count))
    for name in (f"{count:,} records by workload among {Person.objects.count()} people", "again"):
        settle()
        seconds = finish(distribute_data(REQUEST), count).seconds
        report(name, f"{seconds:.1f} s, {seconds / by_territory:.1f}× as many by territory")


def finish(run, count):
    run = wait_for(run, 3600, every=0.5)
    assert (run.state, run.done) == ("succeeded", count)
    return run


def configuration():
    """Fifty territories of two rules each: an exclusive one for large accounts, and the rest."""
    rules = []
    for region in range(50):
        here = {"field": "region", "any_of": [f"Region {region}"]}
        bonus = {"field": "industry", "any_of": ["Industry 1"], "required": False, "score": 3}
        rules += [
            {
                "name": f"Large in {region}",
                "sequence": 1,
                "exclusive": True,
                "criteria": [here, {"field": "revenue", "min": 800_000 + region * 1000}],
                "candidates": [{"person": f"key-{region % 10}"}],
            },
            {
                "name": f"Territory {region}",
                "assignee_filter": "one_best",
                "criteria": [here, bonus],
                "candidates": [{"person": f"rep-{region}", "score": 5}, {"person": "desk"}],
            },
        ]
    people = {each["person"] for rule in rules for each in rule["candidates"]}
    return {
        "people": [{"id": name} for name in sorted(people)],
        "object_types": [{"name": "Account"}],
        "assignment_rules": [{**rule, "object_type": "Account"} for rule in rules],
    }


def write_records(count):
    chance, file = random.Random(count), settings.HOME.path / "records.csv"
    with file.open("w") as lines:
        lines.write("id,name,region,industry,revenue,since\n")
        for n in range(count):
            region, industry = chance.randrange(50), chance.randrange(20)
            since = date(2010, 1, 1) + timedelta(chance.randrange(6000))
            lines.write(
                f"A{n:07},Account {n},Region {region},Industry {industry},"
                f"{chance.uniform(0, 10**6):.2f},{since}\n"
            )
    return file


def empty():
    tables = "records_record, assignment_assignment, assignment_load, assignment_change"
    sql.execute(f"TRUNCATE {tables} CASCADE")
    settle()


def import_records(file):
    empty()
    command = [*MANAGE, "import_data", "records", file, "--set", "object_type=Account"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def orm_loop():
    """What one would write by hand, with the rules loaded once. Returns seconds a record."""
    rules = [
        (rule, list(rule.criteria.all()), list(rule.candidates.order_by("-score")))
        for rule in Rule.objects.all()
    ]
    with timed() as clock:
        for record in Record.objects.order_by("pk")[:SAMPLE]:
            rule, score, best = next(
                (rule, score, candidates[0])
                for rule, criteria, candidates in rules
                if (score := score_of(record, criteria)) is not None
            )
            with transaction.atomic():
                record.assignments.exclude(person=best.person_id).delete()
                record.assignments.update_or_create(
                    person_id=best.person_id,
                    defaults={"primary": True, "score": score + best.score, "rule": rule.name},
                )
    expected = assigned(Record.objects.order_by("pk").values_list("pk", flat=True)[:SAMPLE])
    Assignment.objects.all().delete()
    return clock.seconds / SAMPLE, expected


def score_of(record, criteria):
    score = 0
    for each in criteria:
        value = record.attributes[each.field]
        if value in each.any_of or (each.min and value >= Decimal(each.min)):
            score += each.score
        elif each.required:
            return None
    return score


def assigned(records):
    rows = Assignment.objects.filter(record__in=list(records))
    return {row[0]: row[1:] for row in rows.values_list("record", "person", "score", "rule")}

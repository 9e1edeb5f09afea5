"""What the loyalty and SLA kinds add to an import, beside `psql \\copy` of the same rows.

Reading the file is the same for every kind, and is left out: this times `prepare` and `load`.
"""

import subprocess
import time
from datetime import UTC, datetime, timedelta
from statistics import median
from tempfile import NamedTemporaryFile

from django.conf import settings

from console.kit import sql
from console.kit.config import config_file
from console.site.stack import postgres
from splitter.imports import kind_registry
from tests.benchmarks.measure import report, settle, timed
from tests.support.work import load

TARGET = 5
STEPS = {"goal": {"after": "2h"}, "deadline": {"after": "8h"}, "late": {"every": "4h", "times": 3}}
CONFIGURATION = {
    "loyalty_programs": [{"name": "Rewards", "expiry_months": 12}],
    "calendars": [{"name": "Office", "hours": {"mon-fri": "9-17"}, "country": "DE"}],
    "service_levels": [
        {"name": "Always", **STEPS},
        {"name": "Office", "calendar": "Office", **STEPS},
    ],
}


def main(cluster, services, count="200000"):
    config_file.apply(CONFIGURATION)
    numbers = range(int(count))
    now = datetime.now(UTC).replace(microsecond=0, tzinfo=None)
    times = [now - timedelta(days=1, seconds=7 * n) for n in numbers]

    def tickets(level):
        """Four in five are resolved, and the others overdue."""
        ends = (times[n] + timedelta(hours=n % 9) if n % 5 else "" for n in numbers)
        rows = (f"T{n:07},{level},{times[n]},desk {n % 20},{end}" for n, end in enumerate(ends))
        return ["id,service_level,start,assignee,resolved", *rows]

    members = (f"m{n:07},Member {n},Rewards" for n in numbers)
    measure("loyalty-members", "", ["id,name,program", *members])
    sales = (f"t{n:07},m{n % (len(numbers) // 10):07},{n % 200}.50,{times[n]}" for n in numbers)
    measure("loyalty-transactions", "", ["id,member,amount,date", *sales])
    measure("sla-assignments", ", around the clock", tickets("Always"))
    measure("sla-assignments", ", by a calendar", tickets("Office"))


def measure(name, variant, lines):
    sql.execute("TRUNCATE loyalty_member, loyalty_transaction, sla_assignment CASCADE")
    text = "\n".join(lines) + "\n"
    floor = median(psql_copy(text) for _ in range(3))
    for again in ("", ", again"):
        settle()
        seconds, outcome = own_work(name, text)
        assert (outcome.unchanged if again else outcome.created) == len(lines) - 1
        figure = f"{seconds:.2f} s, {seconds / floor:.1f}× of {floor:.2f} s"
        report(f"{name}{variant}{again}", figure, f"{TARGET}×", seconds <= TARGET * floor)


def own_work(name, text):
    """Times an import from the start of `prepare` to the commit, which checks foreign keys."""
    kind, began = type(kind_registry.find(name)), []
    prepare = kind.prepare

    def timed_prepare(self, rows):
        began.append(time.perf_counter())
        return prepare(self, rows)

    kind.prepare = timed_prepare
    try:
        outcome = load(name, text)
    finally:
        kind.prepare = prepare
    return time.perf_counter() - began[0], outcome


def psql_copy(text):
    _, *others = text[: text.index("\n")].split(",")
    columns = "".join(f", {name} text" for name in others)
    sql.execute(f"DROP TABLE IF EXISTS floor; CREATE TABLE floor (id text PRIMARY KEY{columns})")
    settle()
    psql = ["psql", "--no-psqlrc", "--quiet", postgres.url(settings.HOME)]
    with NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        command = f"\\copy floor FROM '{file.name}' CSV HEADER"
        with timed() as clock:
            subprocess.run([*psql, "--command", command], check=True)
    return clock.seconds

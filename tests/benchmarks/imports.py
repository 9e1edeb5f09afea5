"""Every kind's import, and the exports, beside `psql \\copy` of the same rows into a keyed table.

Arguments: the parts (see PARTS), the rows, and the rounds.
"""

import os
import random
import statistics
import subprocess
from datetime import date, datetime, timedelta

import psutil
import xlsxwriter
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import setup_test_environment
from python_calamine import CalamineWorkbook

from console.kit import sql
from console.kit.config import config_file
from console.kit.files.table import MAX_FILE
from console.kit.models import Token
from console.site.stack import programs
from splitter.engine.models import Run
from tests.benchmarks.measure import peak_memory, report, settle, timed
from tests.support.cluster import MANAGE, wait_for

PARTS = "records,kinds,interfaces,excel,memory"
ACCOUNTS = ["--set", "object_type=Account"]
CONFIGURATION = {
    "loyalty_programs": [{"name": "Miles"}],
    "service_levels": [{"name": "Support", "goal": {"after": "4h"}, "deadline": {"after": "8h"}}],
    "characteristics": [{"name": name} for name in ("account", "month")],
    "cubes": [
        {
            "name": "Plan",
            "characteristics": ["account", "month"],
            "key_figures": [{"name": "amount"}],
        }
    ],
}


def main(cluster, services, parts=PARTS, count="1000000", rounds="3"):
    config_file.apply(CONFIGURATION)
    # As for a user, whose commands do not compile the project anew at each start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    manage("import_data", "records", write(1, account), *ACCOUNTS)
    for part in parts.split(","):
        print(f" {part.capitalize()}")
        globals()[part](cluster, int(count), int(rounds))


def records(cluster, count, rounds):
    output = settings.HOME.path / "export"
    for spelling, file in [("", write(count, account)), (", German", german_file(count))]:
        times = {}
        for _ in range(rounds):
            empty_records()
            found = {"copy": yardstick(file)}
            found["importing"] = manage("import_data", "records", file, *ACCOUNTS)
            found["the same file again"] = manage("import_data", "records", file, *ACCOUNTS)
            for form in [] if spelling else ["csv", "json"]:
                arguments = ["export_data", "records", "--format", form, "--output", output]
                found[f"exporting as {form}"] = manage(*arguments)
            for name, seconds in found.items():
                times.setdefault(name, []).append(seconds)
        assert sql.fetch("SELECT count(*) FROM records_record") == [(count,)]
        medians = {name: statistics.median(each) for name, each in times.items()}
        copy = medians.pop("copy")
        report(f"psql \\copy{spelling}", f"{copy:.2f} s")
        targets = {"importing": 4.5, "the same file again": 3, "exporting as csv": 2}
        for name, seconds in medians.items():
            compare(name + spelling, seconds, copy, None if spelling else targets.get(name))


def kinds(cluster, count, rounds):
    empty_records()
    manage("import_data", "records", write(count, account), *ACCOUNTS)
    for kind, row, options in [
        ("staged-rows", staged, ["--set", "request_id=r", *ACCOUNTS]),
        ("people", person, []),
        ("assignments", assignment, ACCOUNTS),
        ("loyalty-members", member, []),
        ("loyalty-transactions", transaction, []),
        ("sla-assignments", ticket, ["--set", "service_level=Support"]),
        ("history-orders", order, ["--set", "enterprise=E"]),
        ("plan-facts", fact, ["--set", "cube=Plan"]),
    ]:
        # People are configuration, and nobody has a million.
        file = write(count // 50 if kind == "people" else count, row)
        copy = yardstick(file)
        compare(kind, manage("import_data", kind, file, *options), copy, 7)


def interfaces(cluster, count, rounds):
    cluster.start(local=1)
    file, user = write(count, account), User.objects.create_superuser("bench")
    copy, client = yardstick(file), Client()
    client.force_login(user)
    choices = {"set-object_type": "Account"}
    setup_test_environment()  # So that a response tells what its page was made of.
    empty_records()
    with timed() as clock, file.open("rb") as data:
        headers = {"Authorization": f"Bearer {Token.objects.issue(user, 'bench')}"}
        body = {"file": data, "options": '{"set": {"object_type": "Account"}}'}
        assert client.post("/api/imports/records", body, headers=headers).status_code == 201
        assert wait_for(Run.objects.first(), 600, every=0.1).state == "succeeded"
    compare("the API, from the upload to the run's end", clock.seconds, copy)
    with file.open("rb") as data:
        page = client.post("/import/", {"kind": "records", "file": data}).url
    for name, more in [("a preview", {}), ("again", {}), ("of all lines", {"whole": ""})]:
        with timed() as clock:
            assert client.post(page, choices | more).context["preview"].counts["unchanged"]
        report(f"the upload page: {name}", f"{clock.seconds:.2f} s")


def excel(cluster, count, rounds):
    """Half the rows, since a workbook of them all is past the limit on memory."""
    file, book = write(count // 2, account), settings.HOME.path / "export.xlsx"
    empty_records()
    manage("import_data", "records", file, *ACCOUNTS)
    exporting = manage("export_data", "records", "--output", book)
    with timed() as reading:
        rows = CalamineWorkbook.from_path(book).get_sheet_by_index(0).to_python()
    with timed() as writing, xlsxwriter.Workbook(book.with_stem("bare")) as workbook:
        sheet = workbook.add_worksheet()
        for line, row in enumerate(rows):
            sheet.write_row(line, 0, row)
    compare("exporting, against XlsxWriter alone", exporting, writing.seconds)
    empty_records()
    importing = manage("import_data", "records", book)
    assert sql.fetch("SELECT count(*) FROM records_record") == [(count // 2,)]
    compare("importing, against calamine and \\copy", importing, reading.seconds + yardstick(file))


def memory(cluster, count, rounds):
    for name, row, encoding in [
        ("six columns, in Windows-1252", account, "cp1252"),
        ("two short columns", staged, "utf-8"),
        ("500 columns, in UTF-8", wide, "utf-8"),
    ]:
        file = write(10**9, row, encoding=encoding, most=MAX_FILE - 10**5)
        empty_records()
        process = psutil.Popen(
            [*MANAGE, "import_data", "records", file, *ACCOUNTS], stdout=subprocess.DEVNULL
        )
        with peak_memory(lambda process=process: [process]) as peak, timed() as clock:
            assert process.wait() == 0
        figure = f"{peak.mb:.0f} MB, {clock.seconds:.0f} s"
        report(f"250 MB of {name}", figure, "600 MB", peak.mb < 600)


def compare(what, seconds, copy, target=None):
    figure = f"{seconds:.2f} s, {seconds / copy:.1f}×"
    report(what, figure, f"{target}×" if target else "", not target or seconds <= target * copy)


def empty_records():
    sql.execute("TRUNCATE records_record, assignment_assignment, assignment_load")


def manage(*arguments):
    settle()
    with timed() as clock:
        subprocess.run([*MANAGE, *arguments], stdout=subprocess.DEVNULL, check=True)
    return clock.seconds


def yardstick(file):
    with file.open() as lines:
        header = lines.readline()
    separator = ";" if ";" in header else ","
    columns = ", ".join(f"c{place} text" for place in range(1, header.count(separator) + 1))
    sql.execute(f"DROP TABLE IF EXISTS bare; CREATE TABLE bare (id text PRIMARY KEY, {columns})")
    settle()
    copy = rf"\copy bare FROM '{file}' (FORMAT csv, HEADER, DELIMITER '{separator}')"
    psql = programs.postgres_client("psql", connection.pg_version // 10_000)
    info = connection.connection.info
    command = [psql.path, "-h", info.host, "-U", info.user, info.dbname, "-qc", copy]
    with timed() as clock:
        subprocess.run(command, check=True, env=os.environ | psql.env)
    return clock.seconds


def write(count, row, separator=",", encoding="utf-8", most=10**12):
    chance, file = random.Random(count), settings.HOME.path / f"{row.__name__}.csv"
    with file.open("wb") as lines:
        lines.write((separator.join(row(0, chance)) + "\n").encode())
        for number in range(count):
            lines.write((separator.join(row(number, chance).values()) + "\n").encode(encoding))
            if lines.tell() > most:
                break
    return file


def german_file(count):
    def german(number, chance):
        amount = f"{chance.uniform(0, 10**6):,.2f}".translate(str.maketrans(",.", ".,"))
        since = f"{moment(chance):%d.%m.%Y %H:%M:%S}"
        return account(number, chance) | {"revenue": amount, "since": since}

    return write(count, german, ";")


def moment(chance):
    return datetime(2020, 1, 1) + timedelta(seconds=chance.randrange(10**8))


def account(number, chance):
    return {
        "id": f"A{number:07}",
        "name": f"Müller {number}",
        "region": f"Region {chance.randrange(50)}",
        "industry": f"Industry {chance.randrange(20)}",
        "revenue": f"{chance.uniform(0, 10**6):.2f}",
        "since": str(date(2010, 1, 1) + timedelta(chance.randrange(6000))),
    }


def wide(number, chance):
    values = ["1.5", "2026-01-01", "€ é", str(number)]
    return {"id": str(number)} | {f"c{place}": values[place % 4] for place in range(499)}


def staged(number, chance):
    return {"id": f"A{number:07}", "note": "some further text"}


def person(number, chance):
    return {"id": f"P{number:07}", "name": f"Person {number}", "country": "DE"}


def assignment(number, chance):
    return {"id": f"A{number:07}", "person": f"P{chance.randrange(100):07}", "primary": "true"}


def member(number, chance):
    return {"id": f"M{number:07}", "name": f"Member {number}"}


def transaction(number, chance):
    return {
        "id": f"T{number:07}",
        "member": f"M{chance.randrange(100_000):07}",
        "amount": f"{chance.uniform(1, 500):.2f}",
        "date": str(moment(chance)),
    }


def ticket(number, chance):
    start = moment(chance)
    resolved = str(start + timedelta(hours=chance.randrange(1, 12))) if number % 10 else ""
    return {"id": f"T{number:07}", "start": str(start), "assignee": "desk", "resolved": resolved}


def order(number, chance):
    return {
        "id": f"O{number:07}",
        "order_date": str(moment(chance)),
        "customer": f"Customer {chance.randrange(10**5)}",
        "item": f"Item {chance.randrange(1000)}",
    }


def fact(number, chance):
    return {
        "id": str(number),
        "account": f"A{number // 100}",
        "month": f"M{number % 100}",
        "amount": f"{chance.uniform(1, 500):.2f}",
    }

from collections import Counter

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from console.kit import sql
from console.kit.files.export import write_csv
from console.kit.models import Notification, Token
from console.kit.refusal import Refusal
from sla import changes, loading
from sla.models import Assignment
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from splitter.imports import kind_registry
from splitter.imports.reading import preview
from tests.sla.support import add, ago, calendar, drain, fired, get, level, utc
from tests.support.work import (
    SHARED,
    assert_invariants,
    command,
    exported,
    load,
    needs_shared,
    work,
)

KIND = "sla-assignments"
OLD = "id,service_level,start,assignee\nT1,Support,2020-01-01 09:00,desk\n"


@pytest.fixture(autouse=True)
def support(db):
    level()


@needs_shared
def test_boston():
    columns = {"id": "CASE_ENQUIRY_ID", "start": "OPEN_DT"}
    columns |= {"deadline": "TARGET_DT", "resolved": "CLOSED_DT"}
    options = {"map": columns, "set": {"service_level": "Support"}, "time_zone": "America/New_York"}
    data = (SHARED / "data/boston-311.csv").read_bytes()
    assert "490 events are already overdue, on 98" in load(KIND, data, **options).notes[-1]
    drain()
    outcomes = Counter(each["outcome"] for each in exported(KIND))
    assert outcomes == {"late": 108, "on_time": 1890, "open": 98}
    assert (len(fired("type")), len(set(fired("assignment")))) == (490, 98)
    assert load(KIND, data, **options).unchanged == 2096
    assert_invariants()


def test_one_that_comes_resolved_gets_its_outcome_and_fires_nothing():
    rows = ["a,2020-01-01 09:00,,2020-01-01 17:00", "b,2020-01-01 09:00,,2020-01-01 17:01"]
    rows += ["c,2020-01-01 09:00,2020-01-01 10:00,2020-01-01 11:00"]
    text = "\n".join(["id,start,deadline,resolved", *rows])
    load(KIND, text, set={"service_level": "support"}, record_overdue=True)
    drain()
    assert [(each["outcome"], each["urgency"]) for each in exported(KIND)] == [
        *[("on_time", 10), ("late", 10), ("late", 10)]
    ]
    assert fired("type") == []


def test_a_day_is_meant_in_the_imports_time_zone():
    load(KIND, "id,service_level,start\nT1,Support,2026-07-01", time_zone="Europe/Berlin")
    assert get().start == utc("2026-06-30 22:00")


def test_a_calendars_holidays_count():
    office = calendar({"mon-fri": "8-18"}, holidays=["2026-06-02"])
    level(calendar=office, goal={"after": "3h"})
    load(KIND, "id,service_level,start\nT1,Support,2026-06-01 17:00")
    assert get().goal == utc("2026-06-03 10:00")


def test_importing_again_neither_undoes_an_escalation_nor_reopens_what_a_person_resolved():
    load(KIND, OLD)
    drain()
    changes.resolve(get().pk, "test")
    before = exported(KIND)
    assert load(KIND, OLD, set={"resolved": ""}).unchanged == 1
    assert "stay as an escalation left them" in load(KIND, OLD.replace("desk", "other")).notes[0]
    assert exported(KIND) == before
    assert (before[0]["assignee"], before[0]["urgency"]) == ("duty-manager", 90)


def test_a_file_changes_what_it_says_anew_and_only_that():
    load(KIND, OLD)
    changes.reassign(get().pk, "test", "by hand")
    assert (load(KIND, OLD).unchanged, get().assignee) == (1, "by hand")
    newer = {"deadline": "2020-02-01 10:00", "resolved": "2020-01-20 10:00"}
    assert load(KIND, OLD.replace("desk", "other"), set=newer).updated == 1
    assert (get().assignee, get().outcome, get().wake_at) == ("other", "on_time", None)


def test_an_export_imports_as_unchanged():
    add(3, hours=9)
    drain()
    changes.resolve(get().pk, "test")
    assert load(KIND, b"".join(write_csv(kind_registry.find(KIND).export(None, {})))).unchanged == 3
    assert get("T2").own_deadline is None


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("Suport,2026-01-01,,", r"Line 2, column “service_level”: “Suport” is not a service level"),
        ("Support,,,", "a value is required"),
        ("Support,soon,,", "is not a date"),
        ("Support,1900-01-01,,", "is not from 1970"),
        ("Support,2026-01-02,2026-01-01,", "column “deadline”.* is before the start"),
        ("Support,2026-01-02,,2026-01-01", "column “resolved”.* is before the start"),
        ("Support,2026-01-02,,2199-01-01", "column “resolved”.* is in the future"),
    ],
)
def test_a_bad_row_is_named(cells, message):
    with pytest.raises(Refusal, match=message):
        load(KIND, f"id,service_level,start,deadline,resolved\nT1,{cells}")


def assert_only_recorded():
    drain()
    assert fired("type", "acted")[:2] == [("goal", False), ("deadline", False)]
    assert (get().urgency, get().assignee, Notification.objects.count()) == (90, "desk", 0)
    assert_invariants()


def test_what_is_not_yet_due_still_fires_after_recording():
    add(hours=3, record_overdue=True)
    load(KIND, f"id,service_level,start\nT1,Support,{ago(9).isoformat()}")
    drain()
    assert fired("type", "acted") == [("goal", False), ("deadline", True)]


def test_endless_repeats_are_counted_but_too_many_are_not_recorded():
    level(late={"every": "1s"})
    with pytest.raises(Refusal, match="too many to record"):
        load(KIND, OLD, record_overdue=True)


def test_the_preview_counts_overdue_events_and_offers_to_record_them(client_in):
    operator = client_in("Operator")
    file = SimpleUploadedFile("a.csv", OLD.encode())
    url = operator.post("/import/", {"kind": KIND, "file": file}).url
    page = operator.get(url).text
    assert "5 events are already overdue" in page and 'name="record_overdue"' in page
    assert not Assignment.objects.exists()
    operator.post(url, {"record_overdue": "on", "token": "t", "start": ""})
    assert "without acting" in operator.get(work(Run.objects.get()).get_absolute_url()).text
    assert_only_recorded()


def test_the_preview_of_a_long_file_says_where_it_stops(monkeypatch):
    monkeypatch.setattr(preview, "FORESEEN", 3)
    text = OLD + "".join(f"U{n},Support,2020-01-01 09:00,desk\n" for n in range(5))
    shown = preview.preview(kind_registry.find(KIND), text.encode(), {})
    assert shown.notes[0].startswith("10 events") and shown.stops_at == 4


def test_the_command_takes_the_option(tmp_path):
    (file := tmp_path / "a.csv").write_text(OLD)
    assert command("import_data", KIND, file, "--dry-run")["created"] == 1
    assert not Assignment.objects.exists()
    with pytest.raises(CommandError, match="people takes no --record-overdue"):
        command("import_data", "people", file, "--record-overdue")
    command("import_data", KIND, file, "--record-overdue")
    assert_only_recorded()


def test_the_api_takes_the_option(client, user_in):
    headers = {"Authorization": f"Bearer {Token.objects.issue(user_in('Operator'), 'test')}"}
    file = SimpleUploadedFile("a.csv", OLD.encode())
    data = {"file": file, "options": '{"record_overdue": true}'}
    assert client.post(f"/api/imports/{KIND}", data, headers=headers).status_code == 201
    work(Run.objects.get())
    assert_only_recorded()


def test_a_folder_takes_the_option(tmp_path, monkeypatch):
    monkeypatch.setenv("LOADSPLITTER_FOLDER_INBOX", str(tmp_path))
    (tmp_path / "a.csv").write_text(OLD)
    given = {"folder": "inbox", "quiet_seconds": 0, "record_overdue": True}
    with pytest.raises(Refusal, match="people takes no “Record overdue”"):
        distribute_data(Request("import_folder", parameters={**given, "kind": "people"}))
    work(distribute_data(Request("import_folder", parameters={**given, "kind": KIND})))
    assert_only_recorded()


def test_a_second_file_is_not_compared_with_every_stored_assignment(monkeypatch):
    def tickets(prefix):
        lines = "".join(f"{prefix}{n},2026-01-05,Support\n" for n in range(3000))
        load(KIND, f"id,start,service_level\n{lines}")

    def explaining(merge, query):
        explain = f"EXPLAIN ANALYZE DECLARE explained CURSOR FOR {query}"
        plans.extend(line for (line,) in sql.fetch(explain, merge._parameters))
        return batches(merge, query)

    tickets("a")
    plans, batches = [], loading.Merge._batches
    monkeypatch.setattr(loading.Merge, "_batches", explaining)
    tickets("b")
    assert plans and not [line for line in plans if "Rows Removed by Join Filter" in line]

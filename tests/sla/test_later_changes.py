"""What happens to an assignment after its first import: later files, reopening and new rules."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from console.kit import sql
from console.kit.files.export import write_csv
from console.kit.models import Notification
from sla import changes, recomputing
from sla.agents import purge_old_events
from sla.models import Assignment, ServiceLevel
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from splitter.imports import kind_registry
from tests.sla.rules.test_working_time import HOUR
from tests.sla.support import add, ago, calendar, drain, fired, get, level, prefer, utc
from tests.support.work import assert_invariants, exported, load, work

KIND = "sla-assignments"


@pytest.fixture(autouse=True)
def support(db):
    level()
    yield
    assert_invariants()


def file(start, service_level="Support", **cells):
    cells = {"id": "T1", "service_level": service_level, "start": start, **cells}
    return load(KIND, ",".join(cells) + "\n" + ",".join(map(str, cells.values())))


def export():
    return b"".join(write_csv(kind_registry.find(KIND).export(None, {})))


def recompute(**parameters):
    wanted = Request("sla_recompute", parameters={"service_level": "Support", **parameters})
    return work(distribute_data(wanted)).counters()


def test_a_file_reopens_what_the_one_before_resolved_and_the_clock_goes_on():
    start = ago(100)
    file(start, resolved="")
    changes.pause(get().pk, "test", start + 3 * HOUR)
    file(start, resolved=start + 3 * HOUR)
    assert (file(start).unchanged, get().outcome) == (1, "on_time")
    assert "reopened" in file(start, resolved="").notes[-1]
    assert get().outcome == "open" and round((get().deadline - ago(0)) / HOUR) == 5
    assert get().notes.latest("pk").text == "Reopened"
    drain()
    assert fired("type") == ["goal"] and file(start, resolved="").unchanged == 1


def test_the_same_file_again_does_not_resolve_what_a_person_has_reopened(administrator):
    start = ago(100)
    file(start, resolved=start + HOUR)
    url = get().get_absolute_url()
    assert 'value="reopen"' in administrator.get(url).text
    page = administrator.post(f"{url}change/", {"action": "reopen"}, follow=True)
    assert page.context["actions"] == ["pause", "resolve"]
    story = [entry[:2] for entry in page.context["timeline"].data]
    assert story[1] == (start + HOUR, "Resolved") and story[2][1] == "Reopened"
    assert (file(start, resolved=start + HOUR).unchanged, get().outcome) == (1, "open")
    assert (file(start, resolved=timezone.now()).updated, get().outcome) == (1, "on_time")


def test_one_whose_events_were_purged_is_reopened_and_purged_again(administrator):
    level(goal={"after": "2h"}, deadline={"after": "500h"})
    prefer(SLAEventRetentionDays=1)
    add(hours=200)
    drain()
    changes.resolve(get().pk, "test", ago(150))
    assert purge_old_events("a")
    changes.reopen(get().pk, "test", ago(140))
    level(deadline={"after": "60h"}, late={})
    recompute()
    drain()
    assert fired("type") == ["deadline"]
    assert "Events deleted" in administrator.get(get().get_absolute_url()).text
    assert_invariants()
    changes.resolve(get().pk, "test", ago(100))
    assert purge_old_events("a") and fired("type") == []


def test_a_resolved_one_keeps_the_rule_that_it_was_resolved_under():
    start = ago(100)
    resolved = start + 5 * HOUR
    file(start, resolved=resolved)
    level(deadline={"after": "3h"})
    level("Gold", deadline={"after": "1h"})
    recompute()
    assert "keep their service level" in file(start, "Gold", resolved=resolved).notes[0]
    assert file(start - HOUR, resolved=resolved).updated == 1
    assert (get().outcome, get().deadline - get().start) == ("on_time", 8 * HOUR)

    before, data = exported(KIND), export()
    Assignment.objects.all().delete()
    load(KIND, data)
    assert exported(KIND) == before


def test_the_assignee_follows_each_change_in_the_file():
    start = ago(1)
    file(start, assignee="ana")
    changes.reassign(get().pk, "test", "bob")
    assert file(start, assignee="bob").unchanged == 1
    assert (file(start, assignee="ana").updated, get().assignee) == (1, "ana")


def test_an_export_from_before_a_recompute_pins_no_deadline():
    start = ago(1)
    file(start)
    data = export()
    level(deadline={"after": "20h"})
    recompute()
    assert load(KIND, data).unchanged == 1
    assert (get().own_deadline, get().deadline) == (None, start + 20 * HOUR)

    headings, cells = (line.split(",") for line in data.decode("utf-8-sig").splitlines())
    cells[headings.index("deadline")] = str(start + 30 * HOUR)
    load(KIND, f"{','.join(headings)}\n{','.join(cells)}")
    assert get().own_deadline == start + 30 * HOUR
    assert load(KIND, export()).unchanged == 1 and get().own_deadline


def test_a_deadline_that_has_fired_and_is_moved_later_fires_again():
    start = ago(9)
    file(start)
    drain()
    file(start, deadline=ago(-1))
    drain()
    assert len(fired("type")) == 2
    file(start, deadline=ago(0))
    drain()
    assert fired("type", "number") == [("goal", 1), ("deadline", 1), ("deadline", 2)]


@pytest.mark.parametrize(("button", "sent"), [({"record": ""}, 0), ({}, 6)])
def test_recomputing_counts_what_it_would_fire_and_can_only_record_it(administrator, button, sent):
    add(3, hours=1.5)
    level(goal={"after": "10m", "notify": False}, deadline={"after": "30m"}, late={"every": "45m"})
    url = f"/sla/levels/{ServiceLevel.objects.get().pk}/recompute/"
    assert administrator.get(url).context["forecast"] == (3, 3, 9, 6, False)
    counted = recompute(count_only=True)
    assert counted == {"changed": 3, "unchanged": 0, "overdue_events": 9, "notifications": 6}
    assert ServiceLevel.objects.get().outdated and get().deadline == get().start + 8 * HOUR

    administrator.post(url, {"token": "once", **button})
    assert work(Run.objects.first()).counters() == {**counted, "notifications": sent}
    drain()
    assert fired("acted") == [bool(sent)] * 9
    assert Notification.objects.filter(subject__regex=r"^T\d").count() == sent


def test_the_count_of_very_many_is_an_estimate(monkeypatch):
    add(400, hours=1)
    level(goal={"after": "10m"})
    monkeypatch.setattr(recomputing, "MOST_TRIED", 50)
    assert recomputing.forecast(ServiceLevel.objects.get()) == (400, 400, 400, 400, True)


def test_times_are_shown_in_the_calendars_zone(administrator):
    level(calendar=calendar(time_zone="Asia/Tokyo"), goal={"after": "2h"}, late={})
    file(utc("2020-06-01 00:00"))
    drain()
    for url in (get().get_absolute_url(), "/sla/assignment/", "/sla/event/"):
        page = administrator.get(url).text
        assert "2020-06-01 17:00:00 JST" in page and "2020-06-01 08:00" not in page
    assert "due 2020-06-01 17:00 JST" in Notification.objects.latest("pk").body


def test_the_database_keeps_a_service_level_that_is_in_use():
    add()
    with pytest.raises(IntegrityError, match="has assignments"), transaction.atomic():
        sql.execute("DELETE FROM sla_servicelevel")


def test_what_a_file_resolved_in_the_first_release_can_be_reopened_by_one():
    level(calendar=calendar(country="GB"))
    start = ago(100)
    file(start, resolved=ago(99))
    add(2, prefix="By hand ")
    changes.resolve(get("By hand 1").pk, "test")
    changes.create("test", "Came resolved", ServiceLevel.objects.get(), start, resolved=ago(99))
    file(start, id="Came resolved", assignee="bob", resolved="")
    file(start, id="Overdue")
    drain()
    Assignment.objects.update(given_resolved=None, fired_until=None)
    migration = import_module("sla.migrations.0003_levels_in_use_and_given_times").Migration
    for statement in migration.operations[1].sql:
        sql.execute(statement)
    assert [each.key for each in Assignment.objects.exclude(given_resolved=None)] == ["T1"]
    assert ServiceLevel.objects.get().outdated
    assert get("Overdue").fired_until == max(get("Overdue").events.values_list("due", flat=True))


def test_an_export_from_before_a_reopening_does_not_undo_it():
    file(start := ago(100), resolved="")
    changes.resolve(get().pk, "test", start + HOUR)
    data = export()
    changes.reopen(get().pk, "test", start + 2 * HOUR)
    assert "a person has reopened since: 1" in load(KIND, data).notes[-1]
    assert get().outcome == "open"


def test_a_deadline_that_is_moved_and_moved_back_fires_nothing_twice():
    file(ago(30))
    for length in ("8h", "80h", "8h"):
        level(deadline={"after": length})
        recompute()
        drain()
    assert fired("type") == ["goal", "deadline", "late", "late", "late"]


def test_a_deadline_that_is_moved_to_a_time_just_past_fires_again():
    file(start := ago(30))
    drain()
    file(start, deadline=ago(0.1))
    drain()
    assert fired("type", "number")[5:] == [("deadline", 2)]


def test_one_that_fired_while_it_was_in_truth_resolved_escalates_after_reopening():
    file(start := ago(100), resolved="")
    drain()
    file(start, resolved=start + 5 * HOUR)
    changes.reopen(get().pk, "test", start + 50 * HOUR)
    drain()
    assert fired("type")[5:] == ["deadline", "late", "late", "late"]
    assert get().events.get(type="deadline", number=2).due == start + 53 * HOUR


def test_a_deadline_that_moved_while_it_was_resolved_fires_after_reopening():
    file(start := ago(30))
    drain()
    file(start, resolved=start + 29 * HOUR)
    file(start, deadline=start + 35 * HOUR, resolved=start + 29 * HOUR)
    file(start, deadline=start + 35 * HOUR, resolved="")
    assert (get().wake_at, get().next_type) == (start + 35 * HOUR, "deadline")


def test_a_shorter_calendar_does_not_reach_a_resolved_one_whose_start_is_corrected():
    level(calendar=calendar({"mon-fri": ["09:00-21:00"]}, time_zone="UTC"))
    start, minute = utc("2020-11-06 12:00"), timedelta(minutes=1)
    file(start, resolved=start + 7 * HOUR)
    calendar(time_zone="UTC")
    file(start - minute, resolved=start + 7 * HOUR)
    assert (get().outcome, get().deadline) == ("on_time", start + 8 * HOUR - minute)


@pytest.mark.parametrize("comes_resolved", [True, False])
def test_clearing_a_resolved_ones_deadline_brings_back_that_of_its_rule(comes_resolved):
    start = ago(100)
    if not comes_resolved:
        file(start, deadline=start + 9 * HOUR)
    file(start, deadline=start + 9 * HOUR, resolved=start + 5 * HOUR)
    level(deadline={"after": "3h"})
    file(start, deadline="", resolved=start + 5 * HOUR)
    assert (get().outcome, get().deadline) == ("on_time", start + 8 * HOUR)


def test_an_export_of_the_first_release_pins_no_deadline():
    file(start := ago(1))
    file(start, id="Own", deadline=start + 9 * HOUR)
    data = b"\n".join(line.rpartition(b",")[0] for line in export().splitlines())
    level(deadline={"after": "20h"})
    recompute()
    outcome = load(KIND, data)
    assert outcome.unchanged == 2 and "older export" in outcome.notes[-1]
    assert (get().deadline, get("Own").deadline) == (start + 20 * HOUR, start + 9 * HOUR)


def test_what_is_overdue_on_a_paused_one_is_counted_and_recorded():
    level(goal={})
    file(start := ago(5))
    changes.pause(get().pk, "test", start + 3.5 * HOUR)
    level(deadline={"after": "1h"}, late={"every": "1h"})
    assert recompute(record_overdue=True)["overdue_events"] == 3
    changes.resume(get().pk, "test")
    drain()
    assert fired("acted") == [False] * 3

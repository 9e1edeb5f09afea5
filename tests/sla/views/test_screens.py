import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sla import changes, demo
from sla.escalation.interval import Settings
from sla.models import Assignment, Calendar, Event, ServiceLevel
from sla.preferences import TO_PROCESS
from sla.views import figures
from tests.sla.support import add, calendar, drain, get, interval, level
from tests.support.work import add_server, assert_invariants, load

pytestmark = pytest.mark.django_db

MARKUP = "<img src=x onerror=alert(1)>"
LOAD = {"nodes": 5, "goal": 150, "deadline": 90, "late": 60}


def listed(client, query=""):
    return [each.key for each in client.get(f"/sla/assignment/{query}").context["cl"].result_list]


def test_the_list_is_by_urgency_with_time_left_and_filters(client_in):
    level()
    level("No goal", deadline={"after": "8h"})
    for prefix, hours in {"New": 1, "Over": 9.5, "Goal": 3, "Done": 9, "Held": 1.5}.items():
        add(hours=hours, prefix=prefix)
    add(hours=7, level="No goal", prefix="Close")
    changes.resolve(get("Done1").pk, "test")
    changes.pause(get("Held1").pk, "test")
    drain()
    viewer = client_in("Viewer")
    assert listed(viewer) == ["Over1", "Goal1", "Close1", "Held1", "New1"]
    for state, keys in {"at_risk": ["Goal1", "Close1"], "overdue": ["Over1"]}.items():
        assert listed(viewer, f"?show={state}") == keys
        assert {each.key for each in Assignment.objects.all() if each.state == state} == {*keys}
    assert listed(viewer, "?show=late") == listed(viewer, "?q=Done1") == ["Done1"]
    assert "1 h 30 min over" in viewer.get("/sla/assignment/").text


def test_an_operator_adds_and_changes_one_and_a_stale_button_does_no_harm(client_in):
    level()
    operator = client_in("Operator")
    new = {"id": "T1", "service_level": "Support", "start": "2020-01-01T09:00"}
    url = operator.post("/sla/assignments/new/", new).url
    assert "already is an assignment" in operator.post("/sla/assignments/new/", new).text
    drain()
    for action in ("pause", "resume", "reassign", "resolve", "pause"):
        page = operator.post(f"{url}change/", {"action": action, "assignee": "desk"}, follow=True)
    assert "is already resolved" in page.text and page.context["actions"] == ["reopen"]
    story = [str(entry.what) for entry in page.context["timeline"].data]
    assert story[-5:] == ["Added", "Paused", "Resumed", "Reassigned to desk", "Resolved"]
    assert "Late 3" in story[5] and "Reassigned to duty-manager" in page.text


def test_every_page_keeps_text_as_text_with_no_query_for_each_row(administrator):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            for url in pages:
                response = administrator.get(f"/sla/{url}", follow=True)
                assert response.status_code == 200 and b"<img src=x" not in response.getvalue()
        return len(captured)

    level(MARKUP, calendar=calendar(), deadline={"after": "1h", "reassign": MARKUP})
    add(hours=200, level=MARKUP, prefix=MARKUP)
    drain()
    pk, rule = get(f"{MARKUP}1").pk, ServiceLevel.objects.get().pk
    changes.reassign(pk, MARKUP, MARKUP * 2)
    pages = ["assignment/", "event/", "interval/", "servicelevel/", "calendar/", "agent/"]
    pages += [f"assignment/{pk}/change/", f"assignment/{pk}/delete/", f"levels/{rule}/recompute/"]
    pages += [f"servicelevel/{rule}/delete/", f"calendar/{Calendar.objects.get().pk}/change/"]
    pages += ["attainment/", "advisor/", "assignments/new/"]
    queries()
    few = queries()
    add(9, hours=200, level=MARKUP)
    drain()
    assert queries() == few


def test_deleting_takes_the_events_along_but_a_rule_in_use_stays(administrator):
    level()
    add(2)
    drain()
    administrator.post(f"/sla/servicelevel/{get().service_level_id}/delete/", {"post": "yes"})
    administrator.post(f"/sla/assignment/{get().pk}/delete/", {"post": "yes"})
    assert [model.objects.count() for model in (ServiceLevel, Assignment, Event)] == [1, 1, 1]


def test_a_calendar_is_typed_in(administrator):
    typed = {"name": "Office", "time_zone": "UTC", "holidays": "2026-12-25"}
    assert "needs working hours" in administrator.post("/sla/calendar/add/", typed).text
    administrator.post("/sla/calendar/add/", {**typed, "hours": "mon-tue: 9-12\nmon: 13:00-17:00"})
    hours = {"mon": ["09:00-12:00", "13:00-17:00"], "tue": ["09:00-12:00"]}
    assert Calendar.objects.get().hours == hours


def test_backlog_and_delay_by_type(administrator):
    level()
    add(25, hours=3)
    interval()
    goal, deadline, _ = figures.by_type()
    assert (goal["backlog"], goal["fired"], deadline["backlog"]) == (5, 20, 0)
    assert round(goal["median"].total_seconds() / 3600) == 1
    assert "Recent intervals: test" in administrator.get("/sla/agent/").text
    assert "the agent runs on no server" in administrator.get("/").text


def test_attainment_over_time(administrator):
    level()
    rows = ["a,2020-01-01 09:00,2020-01-01 10:00", "b,2020-01-01 09:00,2020-01-31 10:00"]
    rows += ["c,2020-02-01 09:00,2020-02-01 10:00", "d,2020-02-01 09:00,"]
    load(
        "sla-assignments", "\n".join(["id,start,resolved", *rows]), set={"service_level": "Support"}
    )
    assert administrator.get("/sla/attainment/").context["percent"] == 66.6
    lines = administrator.get("/sla/attainment/?by=month&format=csv").getvalue().splitlines()
    assert lines[1:] == [b"2020-02-01,1,1,0,100.0", b"2020-01-01,2,1,1,50.0"]


def test_the_advisor_starts_from_live_figures(administrator):
    assert "no events to go by" in administrator.get("/sla/advisor/").text
    level()
    add(50)
    for name in "ab":
        add_server(name)
    assert administrator.get("/sla/advisor/").context["usual"].process == 25
    assert "usual" not in administrator.get("/sla/advisor/?nodes=0").context


@pytest.mark.parametrize(("button", "process"), [({}, 30), ({"peaks": ""}, 45)])
def test_advice_is_applied_in_one_click_even_over_an_override(administrator, button, process):
    TO_PROCESS.override(1)
    administrator.post("/sla/advisor/apply/", {**LOAD, **button})
    settings = Settings.read()
    assert (settings.process, settings.retrieve, settings.refresh) == (process, 7, True)


def test_the_sample_has_every_kind_of_state():
    demo.load([])
    drain()
    states = {each.state for each in Assignment.objects.all()}
    assert states == {"on_track", "at_risk", "overdue", "on_time", "late"}
    assert_invariants()

import pytest
import tomli_w

from console.kit.config import config_file
from console.kit.refusal import Refusal
from sla import changes
from sla.models import Calendar, ServiceLevel
from splitter.engine.models import Run
from tests.sla.rules.test_working_time import HOUR
from tests.sla.support import add, calendar, drain, fired, get, level
from tests.support.work import SHARED, apply, assert_invariants, load, needs_shared, work

pytestmark = pytest.mark.django_db


@needs_shared
def test_the_example_applies_and_gives_new_yorks_monday():
    example = (SHARED / "examples/sla.toml").read_text()
    assert apply(example)["created"] == 2
    assert apply(example) == {"created": 0, "updated": 0, "unchanged": 5}
    rows = "id,service_level,start\nT1,Support,2026-03-06 16:00"
    load("sla-assignments", rows, time_zone="America/New_York")
    assert get().goal.isoformat() == "2026-03-09T14:00:00+00:00"


def test_a_dump_gives_the_same_configuration_elsewhere():
    calendar({"sun": "22-6", "mon-tue": ["13-17", "9-12"]}, holidays=["2026-12-25"], country="de")
    late = {"every": "1h", "notify": False, "channels": ["ops"]}
    level(calendar="Office", goal={"after": "2h", "urgency": 0}, late=late)
    dumped = config_file.dump()
    assert dumped["service_levels"][0]["late"] == {**late, "urgency": 10}
    assert "deadline" not in dumped["service_levels"][0]
    assert [*dumped["calendars"][0]["hours"]] == ["mon", "tue", "sun"]
    ServiceLevel.objects.all().delete()
    Calendar.objects.all().delete()
    apply(tomli_w.dumps(dumped))
    assert config_file.dump() == dumped


def test_an_inline_table_replaces_its_step_and_leaves_the_others():
    level()
    level(deadline={"after": "9h"}, late={})
    stored = ServiceLevel.objects.get()
    assert (stored.goal_after, stored.deadline_reassign, stored.late_every) == ("2h", "", "")


@pytest.mark.parametrize(
    ("section", "line", "message"),
    [
        ("calendars", "", "needs working hours"),
        ("calendars", "hours = { mon = [] }", "needs working hours"),
        ("calendars", 'hours = { moon = ["9-17"] }', "“moon” is not a day"),
        ("calendars", 'hours = { mon = ["9-25"] }', "“9-25” is not a span"),
        ("calendars", 'hours = { mon = ["9-9"] }', "has no length"),
        ("calendars", 'hours = ["9-17"]', "Give each day its hours"),
        ("calendars", 'hours = { mon = "9-17" }\ntime_zone = "Europe/Berlim"', "Europe/Berlin"),
        ("calendars", 'hours = { mon = "9-17" }\ncountry = "US-XX"', "Unknown region of US"),
        ("calendars", 'hours = { mon = "9-17" }\nholidays = ["Easter"]', "“Easter” is not a day"),
        ("service_levels", 'goal = "2h"', "goal: Expected a table"),
        ("service_levels", 'goal = { afer = "2h" }', "goal: Unknown key “afer”. Did you mean"),
        ("service_levels", "goal = { after = 2 }", "“2” is not a length of time"),
        ("service_levels", 'goal = { after = "2h", urgency = 101 }', "100"),
        ("service_levels", 'goal = { after = "2h", action = "page" }', "Unknown action “page”"),
        ("service_levels", 'goal = { after = "2h" }\ndeadline = { after = "1h" }', "not be after"),
        ("service_levels", "late = { times = 2 }", "Say when"),
        ("service_levels", 'late = { every = "1h", times = 0 }', "late_times"),
        ("service_levels", 'calendar = "Office"\ngoal = { after = "2d" }', "Give hours"),
        ("service_levels", 'calendar = "Ofice"', "Did you mean “Office”"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_cause(section, line, message):
    calendar()
    with pytest.raises(Refusal, match=message):
        apply(f'[[{section}]]\nname = "New"\n{line}')


def edit(client, **values):
    steps = {f"{type}_urgency": 10 for type in ("goal", "deadline", "late")}
    url = f"/sla/servicelevel/{ServiceLevel.objects.get().pk}/change/"
    assert "affects 2 open assignments" in client.get(url).text
    return client.post(url, {"name": "Support", **steps, **values}, follow=True)


def test_editing_a_rule_offers_to_recompute_its_open_assignments(administrator):
    level()
    add(3)
    drain()
    changes.resolve(get("T3").pk, "test")
    offer = edit(administrator, goal_after="1h", deadline_after="2h")
    assert "2 open assignments" in offer.text and get().deadline == get().start + 8 * HOUR
    assert "have their former times" in administrator.get("/").text
    for _ in range(2):
        administrator.post(offer.redirect_chain[-1][0], {"token": "once"})
    assert work(Run.objects.get()).counters()["changed"] == 2
    drain()
    assert fired("type") == ["goal"] * 3 + ["deadline"] * 2
    assert (get("T3").outcome, ServiceLevel.objects.get().outdated) == ("on_time", False)
    assert_invariants()


def test_assignments_can_keep_their_times_even_through_a_pause(administrator):
    level()
    add(2, hours=1)
    offer = edit(administrator, deadline_after="2h")
    administrator.post(offer.redirect_chain[-1][0], {"keep": ""})
    changes.pause(get().pk, "test", get().start)
    changes.resume(get().pk, "test", get().start + HOUR)
    assert (get().deadline - get().start, ServiceLevel.objects.get().outdated) == (9 * HOUR, False)


def test_a_changed_calendar_says_what_it_affects(caplog, django_capture_on_commit_callbacks):
    level(calendar=calendar(), goal={"after": "2h"})
    add(2)
    level(goal={"after": "120m", "urgency": 50})
    assert not ServiceLevel.objects.get().outdated
    with django_capture_on_commit_callbacks(execute=True):
        calendar(holidays=["2026-12-25"])
    assert ServiceLevel.objects.get().outdated and "affects 2 open assignments" in caplog.text

from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from console.kit.models import Notification
from splitter.engine.agents import start_what_is_due
from splitter.engine.models import Job, Run
from splitter.engine.rules import cron
from splitter.engine.runs import control
from tests.support.cluster import caught_in, eventually, wait_for
from tests.support.work import add_items, add_server, values, work

AMSTERDAM = "Europe/Amsterdam"


@pytest.mark.parametrize(
    ("day", "expected"),
    [((2027, 3, 28), (1, 0)), ((2027, 10, 31), (0, 30))],
    ids=["spring", "autumn"],
)
def test_half_past_two_fires_once_on_the_days_that_the_clocks_change(day, expected):
    """Ticks through the night, and after each firing asks for the next time, as `fire` does."""
    now = datetime(*day, tzinfo=UTC) - timedelta(hours=3)
    due, fired = next(cron.times("30 2 * * *", AMSTERDAM, now)), []
    for _ in range(20 * 60):
        if (now := now + timedelta(minutes=1)) >= due:
            fired.append(now)
            due = next(cron.times("30 2 * * *", AMSTERDAM, now))
    assert fired == [datetime(*day, *expected, tzinfo=UTC)]


def firings(expression, zone, day):
    """The local times on that day. After each firing it asks anew, as `fire` does."""
    now, found = datetime(*day, tzinfo=ZoneInfo(zone)).astimezone(UTC) - timedelta(seconds=1), []
    while True:
        now = next(cron.times(expression, zone, now))
        if (local := now.astimezone(ZoneInfo(zone))).day != day[2]:
            return found
        found.append(f"{local:%H:%M}")


@pytest.mark.parametrize(
    ("expression", "spring", "autumn"),
    [
        ("*/30 2 * * *", "03:00", "02:00 02:30"),
        ("0,30 2 * * *", "03:00", "02:00 02:30"),
        ("*/30 1-3 * * *", "01:00 01:30 03:00 03:30", "01:00 01:30 02:00 02:30 03:00 03:30"),
        ("15 */2 * * *", "00:15 03:00 04:15 06:15", "00:15 02:15 04:15 06:15"),
        ("30 * * * *", "00:30 01:30 03:30 04:30", "00:30 01:30 02:30 02:30"),
    ],
)
def test_a_star_does_not_make_a_time_of_day_skip_or_repeat(expression, spring, autumn):
    for day, expected in [((2027, 3, 28), spring), ((2027, 10, 31), autumn)]:
        found = firings(expression, AMSTERDAM, day)
        # The last two fire all day, and only their first four times are of interest.
        assert (found if len(found) < 10 else found[:4]) == expected.split()


@given(
    st.sampled_from(["*/30", "*/7", "*", "15"]),
    st.sampled_from(["0", "1", "2", "1-3", "*/2", "23"]),
    st.sampled_from(
        [
            (AMSTERDAM, (2027, 10, 31)),
            ("America/New_York", (2027, 11, 7)),
            ("Australia/Lord_Howe", (2027, 4, 4)),
            ("America/Santiago", (2027, 4, 3)),
        ]
    ),
)
def test_the_day_on_which_clocks_go_back_has_the_times_of_any_other(minute, hour, change):
    expression = f"{minute} {hour} * * *"
    assert firings(expression, *change) == firings(expression, "UTC", (2027, 1, 1))


def test_a_firing_delayed_into_the_repeated_hour_is_not_due_again():
    delayed = datetime(2027, 10, 31, 1, 10, tzinfo=UTC)
    assert next(cron.times("30 2 * * *", AMSTERDAM, delayed)).day == 1


@given(
    st.datetimes(datetime(2027, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC)),
    st.sampled_from([AMSTERDAM, "America/New_York", "Australia/Lord_Howe"]),
    st.integers(0, 22),
)
def test_a_daily_schedule_has_one_time_on_every_day(after, zone, hour):
    times = list(islice(cron.times(f"15 {hour} * * *", zone, after), 200))
    days = [each.astimezone(ZoneInfo(zone)).date() for each in times]
    assert times[0] > after and {later - day for day, later in pairwise(days)} == {timedelta(1)}


def scheduled(**fields):
    return Job.objects.create(name="J", component="add_one", schedule="30 2 * * *", **fields)


def make_due(days=0):
    Job.objects.update(next_at=timezone.now() - timedelta(days=days))


def test_with_two_workers_it_catches_up_once_and_a_killed_run_stops_nothing(cluster, user_in):
    add_items(100)
    scheduled(time_zone=AMSTERDAM, parameters={"sleep": 0.4}, run_as=user_in("Operator").username)
    make_due(days=3)
    workers = dict(zip("ab", cluster.start(a=1, b=1), strict=True))
    workers[caught_in("working").server].kill()
    assert Job.objects.get().next_at > timezone.now()
    make_due()
    eventually(lambda: Run.objects.count() == 2)
    second, first = (wait_for(run) for run in Run.objects.all())
    assert (first.state, first.user.username, values()) == ("succeeded", "operator", {2: 100})
    assert second.created_at > first.ended_at and Run.objects.count() == 2


def test_it_never_overlaps_itself_and_says_when_a_paused_run_holds_it_up(db):
    add_server("a")
    scheduled()
    for _ in range(2):
        make_due(), start_what_is_due("a")
    control.pause(Run.objects.get().pk)
    start_what_is_due("a"), start_what_is_due("a")
    assert "which is paused" in Notification.objects.get().body
    control.cancel(Run.objects.get().pk)
    start_what_is_due("a")
    assert (Run.objects.count(), Job.objects.get().schedule_error) == (2, "")


@pytest.mark.parametrize(
    ("run_as", "problem"), [("viewer", "may not run it"), ("gone", "no active user")]
)
def test_it_has_only_its_users_permissions(user_in, run_as, problem):
    user_in("Viewer")
    scheduled(run_as=run_as)
    make_due(), start_what_is_due("a")
    assert not Run.objects.exists() and problem in Notification.objects.get().body
    assert Job.objects.get().next_at > timezone.now()


def test_a_paused_schedule_neither_fires_nor_catches_up(client_in):
    job, operator = scheduled(), client_in("Operator")
    make_due()
    operator.post(f"/jobs/{job.pk}/act/", {"action": "pause"})
    start_what_is_due("a")
    operator.post(f"/jobs/{job.pk}/act/", {"action": "resume"})
    start_what_is_due("a")
    assert not Run.objects.exists() and Job.objects.get().next_at == job.next_at


def test_saving_a_stale_form_does_not_fire_it_again(db):
    scheduled(), make_due()
    stale = Job.objects.get()
    start_what_is_due("a"), work(Run.objects.get())
    stale.save(), start_what_is_due("a")
    assert Run.objects.count() == 1


def test_the_form_shows_the_next_five_times(administrator):
    page = administrator.get(
        "/schedule-preview/", {"schedule": "30 2 * * 1", "time_zone": "Asia/Tokyo"}
    )
    assert [(each[:3], each[-9:]) for each in page.context["times"]] == [("Mon", "02:30 JST")] * 5
    assert "Bad minute" in administrator.get("/schedule-preview/", {"schedule": "x * * * *"}).text


def test_it_says_when_its_run_has_no_server(db):
    add_server("bare", offers=[])
    scheduled()
    for _ in range(3):
        make_due(), start_what_is_due("bare")
    assert "Waiting for a server that has" in Notification.objects.get().body

from datetime import date, timedelta
from itertools import permutations
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.kit.hours.arithmetic import MINUTE, Hours
from console.kit.hours.lengths import describe_length, parse_length
from console.kit.hours.notation import parse_days, parse_span, tidy_span
from sla.rules.working_time import Clock
from tests.sla.support import utc

HOUR = timedelta(hours=1)
WINDOW = 9 * 24 * 60
# Shortly before clocks change (by an hour, by half of one, and at midnight), and a year's end.
PLACES = [
    ("America/New_York", "2026-03-05"),
    ("America/New_York", "2026-10-29"),
    ("Australia/Lord_Howe", "2026-04-02"),
    ("America/Santiago", "2026-09-03"),
    ("Pacific/Kiritimati", "2026-12-27"),
    ("Asia/Kathmandu", "2027-12-28"),
]


def weekdays(*spans, zone="UTC", **more):
    return Hours(zone, (tuple(map(parse_span, spans)),) * 5 + ((), ()), **more)


@pytest.mark.parametrize(
    ("hours", "start", "length", "due"),
    [
        (weekdays("9-17", zone="America/New_York"), "2026-03-06 21:00", 2, "2026-03-09 14:00"),
        (weekdays("8-18"), "2026-06-01 17:00", 3, "2026-06-02 10:00"),
        (
            weekdays("8-18", days_off=frozenset({date(2026, 6, 2)})),
            *("2026-06-01 17:00", 3, "2026-06-03 10:00"),
        ),
        (weekdays("9-17"), "2026-06-01 09:00", 8, "2026-06-01 17:00"),
        (weekdays("9-17"), "2026-06-06 12:00", 1, "2026-06-08 10:00"),
        (weekdays("9-12", "13-17"), "2026-06-01 11:00", 2, "2026-06-01 14:00"),
        (weekdays("22-06"), "2026-06-05 23:00", 8, "2026-06-08 23:00"),
        (weekdays("9-17", country="US"), "2026-07-02 16:00", 2, "2026-07-06 10:00"),
        (weekdays("9-17", country="DE-BY"), "2026-01-05 16:00", 2, "2026-01-07 10:00"),
        # Easter Monday, and the last Monday of August.
        (weekdays("9-17", country="GB"), "2026-04-02 16:00", 2, "2026-04-07 10:00"),
        (weekdays("9-17", country="GB"), "2026-08-28 16:00", 2, "2026-09-01 10:00"),
        (weekdays("9-17", country="GB-SCT"), "2026-08-28 16:00", 2, "2026-08-31 10:00"),
        # A Saturday and a Sunday that are worked in return for a day off.
        (weekdays("9-17", country="HU"), "2026-01-09 16:00", 2, "2026-01-10 10:00"),
        (weekdays("9-17", country="CN"), "2025-09-26 16:00", 2, "2025-09-28 10:00"),
        (
            weekdays("9-17", country="HU", days_off=frozenset({date(2026, 1, 10)})),
            *("2026-01-09 16:00", 2, "2026-01-12 10:00"),
        ),
    ],
)
def test_known_due_times(hours, start, length, due):
    assert Clock(hours).add(utc(start), length * HOUR) == utc(due)


def working_minutes(hours, pauses, start):
    """Reads the clock on the wall each minute. One that is set back counts as standing still."""
    zone, wall, minutes = ZoneInfo(hours.zone), None, []
    for number in range(-120, WINDOW):
        moment = start + number * MINUTE
        reading = moment.astimezone(zone).replace(tzinfo=None)
        wall = max(wall or reading, reading)
        is_open = any(
            opens <= wall.hour * 60 + wall.minute + 1440 * back < closes
            for back in (0, 1)
            if (day := wall.date() - timedelta(days=back)) not in hours.days_off
            for opens, closes in hours.week[day.weekday()]
        )
        if number >= 0 and is_open and not any(a <= moment < b for a, b in pauses):
            minutes.append(moment)
    return minutes


SHIFT = st.tuples(st.integers(0, 12) | st.integers(0, 95), st.integers(1, 96)).map(
    lambda drawn: (drawn[0] * 15, sum(drawn) * 15)
)


@settings(max_examples=40)
@given(
    place=st.sampled_from(PLACES),
    week=st.tuples(*[st.lists(SHIFT, max_size=3).map(tuple)] * 7),
    off=st.sets(st.integers(-1, 9), max_size=3),
    offset=st.integers(0, 2880),
    marks=st.lists(st.integers(-500, WINDOW), max_size=6),
    ends=st.lists(st.integers(0, WINDOW), min_size=5, max_size=5),
)
def test_working_time_agrees_with_a_count_of_minutes(place, week, off, offset, marks, ends):
    start = utc(place[1]) + offset * MINUTE
    hours = Hours(place[0], week, frozenset(start.date() + timedelta(days=n) for n in off))
    moments = [start + mark * MINUTE for mark in sorted(marks)]
    pauses = list(zip(moments[::2], moments[1::2], strict=False))
    clock, minutes = Clock(hours, pauses), working_minutes(hours, pauses, start)
    for end in (start + each * MINUTE for each in [*ends, WINDOW]):
        count = sum(minute < end for minute in minutes)
        assert clock.between(start, end) == count * MINUTE
        if count:
            assert clock.add(start, count * MINUTE) == minutes[count - 1] + MINUTE


def test_a_calendar_that_hardly_opens_is_not_searched_for_ever():
    hours = Hours("UTC", (((0, 1),), *[()] * 6))
    assert hours.add(utc("2026-01-01"), 1000 * HOUR) == utc("2126-01-01")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90m", 5400), ("2h", 7200), ("1d 12h", 129600), ("1.5 hours", 5400), ("1h30m", 5400)],
)
def test_lengths(text, seconds):
    assert parse_length(text).total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "2", "-2h", "0m", "3M", "2 months", "1,5h", "9999d", "h"])
def test_what_is_not_a_length(text):
    with pytest.raises(ValueError, match="is not"):
        parse_length(text)


def test_notation():
    assert parse_days("Sat-Mon") == ["sat", "sun", "mon"]
    assert [*map(tidy_span, ["9 - 17:30", "22:00–6:00", "18-0"])] == [
        *("09:00-17:30", "22:00-06:00", "18:00-24:00")
    ]
    assert describe_length(timedelta(hours=26, minutes=5)) == "1 d 2 h"
    assert describe_length(timedelta(hours=26, minutes=5), "h") == "26 h 5 min"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[("9-5", "09:00-17:00"), ("8:30-4:30", "08:30-16:30"), ("09:00-5:00", "09:00-17:00")],
        *[("12-8", "12:00-20:00"), ("11-10", "11:00-22:00"), ("6-11", "06:00-11:00")],
        *[("22-6", "22:00-06:00"), ("09:00-05:00", "09:00-05:00"), ("01-05", "01:00-05:00")],
    ],
)
def test_hours_are_read_as_people_mean_them(typed, meant):
    assert tidy_span(typed) == meant


def test_hours_that_could_be_either_are_asked_about():
    with pytest.raises(ValueError, match="Write 01:00-05:30 or 13:00-17:30"):
        parse_span("1-5:30")


def test_stored_hours_are_read_as_they_were_written():
    for opens, closes in permutations(range(24), 2):
        text = f"{opens:02}:00-{closes or 24:02}:00"
        assert tidy_span(text) == text

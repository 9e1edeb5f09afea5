"""A column is read as each of its cells would be read alone."""

from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.kit.files import cells, columns

FORMS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%d.%m.%Y %H:%M",
    "%m/%d/%y %I:%M:%S %p",
    "%d %b %Y, %H:%M:%S-03:30",
]


def alone(parse, *arguments):
    try:
        return parse(*arguments)
    except ValueError:
        return None


@given(st.lists(st.text("0125.,-−()€% e+", max_size=7), max_size=40), st.sampled_from(".,"))
def test_numbers(texts, mark):
    found = columns.as_number(pl.Series(texts, dtype=pl.String), mark)
    expected = [alone(cells.parse_number, text, mark) for text in texts]
    assert [each and Decimal(each) for each in found] == [
        each and Decimal(each) for each in expected
    ]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe"])
@given(
    st.lists(
        st.tuples(st.datetimes(datetime(1950, 1, 1), datetime(2049, 1, 1)), st.sampled_from(FORMS))
    )
)
def test_moments(zone, spelled):
    # Beside any others: a time that the clocks skip, one that they repeat, and two that never were.
    texts = ["2026-03-29 02:30", "2026-10-25 02:30", "2026-02-30", "2026-01-01 24:61", ""]
    texts += ["2026-01-01 10:00:60", "2026-01-01 10:00+05:30", "2026-01-01 12:00:07.5 am-05:30"]
    texts += [moment.strftime(form) for moment, form in spelled]
    found = columns.as_date(pl.Series(texts), "mdy", ZoneInfo(zone), has_times=True)
    for text, value in zip(texts, found, strict=True):
        moment = alone(cells.parse_moment, text, "mdy")
        expected = moment and moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).astimezone(UTC)
        assert (value and datetime.fromisoformat(value)) == expected


def test_a_moment_past_the_calendar_is_not_read():
    texts = pl.Series(["9999-12-31 23:00", "9999-12-31 01:00", "0001-01-01 00:00+05:00"])
    found = columns.as_date(texts, "dmy", ZoneInfo("America/New_York"), has_times=True)
    assert found.to_list() == [None, "9999-12-31T06:00:00Z", None]

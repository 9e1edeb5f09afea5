from datetime import timedelta

import django_tables2 as tables

from console.kit.hours.lengths import describe_length
from console.kit.templatetags.kit import duration
from console.kit.ui.tables import NumberColumn, StatusColumn, Table


class LengthColumn(NumberColumn):
    def render(self, value: timedelta) -> str:  # type: ignore[override]
        return duration(value) if value < timedelta(minutes=1) else describe_length(value)


class TypeTable(Table):
    type = StatusColumn("Event")
    backlog = NumberColumn("Due now")
    oldest = LengthColumn("Oldest has waited")
    fired = NumberColumn("Fired lately")
    median = LengthColumn("Median delay")
    most = LengthColumn("95% within")
    longest = LengthColumn("Longest delay")


class IntervalTable(Table):
    ended = tables.DateTimeColumn(format="H:i:s T")
    merged = NumberColumn("Intervals")
    goal = NumberColumn()
    deadline = NumberColumn()
    late = NumberColumn()
    failed = NumberColumn("Failed")
    seconds = NumberColumn("Took")
    backlog = tables.Column("Backlog")

    class Meta:
        empty_text = "It has had no interval yet."

    def render_seconds(self, value: float) -> str:
        return f"{value * 1000:,.0f} ms"

    def render_backlog(self, value: bool) -> str:
        return "Left" if value else "None"


class FailingTable(Table):
    key = tables.Column("Assignment", linkify=True)
    state = StatusColumn()
    failures = NumberColumn()
    wake_at = tables.DateTimeColumn(verbose_name="Next attempt")
    error = tables.Column()


class TimelineTable(Table):
    at = tables.DateTimeColumn(verbose_name="Time")
    what = tables.Column()
    details = tables.Column(empty_values=())


class AttainmentTable(Table):
    period = tables.DateColumn(verbose_name="From")
    resolved = NumberColumn()
    on_time = NumberColumn()
    late = NumberColumn()
    percent = NumberColumn("Attainment")

    class Meta:
        empty_text = "Nothing has been resolved yet. Resolve an assignment, or import closed ones."

    def render_percent(self, value: float) -> str:
        return f"{value}%"

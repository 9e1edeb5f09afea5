import django_tables2 as tables
from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.kit.tables import NumberColumn, StatusColumn, Table
from console.kit.templatetags.kit import duration
from splitter.engine.models import Run


def progress_bar(run: Run) -> SafeString:
    return format_html(
        '<span class="ls-inline-progress"><progress class="ls-{}" max="100" value="{}" '
        'aria-label="Progress"></progress>{}%</span>',
        run.status.tone,
        run.percent,
        run.percent,
    )


class RunTable(Table):
    id = tables.Column("Run", linkify=True)
    title = tables.Column("Work", linkify=True)
    status = StatusColumn("State")
    percent = tables.Column("Progress")
    total = NumberColumn("Rows")
    created_at = tables.DateTimeColumn(verbose_name="Started")
    seconds = NumberColumn("Took")

    def render_percent(self, record: Run) -> SafeString:
        return progress_bar(record)

    def render_seconds(self, value: float) -> str:
        return duration(value)


class ServerTable(Table):
    name = tables.Column("Server")
    state = StatusColumn()
    busy = NumberColumn("Busy")
    slots = NumberColumn()


class TaskTable(Table):
    id = tables.Column("Task")
    step = tables.Column()
    server = tables.Column(default="any")
    status = StatusColumn("State")
    planned = NumberColumn()
    done = NumberColumn()
    failed = NumberColumn()


class EventTable(Table):
    at = tables.DateTimeColumn(verbose_name="Time", format="H:i:s")
    status = StatusColumn("Level")
    server = tables.Column()
    message = tables.Column()


class FailureTable(Table):
    label = tables.Column("Id")
    status = StatusColumn("Outcome")
    error = tables.Column("Reason")


class OutcomeTable(Table):
    id = tables.Column("Run", linkify=True)
    status = StatusColumn("State")
    created_at = tables.DateTimeColumn(verbose_name="Started")
    seconds = NumberColumn("Took")

    def render_seconds(self, value: float) -> str:
        return duration(value)


class ProcessTable(Table):
    name = tables.Column("Process")
    status = StatusColumn("State")
    run_id = tables.Column("Run", linkify=("run", [tables.A("run_id")]))
    error = tables.Column()

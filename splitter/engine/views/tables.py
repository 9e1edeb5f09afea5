import django_tables2 as tables
from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.kit.ui.columns import gauge
from console.kit.ui.tables import DurationColumn, NumberColumn, StatusColumn, Table
from splitter.engine import component
from splitter.engine.models import ChainRun, Run
from splitter.engine.runs.notices import undoing


def progress_bar(run: Run) -> SafeString:
    return gauge(run.percent, run.status.tone, "Progress")


def state_badges(run: Run | ChainRun) -> SafeString:
    """Shows the state and, beside it, whether the run has been undone."""
    if isinstance(run, Run) and (undone := undoing(run)):
        return format_html("{} {}", run.status.badge, undone.status.badge)
    return run.status.badge


class RunStateColumn(tables.Column):
    def render(self, record: Run | ChainRun) -> SafeString:
        return state_badges(record)


def in_units(count: int, run: Run) -> str:
    unit = component.of(run).unit
    return f"{count:,} {unit.removesuffix('s') if count == 1 else unit}"


def size_of(run: Run) -> str:
    return in_units(run.total, run)


def listed_size(run: Run) -> str:
    """A run that has yet to select its keys has no size."""
    return size_of(run) if run.total or run.ended_at else "–"


class RunTable(Table):
    id = tables.Column("Run", linkify=True)
    title = tables.Column("Work", linkify=True)
    status = RunStateColumn("State")
    percent = tables.Column("Progress")
    total = NumberColumn("Size")
    created_at = tables.DateTimeColumn(verbose_name="Started")
    seconds = DurationColumn("Took")

    def render_percent(self, record: Run) -> SafeString:
        return progress_bar(record)

    def render_total(self, record: Run) -> str:
        return listed_size(record)


class ActiveRunTable(RunTable):
    seconds = DurationColumn("Elapsed")


class ServerTable(Table):
    name = tables.Column("Server")
    status = StatusColumn("State")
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
    at = tables.DateTimeColumn(
        verbose_name="Time", format="H:i:s T", attrs={"td": {"class": "whitespace-nowrap"}}
    )
    status = StatusColumn("Level")
    server = tables.Column()
    message = tables.Column()


class FailureTable(Table):
    label = tables.Column("Id")
    status = StatusColumn("Outcome")
    error = tables.Column("Reason")


class OutcomeTable(Table):
    id = tables.Column("Run", linkify=True)
    status = RunStateColumn("State")
    created_at = tables.DateTimeColumn(verbose_name="Started")
    seconds = DurationColumn("Took")


class ProcessTable(Table):
    name = tables.Column("Process")
    status = StatusColumn("State")
    run_id = tables.Column("Run", linkify=("run", [tables.A("run_id")]))
    error = tables.Column("Remark")

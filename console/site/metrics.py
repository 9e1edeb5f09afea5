"""Prometheus metrics, read from PostgreSQL at each scrape, so any web process gives the same."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db.models import Count, Max, Q
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from console.kit import sql
from console.kit.endpoints import Bearer
from console.kit.models import Channel
from splitter.engine.models import Chain, Job, Run, Server, Task
from splitter.engine.states import RunState, ServerState, TaskState

LAST_MINUTE = """
    SELECT coalesce(sum(chunk.done), 0) / 60.0
    FROM engine_chunk chunk JOIN engine_step step ON step.id = step_id
    JOIN engine_run run ON run.id = step.run_id
    WHERE coalesce(run.ended_at, now()) > now() - interval '1 minute'
      AND finished_at > now() - interval '1 minute'
"""
BY_COMPONENT = """
    SELECT component_name, sum(done), sum(failed)
    FROM engine_task JOIN engine_run run ON run.id = run_id GROUP BY 1
"""


@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    if not Bearer("engine.view_run")(request):
        return HttpResponse(
            "Send an API token.", status=401, headers={"WWW-Authenticate": "Bearer"}
        )
    return HttpResponse(generate_latest(Figures()), content_type=CONTENT_TYPE_LATEST)


class Figures(Collector):
    def collect(self) -> Iterator[Metric]:
        rate = float(sql.fetch(LAST_MINUTE)[0][0])
        yield GaugeMetricFamily("loadsplitter_rows_per_second", "Over the last minute.", rate)
        done = CounterMetricFamily("loadsplitter_rows_done", "Rows done.", labels=["component"])
        rows = sql.fetch(BY_COMPONENT)
        for component, count, _ in rows:
            done.add_metric([component], float(count))
        yield done
        failed = {(component,): count for component, _, count in rows}
        yield _gauge("rows_failed", "Failed rows that no retry has saved.", ["component"], failed)

        runs = dict(Run.objects.order_by().values_list("state").annotate(Count("pk")))
        yield _gauge(
            "runs", "Runs by state.", ["state"], {(s,): runs.get(s, 0) for s in RunState.values}
        )
        waiting = Task.objects.filter(state=TaskState.QUEUED).count()
        yield GaugeMetricFamily("loadsplitter_tasks_waiting", "Tasks without a slot.", waiting)

        servers = list(Server.objects.with_status())
        states = {
            (state,): sum(each.state == state for each in servers) for state in ServerState.values
        }
        yield _gauge("servers", "Servers by state.", ["state"], states)
        yield _gauge(
            "slots",
            "Slots of live servers.",
            ["server"],
            {(s.name,): s.slots * s.live for s in servers},
        )
        yield _gauge(
            "slots_busy", "Slots in use.", ["server"], {(s.name,): s.busy for s in servers}
        )

        channels = {(each.name,): each.failures for each in Channel.objects.all()}
        yield _gauge("channel_failures", "Failed sendings in a row.", ["channel"], channels)
        last = Max("runs__ended_at", filter=Q(runs__state="succeeded"))
        successes = {
            (kind, name): ended.timestamp() if ended else 0
            for kind, model in (("job", Job), ("chain", Chain))
            for name, ended in model.objects.exclude(schedule="")
            .values_list("name")
            .annotate(last=last)
        }
        name = "schedule_last_success_timestamp_seconds"
        yield _gauge(name, "When it last succeeded, or 0.", ["kind", "name"], successes)


def _gauge(name: str, meaning: str, labels: list[str], values: Mapping[Any, Any]) -> Metric:
    gauge = GaugeMetricFamily(f"loadsplitter_{name}", meaning, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, float(value))
    return gauge

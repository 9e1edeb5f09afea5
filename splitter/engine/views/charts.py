"""The figures behind a run's page: its timeline, its throughput, and the time left."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Min, Q
from django.utils import timezone

from console.kit import sql
from splitter.engine.models import Attempt, Chunk, Run
from splitter.engine.runs import window
from splitter.engine.runs.summary import wait_of
from splitter.engine.states import Outcome, RunState

MAX_BARS = 600
BUCKETS = 48
RECENT_CHUNKS = 20
FEWEST_CHUNKS = 9
LEAST_STALL = timedelta(seconds=10)
LONGEST_SECONDS = 365 * 86400


@dataclass
class Bar:
    left: float
    width: float
    tone: str
    label: str
    title: str


@dataclass
class Lane:
    server: str
    rows: list[list[Bar]] = field(default_factory=list)

    def add(self, bar: Bar) -> None:
        for row in self.rows:
            if row[-1].left + row[-1].width <= bar.left + 1e-9:
                row.append(bar)
                return
        self.rows.append([bar])


@dataclass
class Throughput:
    rates: list[int]

    @property
    def peak(self) -> int:
        return max(self.rates, default=0)

    @property
    def heights(self) -> list[tuple[int, float]]:
        return [(rate, round(100 * rate / (self.peak or 1), 1)) for rate in self.rates]


def timeline(run: Run) -> list[Lane]:
    span = timedelta(seconds=max(run.seconds, 0.001))
    attempts = Attempt.objects.filter(task__run=run).select_related("task")
    # Rescues are the last to be dropped from a crowded timeline.
    rescued = Q(outcome__in=[Outcome.LOST, Outcome.CRASHED])
    shown = attempts.alias(rescued=rescued).order_by("-rescued", "-pk")[:MAX_BARS]
    lanes: dict[str, Lane] = {}
    for attempt in sorted(shown, key=lambda each: each.started_at):
        length = (attempt.ended_at or timezone.now()) - attempt.started_at
        outcome = Outcome(attempt.outcome) if attempt.outcome else None
        tone = outcome.tone if outcome else "busy"
        what = f"{attempt.task}, rescued" if tone == "bad" else str(attempt.task)
        lanes.setdefault(attempt.server, Lane(attempt.server)).add(
            Bar(
                left=100 * (attempt.started_at - run.created_at) / span,
                width=100 * length / span,
                tone="idle" if tone == "good" and not attempt.task.step_id else tone,
                label=what,
                title=f"{attempt.task}: {outcome.label if outcome else 'Running'}, "
                f"{length.total_seconds():.1f} s",
            )
        )
    return sorted(lanes.values(), key=lambda lane: lane.server)


def throughput(run: Run) -> Throughput:
    finished = Chunk.objects.filter(step__run=run, finished_at__isnull=False).count()
    if finished < FEWEST_CHUNKS:
        return Throughput([])
    # With fewer than a few chunks to a bucket, the chart would show commits and not a rate.
    buckets = min(BUCKETS, finished // 3)
    width = max(run.seconds, 0.001) / buckets
    rates, since = [0] * buckets, _first_work(run)
    for bucket, rows, until in sql.fetch(
        """SELECT least(floor(extract(epoch FROM finished_at - %s) / %s), %s)::int,
                  sum(done + failed), max(finished_at)
           FROM engine_chunk JOIN engine_step step ON step.id = step_id
           WHERE step.run_id = %s AND finished_at IS NOT NULL GROUP BY 1 ORDER BY 1""",
        [run.created_at, width, buckets - 1, run.pk],
    ):
        # From commit to commit, so that one chunk more or less in a bucket makes no spike.
        seconds = min(max((until - since).total_seconds(), width / 2), width * 2)
        rates[bucket], since = round(rows / seconds), until
    return Throughput(rates)


def pace(run: Run) -> tuple[float | None, float | None]:
    """Gives rows a second (lately while it runs, overall once it has ended), and the
    seconds left.
    """
    handled = run.done + run.failed
    if run.ended_at:
        return handled / run.seconds if handled and run.seconds else None, None
    if run.state != RunState.RUNNING or not handled:
        return None, None
    if (wait := wait_of(run)).reason and wait.reason != window.why_closed(run):
        return None, None
    chunks = Chunk.objects.filter(step__run=run, finished_at__isnull=False).order_by("-finished_at")
    recent: list[Any] = list(chunks.values_list("finished_at", "size")[: RECENT_CHUNKS + 1])
    since: datetime = recent.pop()[0] if len(recent) > RECENT_CHUNKS else _first_work(run)
    now = timezone.now()
    worked = run.hours.between(since, now) if run.hours else now - since
    if not recent or _has_stalled(run, recent[0][0], worked, len(recent)):
        return None, None
    rate = sum(size for _, size in recent) / max(worked.total_seconds(), 0.001)
    left = (run.total - handled) / rate
    if run.hours:
        left = (
            run.hours.add(now, timedelta(seconds=min(left, LONGEST_SECONDS))) - now
        ).total_seconds()
    # Outside its window nothing moves, but the time left allows for that.
    return None if wait.reason else rate, left


def _has_stalled(run: Run, last_commit: datetime, worked: timedelta, chunks: int) -> bool:
    """Says whether the next commit is long overdue, going by the recent ones."""
    now = timezone.now()
    silence = run.hours.between(last_commit, now) if run.hours else now - last_commit
    return silence > max(LEAST_STALL, 5 * (worked - silence) / chunks)


def _first_work(run: Run) -> datetime:
    attempts = Attempt.objects.filter(task__run=run, task__step__isnull=False)
    return attempts.aggregate(first=Min("started_at"))["first"]

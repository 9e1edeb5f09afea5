"""Reads point blocks, and adds awards to them or to their system records."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date

from django.db import transaction
from django.db.models import Sum

from console.kit import sql
from console.kit.models import Notification
from console.kit.outbox import notify
from loyalty.models import PointBlock, SystemRecord
from loyalty.rules.batching import Batching, Pending, book
from loyalty.rules.pool import Pool, Stock
from splitter.engine.models import Task

# In drawing order. One statement, so that a synchronisation is seen whole or not at all.
READ = """
    SELECT b.id, program_id, partner_id, points, b.used, active, start_date, end_date, low_percent,
           coalesce(own.used, 0), coalesce(own.count, 0),
           (SELECT coalesce(sum(used), 0)::bigint FROM loyalty_systemrecord WHERE block_id = b.id)
    FROM loyalty_pointblock b
    LEFT JOIN loyalty_systemrecord own ON own.block_id = b.id AND own.attempt_id = %s
    WHERE {which} = ANY(%s::bigint[]) ORDER BY sequence, end_date, b.id
"""
LOCK = """
    SELECT id FROM loyalty_pointblock WHERE program_id = ANY(%s::bigint[])
    ORDER BY id FOR NO KEY UPDATE
"""
# One update for each, as the preferences promise. In a loop, it is planned only once.
ADD = """
    DO $$ DECLARE given record; BEGIN
        FOR given IN SELECT * FROM unnest(%s::bigint[], %s::bigint[]) AS each (id, points) LOOP
            UPDATE loyalty_pointblock SET used = used + given.points WHERE id = given.id;
        END LOOP;
    END $$
"""
KEEP = """
    INSERT INTO loyalty_systemrecord (block_id, attempt_id, used, count) VALUES (%s, %s, %s, %s)
    ON CONFLICT (block_id, attempt_id) DO UPDATE SET used = excluded.used, count = excluded.count
"""
DROP = "DELETE FROM loyalty_systemrecord WHERE block_id = %s AND attempt_id = %s"


class View:
    """The blocks of some programs at one moment. Only a locked view may be saved."""

    def __init__(self, programs: Collection[int], attempt: int | None, locked: bool) -> None:
        self.attempt = attempt
        self.own: dict[int, Pending] = {}
        self.others: dict[int, int] = {}
        self._alarms: dict[int, int] = {}
        which, keys = "program_id", list(programs)
        if locked:
            # Read apart: a statement that waited for a lock would see records from before it.
            which, keys = "b.id", [key for (key,) in sql.fetch(LOCK, [keys])]
        stocks = []
        for row in sql.fetch(READ.format(which=which), [attempt, keys]):
            key, program, partner, points, used, active, first, last, low, own, count, pending = row
            remaining, days = points - used - pending, (first or date.min, last or date.max)
            stocks.append(Stock(key, (program, partner), points, remaining, active, *days))
            self.others[key] = pending - own
            if count:
                self.own[key] = Pending(own, count)
            if remaining * 100 >= low * points:
                self._alarms[key] = low * points
        self.pool = Pool(stocks)

    def save(self, batching: Batching) -> int:
        """Stores what was drawn from the pool, and returns the number of block updates."""
        had_record = set(self.own)
        booking = book(self.pool, batching, self.own, self.others)
        _add(booking.updates)
        if booking.swept:
            SystemRecord.objects.filter(block__in=booking.swept).delete()
        for block in {block for block, _, _ in self.pool.changes}:
            if record := booking.own.get(block):
                sql.execute(KEEP, [block, self.attempt, record.used, record.count])
            elif block in had_record:
                sql.execute(DROP, [block, self.attempt])
        for block, level in self._alarms.items():
            if self.pool.blocks[block].remaining * 100 < level:
                _warn(self.pool.blocks[block])
        return len(booking.updates)


@transaction.atomic
def synchronise(run: int, only_ended: bool = False) -> None:
    """Adds a run's system records to their blocks. Safe to call from anywhere, or at once."""
    records = SystemRecord.objects.filter(attempt__task__run=run)
    if only_ended:
        records = records.filter(attempt__ended_at__isnull=False)
    if not records.exists():
        return
    planner = Task.objects.select_for_update(no_key=True).get(run=run, step=None)
    blocks = list(records.values_list("block", flat=True))
    PointBlock.objects.filter(pk__in=blocks).lock()
    # By id, because more attempts may end between the sum and the deletion.
    held = list(records.filter(block__in=blocks).values_list("pk", flat=True))
    records = SystemRecord.objects.filter(pk__in=held)
    updates = list(records.values_list("block").annotate(Sum("used")))
    _add(updates)
    records.delete()
    count(planner, block_updates=len(updates))


def count(task: Task, **more: int) -> None:
    """Adds to a locked task's counters, in the transaction that did the work, so that a crash loses
    no count.
    """
    task.counters = Counter(task.counters)
    task.counters.update(more)
    task.save(update_fields=["counters"])


def _add(updates: Sequence[tuple[int, int]]) -> None:
    if updates:
        sql.execute(ADD, [sql.array(column) for column in zip(*updates, strict=True)])


def _warn(stock: Stock) -> None:
    block = PointBlock.objects.get(pk=stock.id)
    notify(
        Notification(
            level=Notification.Level.WARNING,
            subject=f"The point block {block} is low",
            body=f"{stock.remaining:,} of its {stock.points:,} points are left.",
            path=block.get_absolute_url(),
        )
    )

"""The SLA agent on 1, 2 and 8 processes, beside the vendor's scheme: retrieve a list, then lock.

Both sides use the default preferences, never sleep, and give an event the same effects through
the same function: urgency, a row in the table of events, and a notification.
"""

import multiprocessing
import time
from statistics import median

from django.db import connection, transaction
from django.urls import reverse

from console.kit import sql
from console.kit.config import config_file
from console.kit.models import Notification
from sla import store
from sla.escalation import firing
from sla.escalation.interval import Settings, catch_up, run_interval
from sla.models import Event, ServiceLevel
from sla.rules.case import TYPES
from tests.benchmarks.measure import report, settle, timed

TARGETS = {2: 25, 8: 10}
RULE = {
    "name": "Support",
    "goal": {"after": "2h", "urgency": 20},
    "deadline": {"after": "8h", "urgency": 30, "reassign": "duty-manager"},
    "late": {"every": "4h", "times": 3},
}
# Each due assignment has one due event: half of them a goal, 30% a deadline and 20% a late one.
GENERATE = """
    INSERT INTO sla_assignment (
        key, service_level_id, start, assignee, given_assignee, escalated, goal, deadline,
        next_late, pauses, urgency, goal_fired, deadline_fired, lates_fired, failures, error,
        next_type, wake_at, fired_until)
    SELECT 'T' || n, %(level)s, start, 'desk', 'desk', false, start + '2h', start + '8h',
           start + '12h', '{}', 10, hours > 2, hours > 8, 0, 0, '',
           CASE hours WHEN 2 THEN 'goal' WHEN 8 THEN 'deadline' ELSE 'late' END, due,
           CASE WHEN hours > 8 THEN start + '8h' END
    FROM generate_series(1, %(count)s) AS n,
         LATERAL (SELECT (ARRAY[2, 2, 2, 2, 2, 8, 8, 8, 12, 12])[1 + n / 5 %% 10] AS hours,
                         now() + (60 + abs(hashint4(n) %% 1800)) * interval '1s'
                             + CASE WHEN %(due)s AND n %% 5 = 0 THEN interval '-1h'
                                    ELSE interval '1h' END AS due) AS event,
         LATERAL (SELECT due - hours * interval '1h' AS start) AS began
"""
RESTORE = """
    TRUNCATE sla_event, sla_interval, kit_notification, kit_delivery;
    UPDATE sla_assignment a
    SET (urgency, goal_fired, deadline_fired, lates_fired, next_late, next_type, wake_at) = (
        10, was.goal_fired, was.deadline_fired, 0, was.next_late, was.next_type, was.wake_at),
        fired_until = CASE WHEN was.deadline_fired THEN a.deadline END
    FROM was WHERE a.id = was.id AND a.urgency > 10
"""
RETRIEVE = """
    SELECT id FROM sla_assignment WHERE next_type = %s AND wake_at <= statement_timestamp()
    ORDER BY wake_at, id LIMIT %s
"""
LOCK = """
    WHERE id = %s AND next_type = %s AND wake_at <= statement_timestamp()
    FOR NO KEY UPDATE SKIP LOCKED
"""


def main(cluster, services, count="1000000", seconds="8"):
    """Each race lasts `seconds`, but the product's 8 agents work off the whole backlog."""
    count, seconds = int(count), float(seconds)
    config_file.apply({"service_levels": [RULE]})
    generate(1000, due=False)
    small = idle_interval()
    sql.execute("TRUNCATE sla_assignment CASCADE")
    generate(count, due=True)
    due = sql.execute("CREATE TABLE was AS SELECT * FROM sla_assignment WHERE wake_at <= now()")
    print(f"  {count:,} assignments, {due:,} due")
    for agents in (1, 2, 8):
        theirs, wasted = race(retrieve_then_lock, agents, seconds)
        ours, collisions = race(product, agents, 3600 if agents == 8 else seconds)
        who = f"{agents} agent{'s' * (agents > 1)}"
        report(f"{who}, retrieve then lock", f"{theirs:,.0f} a second, {wasted:,} collisions")
        figure = f"{ours:,.0f} a second, {collisions:,} collisions"
        report(f"{who}, the product", figure, "none", not collisions)
        target = TARGETS.get(agents, 0)
        ratio = ours / theirs
        report(f"{who}, their ratio", f"{ratio:.1f}×", target and f"{target}×", ratio >= target)
    assert Event.objects.count() == Notification.objects.count() == due
    large = idle_interval()
    report(f"idle interval, 1,000 and {count:,} assignments", f"{small:.2f} ms; {large:.2f} ms")
    report("their ratio", f"{large / small:.2f}×", "the same", large < 1.25 * small)


def generate(count, due):
    level = ServiceLevel.objects.get().pk
    sql.execute(GENERATE, {"level": level, "count": count, "due": due})


def idle_interval():
    settle()
    times = []
    for _ in range(500):
        with timed() as clock:
            assert not run_interval("idle", Settings.read()).processed
        times.append(clock.seconds * 1000)
    return median(times)


def product(node, until):
    """A collision would be an assignment that is taken and then not fired."""
    taken = processed = 0
    claim = firing.claim

    def counting_claim(*arguments):
        nonlocal taken
        taken += len(cases := claim(*arguments))
        return cases

    firing.claim = counting_claim
    while time.monotonic() < until:
        fired, go_on = catch_up(node, Settings.read())
        processed += fired
        if not go_on:
            break
    return processed, taken - processed


def retrieve_then_lock(node, until):
    """A collision is an assignment on the list that another agent holds, or has already fired."""
    processed = collisions = 0
    while time.monotonic() < until:
        settings, rules, before = Settings.read(), store.rules(), processed + collisions
        for type in TYPES:
            enough = processed + settings.process
            for (pk,) in sql.fetch(RETRIEVE, [type, settings.retrieve]):
                with transaction.atomic():
                    if cases := store.select(LOCK, [pk, type]):
                        firing.fire(cases, rules)
                processed, collisions = processed + len(cases), collisions + (not cases)
                if processed == enough:
                    break
        if processed + collisions == before:
            break
    return processed, collisions


def race(scheme, agents, seconds):
    """Events a second, and collisions, from the same backlog each time."""
    sql.execute(RESTORE)
    settle()
    reverse("admin:index")  # Loads the URLs before the fork, as a worker does.
    connection.close()
    context = multiprocessing.get_context("fork")
    with context.Pool(agents) as pool, timed() as clock:
        nodes = [(f"node {n}", time.monotonic() + seconds) for n in range(agents)]
        processed, collisions = map(sum, zip(*pool.starmap(scheme, nodes, 1), strict=True))
    return processed / clock.seconds, collisions

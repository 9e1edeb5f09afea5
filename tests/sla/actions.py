"""A user's module of actions."""

import os
import time
from contextlib import suppress

from django.db import DatabaseError

from console.kit import sql
from sla.actions import action


@action("count")
def count(escalation):
    sql.execute(
        """INSERT INTO counting_item (id, value) VALUES (%s, 1)
           ON CONFLICT (id) DO UPDATE SET value = counting_item.value + 1""",
        [int(escalation.assignment[1:])],
    )
    if os.environ.get("STALL"):
        sql.execute("SELECT 'stalled'")
        time.sleep(600)


@action("fail")
def fail(escalation):
    count(escalation)
    raise RuntimeError(f"No line for {escalation.type} at urgency {escalation.urgency}")


@action("swallow")
def swallow(escalation):
    with suppress(DatabaseError):
        sql.execute("SELECT 1 / 0")


@action("hang")
def hang(escalation):
    count(escalation)
    sql.execute("SELECT pg_sleep(600)")


@action("die")
def die(escalation):
    count(escalation)
    os._exit(1)

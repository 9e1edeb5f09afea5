"""The engine's intervals. All are multiples of one setting, so that tests can shrink them."""

from datetime import timedelta

from django.conf import settings

HEARTBEAT: float = settings.HEARTBEAT_SECONDS
TICK = HEARTBEAT / 2
"""How often housekeeping looks around."""
MISSED_BEATS = 5
DEAD_AFTER = timedelta(seconds=HEARTBEAT * MISSED_BEATS)
FAIR_SLICE = HEARTBEAT
"""How long a task keeps its slot before it shares it with runs of the same priority."""
LONGEST_SLEEP = HEARTBEAT * 30


def back_off(retries: int) -> float:
    return min(HEARTBEAT / 10 * 2 ** min(retries, 10), HEARTBEAT * 15)

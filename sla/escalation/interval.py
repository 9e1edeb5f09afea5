"""The agent's intervals."""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from console.kit import sql
from console.kit.config.system_preference import Preference
from console.kit.models import PreferenceValue
from sla import preferences, store
from sla.escalation import firing
from sla.escalation.gate import Gate
from sla.escalation.user_actions import ActionBatch
from sla.rules.case import TYPES
from splitter.engine.db.sessions import brief_transaction

# A transaction costs as much as thirty events, so intervals that would follow at once are merged.
MOST_MERGED_EVENTS = 1000
SECONDS_OF_CATCHING_UP = 1
# One probe of the index for each type, however many assignments there are.
LOG = """
    INSERT INTO sla_interval (node, ended, seconds, goal, deadline, late, failed, merged, backlog)
    SELECT %s, statement_timestamp(), %s, %s, %s, %s, %s, %s, count(due.wake_at) > 0
    FROM unnest(%s::text[]) AS type, LATERAL (
        SELECT wake_at FROM sla_assignment
        WHERE next_type = type AND wake_at <= statement_timestamp()
        ORDER BY wake_at LIMIT 1) AS due
    RETURNING backlog
"""


class Settings(NamedTuple):
    enabled: bool
    servers: str
    process: int
    retrieve: int
    refresh: bool
    catch_up: bool
    timeout: int

    @classmethod
    def read(cls) -> "Settings":
        stored = {
            each.name: each for each in PreferenceValue.objects.filter(name__startswith="SLA")
        }
        wanted: list[Preference[Any]] = [
            *(preferences.ENABLED, preferences.SERVERS, preferences.TO_PROCESS),
            *(preferences.TO_RETRIEVE, preferences.REFRESH, preferences.CATCH_UP),
            preferences.ACTION_TIMEOUT,
        ]
        return cls._make(each.resolve(stored.get(each.name))[0] for each in wanted)

    def runs_on(self, server: str) -> bool:
        return self.enabled and preferences.is_listed(server, self.servers)


@dataclass
class Turn:
    settings: Settings
    merged: int = 1
    """How many intervals it stands for."""
    has_met_actions: bool = False
    fired: dict[str, int] = field(default_factory=lambda: dict.fromkeys(TYPES, 0))
    failed: int = 0
    backlog: bool = False
    hung_levels: set[int] = field(default_factory=set)
    """Passed over for the rest of the interval, or one dead service would use it all up."""
    gate: Gate = field(default_factory=Gate)

    @property
    def processed(self) -> int:
        return sum(self.fired.values())

    @property
    def go_on(self) -> bool:
        """A back-off is progress too: it uncovers the events that waited behind it."""
        return self.settings.catch_up and self.backlog and self.processed + self.failed > 0


def catch_up(node: str, settings: Settings) -> tuple[int, bool]:
    """Runs an interval and, for about a second, those that follow it at once.

    Returns how many events it fired, and whether the next interval follows at once too.
    """
    until = time.monotonic() + SECONDS_OF_CATCHING_UP
    turn = run_interval(node, settings)
    processed, most = turn.processed, max(MOST_MERGED_EVENTS // settings.process, 1)
    while turn.go_on and not turn.has_met_actions and time.monotonic() < until:
        turn = run_interval(node, settings, min(turn.merged * 4, most))
        processed += turn.processed
    return processed, turn.go_on or (turn.merged > 1 and turn.has_met_actions)


def run_interval(node: str, settings: Settings, merged: int = 1) -> Turn:
    began, turn = time.monotonic(), Turn(settings, merged)
    for type in TYPES:
        _work_off(type, turn)
    figures = [time.monotonic() - began, *turn.fired.values(), turn.failed, merged]
    turn.backlog = sql.fetch(LOG, [node, *figures, list(TYPES)])[0][0]
    return turn


def _work_off(type: str, turn: Turn) -> None:
    settings = turn.settings
    process, retrieve = settings.process * turn.merged, settings.retrieve * turn.merged
    places = retrieve
    while count := min(places, process - turn.fired[type]):
        before = turn.fired[type]
        if not (taken := _take(type, count, turn)):
            return
        refreshed = settings.refresh and turn.fired[type] > before
        places = retrieve if refreshed else places - taken


def _take(type: str, count: int, turn: Turn) -> int:
    """Fires up to `count` events, and returns how many places on the list that used."""
    due = turn.gate.narrow(firing.due(type, turn.hung_levels, among_them=False), count)
    with brief_transaction():
        if not (cases := firing.claim(due, count)):
            return 0
        # Read under the locks, so that they are no older than the assignments' times.
        rules = store.rules({case.service_level_id for case in cases})
        acting = {level for level, rule in rules.items() if rule.steps[type].action}
        if plain := [case for case in cases if case.service_level_id not in acting]:
            firing.fire(plain, rules)
    turn.fired[type] += len(plain)
    if acting:
        turn.has_met_actions = True
        if turn.merged > 1:
            return 0  # Actions may be slow, so they are left to single intervals.
        due = firing.due(type, acting, among_them=True)
        actions = ActionBatch(due, turn.gate, len(cases) - len(plain), turn.settings.timeout)
        actions.run()
        turn.fired[type] += actions.fired
        turn.failed += actions.failed
        if actions.hung_level:
            turn.hung_levels.add(actions.hung_level)
            return len(plain) + actions.fired + actions.failed
    return len(cases)

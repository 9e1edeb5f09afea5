"""Lets an event of a linked ticket fire only once the ticket's row has been read again."""

from collections import Counter, defaultdict

from console.kit import sql
from splitter.links.sync import rereading

# A row that has changed is taken in and read once more. One that keeps changing waits.
MOST_READINGS = 3
ITS_ROW = """links_row known WHERE known.link_id = ANY('{links}')
             AND known.key = a.key COLLATE "C" AND known.hash IS NOT NULL"""


class Gate:
    """It lasts for one interval, and what it holds back is tried again in the next."""

    def __init__(self) -> None:
        self._links = {link.pk: link for link in rereading.links_of("sla-assignments")}
        self._reachable = set(self._links)
        self._held: set[int] = set()

    def narrow(self, due: str, count: int) -> str:
        """Narrows the condition for due assignments to those whose events may fire now.

        It asks the sources, and so must not be called while assignments are locked.
        """
        if not self._links:
            return due
        readings: Counter[int] = Counter()
        cleared: set[int] = set()
        while not cleared and (waiting := self._waiting(due, count)):
            for link, tickets in waiting.items():
                if not (found := rereading.reread(self._links[link], list(tickets))):
                    self._reachable.discard(link)
                    continue
                readings.update(tickets.values())
                cleared.update(tickets[key] for key in found.unchanged)
                self._held.update(tickets[key] for key in found.unfit)
            self._held.update(
                id for id in readings.keys() - cleared if readings[id] >= MOST_READINGS
            )
        is_linked = f"EXISTS (SELECT FROM {ITS_ROW.format(links=sql.array(self._links))})"
        return f"{due} AND (id = ANY('{sql.array(cleared - self._held)}') OR NOT {is_linked})"

    def _waiting(self, due: str, count: int) -> dict[int, dict[str, int]]:
        """Gives the first due tickets by link, each with its key and its id."""
        found = sql.fetch(
            f"""SELECT link_id, a.key, a.id FROM sla_assignment a,
                LATERAL (SELECT link_id FROM {ITS_ROW.format(links=sql.array(self._reachable))}
                         LIMIT 1) AS linked
                WHERE {due} AND a.id <> ALL('{sql.array(self._held)}')
                ORDER BY wake_at, a.id LIMIT {count}"""
        )
        waiting: dict[int, dict[str, int]] = defaultdict(dict)
        for link, key, id in found:
            waiting[link][key] = id
        return waiting

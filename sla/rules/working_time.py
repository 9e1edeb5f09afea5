"""An assignment's time, around the clock or by a calendar. Every moment is in UTC."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from console.kit.hours.arithmetic import NONE, Hours, Span


class Clock(NamedTuple):
    """An assignment's time: its calendar's hours, less its pauses, which are in order."""

    hours: Hours | None = None
    pauses: Sequence[Span] = ()

    def between(self, start: datetime, end: datetime) -> timedelta:
        paused = (self._count(max(start, since), min(end, until)) for since, until in self.pauses)
        return self._count(start, end) - sum(paused, NONE)

    def add(self, start: datetime, length: timedelta) -> datetime:
        for since, until in self.pauses:
            if length <= (before := self._count(start, since)):
                break
            start, length = max(start, until), length - before
        return self.hours.add(start, length) if self.hours else start + length

    def _count(self, start: datetime, end: datetime) -> timedelta:
        return self.hours.between(start, end) if self.hours else max(end - start, NONE)

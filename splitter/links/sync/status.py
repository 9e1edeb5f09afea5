"""How a link stands, as its page, its list and the dashboard tell it."""

from dataclasses import dataclass
from functools import cached_property

from console.kit.ui.status import Status
from splitter.engine.models import Run
from splitter.engine.models.run import RunQuerySet
from splitter.links.models import Link
from splitter.links.sync import outcome


class State(Status):
    NEW = "new", "idle", "Not synced yet"
    SYNCING = "syncing", "busy", "Syncing"
    PAUSED = "paused", "warn", "Paused"
    IN_STEP = "in_step", "good", "In step"
    DIFFERS = "differs", "warn", "Needs a look"
    STOPPED = "stopped", "bad", "Stopped"


@dataclass
class LinkStatus:
    link: Link

    @property
    def runs(self) -> RunQuerySet:
        return Run.objects.filter(link_sync__link=self.link).defer("frozen")

    @cached_property
    def active(self) -> Run | None:
        return self.runs.filter(ended_at=None).first()

    @cached_property
    def stopped(self) -> Run | None:
        """The last sync that has ended, if an error stopped it and nothing has succeeded since."""
        ended = self.runs.exclude(ended_at=None)
        since = self.link.standing.in_step_at
        for run in (ended.filter(link_sync__takes_in=True).first(), ended.first()):
            if not (run and run.ended_at and run.error) or run.dismissed:
                continue
            if not (since and since > run.ended_at):
                return run
        return None

    @property
    def problem(self) -> str:
        return self.link.standing.problem or (self.stopped.error if self.stopped else "")

    @cached_property
    def conflicts(self) -> int:
        return outcome.conflicts(self.link.pk).count()

    @cached_property
    def bad_rows(self) -> int:
        return outcome.bad_rows(self.link.pk).count()

    @property
    def state(self) -> State:
        if self.active and not self.link.standing.problem:
            return State.PAUSED if self.active.is_at_rest else State.SYNCING
        if self.problem:
            return State.STOPPED
        if not self.link.standing.in_step_at:
            return State.NEW
        return State.DIFFERS if self.conflicts or self.bad_rows else State.IN_STEP

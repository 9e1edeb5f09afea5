"""Whatever the order of events, nothing that either side wrote is lost without being listed."""

import random

import pytest

from splitter.links.rules import cells
from splitter.links.rules.cells import LISTED, Cell, Seen, Sent, State

VALUES = [None, "a", "b", "c"]


class World:
    def __init__(self, chance, can_take):
        self.chance, self.can_take = chance, can_take
        self.theirs = self.ours = self.sent = None
        self.cell = Cell()
        self.unseen = False
        """The table holds a value of the application's that we have neither taken nor had."""

    def they_write(self):
        # A change back to what we last sent, or else saw, cannot be told from no change.
        known = {self.theirs, self.sent.ours if self.sent else self.cell.theirs.text}
        if self.cell.state != State.AGREED:
            known.add(self.cell.theirs.text)
        self.theirs, self.unseen = self.chance.choice([v for v in VALUES if v not in known]), True

    def we_write(self):
        self.ours = self.chance.choice(VALUES)

    def read(self):
        seen = Seen(self.theirs)
        self.cell = cells.recognise(self.cell, seen, self.sent)
        if cells.is_news(self.cell, seen):
            if self.can_take and cells.is_taken(self.cell, seen, self.ours, False):
                assert self.unseen, "Our own write was taken for the application's."
                self.ours = self.theirs
            is_chosen = self.cell.state == State.TO_TAKE and self.cell.theirs == seen
            self.cell = cells.after_reading(self.cell, seen, self.ours, False, False)
            self.unseen &= not (is_chosen or self.ours == self.theirs)

    def write(self, crashes=False):
        seen = Seen(self.theirs)
        cell = cells.catch_up(self.cell, seen, self.sent, True) if self.sent else self.cell
        if cells.is_due(cell, self.ours):
            self.unseen &= self.theirs != self.ours
            if not (
                cell := cells.instead_of_writing(cell, seen, self.ours, self.theirs == self.ours)
            ):
                assert not self.unseen, "The application's value was overwritten."
                self.theirs = self.ours
                cell = cells.after_writing(Seen(self.ours), self.ours)
                if crashes:
                    self.sent = Sent(self.ours, cell.theirs)
                    return
        self.cell, self.sent = cell, None

    def crash(self):
        self.write(crashes=True)

    def pick_ours(self):
        if self.cell.state in LISTED:
            self.cell = self.cell._replace(state=State.DUE)
            self.unseen &= self.theirs != self.cell.theirs.text


@pytest.mark.parametrize("can_take", [True, False])
def test_no_order_of_events_overwrites_or_loses_a_value(can_take):
    steps = ["they_write", "we_write", "we_write", "read", "write", "crash", "pick_ours"]
    for seed in range(3000):
        world = World(chance := random.Random(seed), can_take)
        for _ in range(15):
            getattr(world, chance.choice(steps))()
        world.read(), world.write()
        assert (world.ours == world.theirs) == (world.cell.state not in LISTED), seed

"""Decides, for one value that is written back, whose change counts.

Both sides are compared with what they were when they last agreed. All values are texts, and each
side has its own spelling: a balance of 100 may be 100.00 in the table.
"""

from enum import StrEnum
from typing import NamedTuple

Text = str | None

BOTH_CHANGED = "Both have changed since they last agreed."
THEY_CHANGED = "The application has changed it."
WAS_THERE = "The table had another value when it was first read."
WHOSE = "After a restore or failover, it may be our own."
MAY_BE_LOST = "After a restore or failover, our write may have been lost."
DOUBTS = (WHOSE, MAY_BE_LOST)
"""The reasons for which a value is taken only if a user chooses it."""


BETWEEN_ROWS = " | "
"""Joins the values of a key whose rows disagree."""


class State(StrEnum):
    AGREED = "agreed"
    DUE = "due"
    """Ours is to be written, although it has not changed."""
    TO_TAKE = "to take"
    """A user has chosen the table's value."""
    IN_DOUBT = "in doubt"
    """The texts differ. Only the column's type can tell whether the values do."""
    CONFLICT = "conflict"
    REFUSED = "refused"
    """The source did not take our value."""
    ABSENT = "absent"
    """The row was gone when our value was to be written."""


LISTED = (State.IN_DOUBT, State.CONFLICT, State.REFUSED)


class Seen(NamedTuple):
    """A value in the table, with its part of the row's hash."""

    text: Text = None
    hash: int = 0


class Cell(NamedTuple):
    """Where none is stored, both sides are empty."""

    theirs: Seen = Seen()
    """The table's value when it was last read or written."""
    agreed: Text = None
    """Our value when the two last agreed."""
    ours: Text = None
    """Our value when it was last compared with the table."""
    state: State = State.AGREED
    reason: str = ""
    is_initial: bool = False
    """Whether the table's value is still the one that the link first found."""
    is_written: bool = False
    """Whether it is still one that we wrote."""


class Sent(NamedTuple):
    """A write of ours that the source may have committed, although we never recorded it."""

    ours: Text
    theirs: Seen
    transaction: int = 0


def agree(theirs: Seen, ours: Text) -> Cell:
    return Cell(theirs, ours, ours)


def after_writing(theirs: Seen, ours: Text) -> Cell:
    return Cell(theirs, ours, ours, is_written=True)


def recognise(cell: Cell, theirs: Seen, sent: Sent | None) -> Cell:
    """Catches up with our own write, so that it is not taken for the application's change."""
    if sent and sent.theirs.text == theirs.text != cell.theirs.text:
        return after_writing(theirs, sent.ours)
    return cell


def catch_up(cell: Cell, theirs: Seen, sent: Sent, was_committed: bool) -> Cell:
    """Also notices that the application has put back what such a write had replaced.

    In any other state, that value is a placeholder or one that a user has chosen to replace.
    """
    is_put_back = was_committed and theirs.text == cell.theirs.text != sent.theirs.text
    if is_put_back and cell.state == State.AGREED:
        return cell._replace(state=State.IN_DOUBT, reason=BOTH_CHANGED)
    return recognise(cell, theirs, sent)


def is_news(cell: Cell, theirs: Seen) -> bool:
    """Says whether reading the table's value leaves anything to decide."""
    return theirs.text != cell.theirs.text or cell.state not in (State.AGREED, State.DUE)


def is_taken(cell: Cell, theirs: Seen, ours: Text, is_first: bool) -> bool:
    """Says whether the table's value becomes ours, for a field that can take one."""
    is_unchanged = theirs.text == cell.theirs.text
    if theirs.text == ours or (is_unchanged and cell.state in (State.REFUSED, State.ABSENT)):
        return False
    if is_unchanged and cell.reason in DOUBTS:
        return False
    return is_first or cell.state == State.TO_TAKE or ours == cell.agreed


def has_new_row(cell: Cell, theirs: Seen, default: Text) -> bool:
    """Says whether the key has only gained a row, which has the column's default."""
    values = sorted(filter(None, {cell.theirs.text, default}))
    is_both = len(values) > 1 and theirs.text == BETWEEN_ROWS.join(values)
    return is_both and cell.state in (State.AGREED, State.DUE)


def after_reading(
    cell: Cell, theirs: Seen, ours: Text, is_first: bool, is_placeholder: bool, reason: str = ""
) -> Cell:
    """Gives the cell once the table's value has been taken, or could not be."""
    is_unchanged = theirs.text == cell.theirs.text
    if theirs.text == ours or (is_unchanged and cell.state == State.TO_TAKE):
        return agree(theirs, ours)
    if is_unchanged and cell.state in (State.REFUSED, State.ABSENT):
        return cell._replace(theirs=theirs, state=State.DUE, reason="")
    if is_unchanged:
        return cell._replace(theirs=theirs)
    if is_first and is_placeholder:
        return Cell(theirs, None, ours, State.DUE)
    usual = WAS_THERE if is_first else THEY_CHANGED if ours == cell.agreed else BOTH_CHANGED
    return Cell(theirs, cell.agreed, ours, State.IN_DOUBT, reason or usual, is_first)


def is_due(cell: Cell, ours: Text) -> bool:
    """Says whether writing back has to look at the table."""
    if cell.state == State.TO_TAKE:
        return False
    return ours != cell.ours or cell.state not in (State.AGREED, State.CONFLICT)


def instead_of_writing(cell: Cell, theirs: Seen, ours: Text, is_same: bool) -> Cell | None:
    """Gives what becomes of a due cell whose row is locked. None if ours is to be written."""
    if is_same:
        return agree(theirs, ours)
    if theirs.text != cell.theirs.text:
        return Cell(theirs, cell.agreed, ours, State.CONFLICT, BOTH_CHANGED)
    if cell.state in (State.IN_DOUBT, State.CONFLICT):
        return cell._replace(ours=ours, state=State.CONFLICT)
    return None

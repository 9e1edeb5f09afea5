"""What the application has done to a column that we write to."""

import json
from collections.abc import Collection

from console.kit import sql
from console.kit.sql import identifier, literal
from splitter.engine.keys import Keys
from splitter.imports.file_rows import FIELD_TYPES
from splitter.links.linkage import Taken
from splitter.links.rules import cells
from splitter.links.rules.cells import Cell, Seen, State
from splitter.links.sync.landing import Landing
from splitter.links.sync.mirror import Known, Mirror
from splitter.links.tables.keys import keys_of
from splitter.links.tables.mapping import Written


class ReadBack:
    """One field of one chunk. It is asked before the rows are checked and loaded, and after."""

    def __init__(
        self, mirror: Mirror, written: Written, landing: Landing, known: dict[str, Known]
    ) -> None:
        self.mirror, self.table, self.field = mirror, mirror.table, written.field
        self.is_mapped, self.known, self.blank = written.is_mapped, known, self.table.blank(written)
        self.theirs, self.buckets = landing.theirs(written)
        good = landing.keys().difference(landing.bad).intersection(known) if known else set()
        self.stored = mirror.cells(self.field, keys_of(list(good))) if good else {}
        self.buckets |= {key: known[key].bucket for key in good}
        sent, default = mirror.sent(self.field, good), self.table.defaults.get(self.field)
        self.cells: dict[str, Cell] = {}
        for key in {**self.theirs, **self.stored, **sent}:
            theirs = self.theirs.setdefault(key, Seen())
            cell = cells.recognise(self.stored.get(key, Cell()), theirs, sent.get(key))
            if default and cells.has_new_row(cell, theirs, default):
                cell = cell._replace(theirs=theirs, state=State.DUE)
            self.cells[key] = cell
        self.news = [
            key for key, cell in self.cells.items() if cells.is_news(cell, self.theirs[key])
        ]
        self._taken: dict[str, Taken] = {}
        self._reasons: dict[int, str] = {}
        """By stored row, why it has not taken the table's value."""
        self.changed = 0
        """How many stored rows have taken a value in a way that the import does not count."""

    def before_checking(self, keys: Keys) -> None:
        """Leaves in the import only the values that are to become ours."""
        if not self.is_mapped:
            return
        self._taken = self._to_take(self.table.stored.read([self.field], keys_of(self.news)))
        neutral = self.table.linkage.neutral.get(self.field, self.field)
        field = next(each for each in self.table.kind.fields if each.name == self.field)
        found = self.table.stored.read([neutral], keys)
        # An empty value that is read for the first time is the table's as much as any other.
        left = self._taken.keys() | filter(self._is_first, found.keys() - self.cells.keys())
        values = {key: value for key, (_, value) in found.items() if key not in left}
        lines = sql.fetch("SELECT line, key FROM link_rows")
        by_line = literal(json.dumps({line: values[key] for line, key in lines if key in values}))
        value = f"({by_line}::jsonb ->> line::text)::{FIELD_TYPES[field.type]}"
        sql.execute(
            f"""UPDATE import_rows SET {identifier(field.name)} = {value}
                WHERE {by_line}::jsonb ? line::text"""
        )

    def before_loading(self, bad: Collection[str]) -> None:
        for key in bad:
            self.cells.pop(key, None)
        self.news = [key for key in self.news if key not in bad]
        if taken := [each for key, each in self._taken.items() if key not in bad]:
            self.table.linkage.make_way(self.field, taken)

    def after_loading(self) -> None:
        linkage, stored = self.table.linkage, self.table.stored
        ours = stored.read([self.field], keys_of(self.news))
        if self.field in linkage.adopted and (taken := self._to_take(ours)):
            refused = linkage.adopt(self.field, list(taken.values()))
            self._reasons |= refused
            self.changed = len(taken) - len(refused)
            ours |= stored.read([self.field], keys_of(list(taken)))
        if self.field in linkage.adopted and (same := self._found_as_ours(ours, taken)):
            linkage.adopt(self.field, same)
        placeholders = {self.table.defaults.get(self.field), linkage.placeholders.get(self.field)}
        for key in self.news:
            (pk, value), theirs = ours.get(key, (None, None)), self.theirs[key]
            is_placeholder = self.field in linkage.claimed or theirs.text in placeholders
            self.cells[key] = cells.after_reading(
                self.cells[key],
                theirs,
                value,
                self._is_first(key),
                is_placeholder,
                self._reasons.get(pk, ""),
            )
        # A value may be the same although its hash is not, as on a server of another kind.
        for key in self.cells.keys() - set(self.news):
            self.cells[key] = self.cells[key]._replace(theirs=self.theirs[key])
        self.mirror.save_cells(self.field, self.stored, self.cells, self.buckets)

    def _is_first(self, key: str) -> bool:
        """Says whether the link had not read this column of the row before."""
        if key in self.stored:
            return False
        return key not in self.known or self.known[key].generation != self.mirror.generation

    def _doubt(self, key: str) -> str:
        """Says why the value's change may not be the application's doing, if it may not.

        A mapped value that we did not write is the table's in any case. Doubting it would leave a
        ticket open here that was closed around a failover.
        """
        cell = self.cells[key]
        if self._is_first(key) or self.theirs[key].text == cell.theirs.text:
            return ""
        if self.is_mapped and not cell.is_written:
            return ""
        if not (self.known[key].is_in_doubt or self.mirror.has_lost_track):
            return ""
        return cells.MAY_BE_LOST if self.is_mapped else cells.WHOSE

    def _found_as_ours(
        self, ours: dict[str, tuple[int, str | None]], taken: Collection[str]
    ) -> list[Taken]:
        """Finds the values that the table already had when a run of ours arrived at them too.

        They are adopted like any other, or undoing that run would take them out of the table.
        """
        return [
            Taken(pk, value, is_initial=True)
            for key, (pk, value) in ours.items()
            if key not in taken and self._is_first(key) and value == self.theirs[key].text
        ]

    def _to_take(self, ours: dict[str, tuple[int, str | None]]) -> dict[str, Taken]:
        taken = {}
        for key, (pk, value) in ours.items():
            cell, theirs, is_first = self.cells[key], self.theirs[key], self._is_first(key)
            if not cells.is_taken(cell, theirs, value, is_first):
                continue
            if doubt := self._doubt(key):
                self._reasons[pk] = doubt
            else:
                is_still_initial = cell.is_initial and theirs.text == cell.theirs.text
                is_initial = is_first or (is_still_initial and cell.state != State.TO_TAKE)
                is_cleared = theirs.text == self.blank and not is_first
                taken[key] = Taken(pk, None if is_cleared else theirs.text, is_initial)
        return taken

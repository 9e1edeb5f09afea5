"""Settles each column's type and spelling, then turns its cells into canonical text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse

from django.conf import settings

from console.kit.files import advice
from console.kit.files.cells import MISSING, PLAIN_NUMBER
from console.kit.files.survey import Spelling, Type
from console.kit.files.table import BadRow, Batch, Table
from console.kit.refusal import quote
from splitter.imports.fields import Column
from splitter.imports.kind_registry import Kind
from splitter.imports.options import Options


@dataclass
class Converter:
    column: Column
    parse: Callable[[str], str] | None

    def convert(self, batch: Batch) -> Sequence[str]:
        """Converts the column's cells.

        Empty text stands for no value. A cell that cannot be read is added to the bad rows.
        """
        cells, field = self.column.cells(batch), self.column.field
        changed: dict[str, str] = {}
        problems: dict[str, str] = {}
        if self.parse:
            for cell in self._unsettled(set(cells)):
                try:
                    changed[cell] = "" if cell in MISSING else self.parse(cell)
                except ValueError as error:
                    problems[cell] = f"{quote(cell)} {error}{self._hint()}"
        elif field and max(map(len, cells), default=0) > field.max_length:
            too_long = (cell for cell in cells if len(cell) > field.max_length)
            problems = dict.fromkeys(too_long, f"it is longer than {field.max_length} characters")
        if field and field.required:
            blanks = [cell for cell, text in changed.items() if not text]
            if "" in cells:
                blanks.append("")
            problems |= dict.fromkeys(blanks, "a value is required")
        if problems:
            batch.bad += [
                BadRow(line, self.column.heading, problems[cell])
                for line, cell in zip(batch.lines, cells, strict=True)
                if cell in problems
            ]
        return list(map(changed.get, cells, cells)) if changed else cells

    def _unsettled(self, cells: set[str]) -> Iterable[str]:
        assert self.parse
        if self.column.type != Type.NUMBER:
            return cells
        if self.parse("1.000") == "1.000":
            return filterfalse(PLAIN_NUMBER.fullmatch, cells)
        return cells - self.column.survey.exact(cells)

    def _hint(self) -> str:
        if self.column.field:
            return ""
        return f" (if the column is text, {advice.to_type(self.column.heading, 'text')})"


def settle(
    table: Table, kind: Kind, columns: list[Column], batches: Iterable[Batch], options: Options
) -> list[Converter]:
    others = [column for column in columns if not column.field and not column.type]
    chosen = {column.heading: column.type for column in columns if not column.field}
    owner = next(
        (each for each in columns if each.field and each.field.name == kind.typed_by), None
    )
    owners: set[str] = set()
    for column in columns:
        column.survey.exact = partial(table.exact, column.place)
    for batch in batches:
        if owner and (new := set(owner.cells(batch)) - owners):
            owners |= new
            known = kind.known_types(owners, chosen)
            for column in others:
                column.survey.expected = known.get(column.heading)
        for column in columns:
            column.survey.add(column.cells(batch))
    for column in others:
        column.type = column.survey.expected or column.survey.infer()
    if options.time_zone not in ("", settings.TIME_ZONE):
        for column in columns:  # Midnight there is not the start of a day here.
            column.survey.has_times |= column.survey.spells_times
    usual = _usual_spelling(table, columns)
    return [
        Converter(
            column,
            None
            if column.type in (None, Type.TEXT)
            else column.survey.parser(column.type, options.spelling, usual),
        )
        for column in columns
    ]


def _usual_spelling(table: Table, columns: list[Column]) -> Spelling:
    """Finds how the file writes dates and numbers.

    One file has one way of writing, so a column that proves it settles those in doubt.
    """

    def agreed(kind: Type, one: str, other: str) -> str:
        leanings = {each.survey.leaning(one, other) for each in columns if each.type == kind} - {""}
        return leanings.pop() if len(leanings) == 1 else ""

    doubts = [
        each.survey.examples.get("number", "") for each in columns if each.type == Type.NUMBER
    ]
    # Whoever separates cells by commas writes decimals with points, so there 1.234 is plain.
    plain = table.source.separator == "," and not any("," in doubt for doubt in doubts)
    decimal = agreed(Type.NUMBER, ".", ",") or ("." if plain else "")
    return Spelling(decimal, agreed(Type.DATE, "dmy", "mdy"))

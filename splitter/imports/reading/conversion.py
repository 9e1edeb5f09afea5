"""Settles each column's type and spelling, then turns its cells into canonical text."""

import re
from dataclasses import dataclass

import polars as pl
from django.conf import settings

from console.kit.files import advice, cells, columns, spelling
from console.kit.files.batches import Batch
from console.kit.files.cells import Type
from console.kit.files.survey import SPELLINGS, Survey
from console.kit.files.table import BadRow
from console.kit.refusal import Refusal, quote
from splitter.imports.fields import Column
from splitter.imports.kind_registry import Kind
from splitter.imports.options import Options

NO_RESULT = (
    "it is a formula with no stored result. Open the workbook in a spreadsheet, and save it again"
)
FAILED_FORMULA = f"#N/A|{cells.SHEET_ERROR}"


@dataclass
class Converter:
    column: Column
    survey: Survey
    options: Options
    spelling: str = ""

    @property
    def has_times(self) -> bool:
        """Says whether a day alone stands for its midnight, among the column's local times."""
        # Midnight in another zone is not the start of a day here.
        is_elsewhere = self.options.time_zone not in ("", settings.TIME_ZONE)
        return bool(self.survey.counts["clock" if is_elsewhere else "local time"])

    @property
    def reading(self) -> str:
        """Says in a few words how the column is read."""
        words = [self.column.type or "empty"]
        if self.spelling and any(self.survey.counts[each] for each in self._telling_traits):
            words.append(spelling.WORDS[self.spelling])
        if self.column.type == Type.DATE and self.has_times:
            words.append(f"in {self.options.zone}")
        return ", ".join(words)

    def cells(self, batch: Batch) -> pl.Series:
        if self.column.place is None:
            return pl.repeat(self.column.constant, len(batch.lines), dtype=pl.String, eager=True)
        return batch.columns[self.column.place]

    def text(self, batch: Batch) -> pl.Series:
        text = columns.as_text(self.cells(batch))
        return columns.choose(text != "", text)

    def convert(self, batch: Batch) -> tuple[pl.Series, list[BadRow]]:
        """Gives the column's values, null where there is none, and its bad cells."""
        given, field = self.cells(batch), self.column.field
        if self.column.type in (None, Type.TEXT):
            values = self.text(batch)
            is_bad = given == cells.UNCALCULATED
            if field:
                is_bad |= values.str.len_chars().fill_null(0) > field.max_length
                is_bad |= columns.matching(given, FAILED_FORMULA)
        else:
            values = self._parsed(given)
            is_bad = values.is_null() & ~given.is_in(list(cells.MISSING))
        if field and field.required:
            is_bad |= values.is_null()
        bad = zip(batch.lines.filter(is_bad), columns.as_text(given.filter(is_bad)), strict=True)
        return values, [
            BadRow(line, self.column.in_file, self._problem(cell)) for line, cell in bad
        ]

    @property
    def _telling_traits(self) -> list[str]:
        kind = Type(self.column.type or Type.TEXT)
        return [*SPELLINGS[kind], f"ambiguous {kind}"]

    def _parsed(self, given: pl.Series) -> pl.Series:
        if self.column.type == Type.BOOLEAN:
            return columns.as_boolean(given)
        if self.column.type == Type.DATE:
            return columns.as_date(given, self.spelling, self.options.zone, self.has_times)
        numbers = columns.as_number(given, self.spelling)
        if not self.survey.counts["percent"]:
            return numbers
        # Beside 12%, a bare 7.5 may mean 7.5% or 750%. The rarer way of writing is the fault.
        # Zero is the same in both, and so is a workbook's fraction, which only shows as 7.5%.
        size = numbers.cast(pl.Float64).abs()
        is_plain = (size == 0) | (given.str.starts_with(cells.EXACT) & (size < 1))
        agrees = given.str.ends_with("%") == self._is_mostly_percent
        return columns.choose(is_plain | agrees, numbers)

    @property
    def _is_mostly_percent(self) -> bool:
        counts = self.survey.counts
        return counts["percent"] * 2 >= counts[Type.NUMBER] - counts["exact"]

    def _problem(self, cell: str) -> str:
        kind, field = self.column.type, self.column.field
        if cell == cells.UNCALCULATED:
            return NO_RESULT
        if kind == Type.TEXT and re.fullmatch(FAILED_FORMULA, cell):
            return f"{quote(cell)} is a spreadsheet's error"
        if cell in cells.MISSING and (kind != Type.TEXT or not cell):
            return "a value is required"
        if field and kind == Type.TEXT:
            return f"it is longer than {field.max_length} characters"
        hint = f" (if the column is text, {advice.to_type(self.column.heading, 'text')})"
        return f"{quote(cell)} {self._fault(cell)}{'' if field else hint}"

    def _fault(self, cell: str) -> str:
        if self.column.type == Type.BOOLEAN:
            return "is neither true nor false"
        try:
            if self.column.type == Type.DATE:
                cells.parse_moment(cell, self.spelling)
                return "is outside the calendar"
            cells.parse_number(cell, self.spelling)
        except ValueError as error:
            is_other_spelling = self.column.type == Type.NUMBER and any(
                each.fullmatch(cell) for each in cells.NUMBERS.values()
            )
            return f"{error} {spelling.WORDS[self.spelling]}" if is_other_spelling else str(error)
        has = "lacks the % of" if self._is_mostly_percent else "is a percentage, unlike"
        return f"{has} the column's other numbers"


class Reader:
    """Surveys a file's columns batch by batch, and then settles how each is converted."""

    def __init__(self, kind: Kind, chosen: list[Column], options: Options) -> None:
        self.kind, self.options = kind, options
        self.converters = [
            Converter(column, Survey(column.in_file, column.type), options) for column in chosen
        ]
        self._untyped = [each for each in self.converters if not each.column.type]
        self._owners: set[str] = set()

    def survey(self, batch: Batch) -> None:
        for each in self.converters:
            if each.column.field and each.column.field.name == self.kind.typed_by:
                self._learn_types(set(columns.as_text(each.cells(batch)).unique()))
        for each in self.converters:
            each.survey.add(each.cells(batch))

    def settle(self, separator: str) -> list[str]:
        """Chooses each column's type and spelling, and returns notes for the user."""
        for each in self._untyped:
            column, survey = each.column, each.survey
            column.type = survey.expected or survey.infer()
            if column.was_text and not (
                survey.seen and survey.counts[column.type or ""] == survey.seen
            ):
                column.type = Type.TEXT
            if column.was_text and survey.question():
                column.type = Type.TEXT
            column.was_text &= column.type != Type.TEXT
        notes = []
        for each in self.converters:
            try:
                notes.append(self._settle_spelling(each, separator))
            except Refusal as doubt:
                if not each.column.was_text:
                    raise
                each.column.type, each.column.was_text = Type.TEXT, False
                notes.append(f"{doubt} Until then it stays text.")
            notes.append(each.survey.doubt(each.column.type))
        return list(filter(None, notes))

    def require_clear_types(self) -> None:
        for each in self._untyped:
            if each.column.type == Type.NUMBER and (question := each.survey.question()):
                raise question

    def _learn_types(self, owners: set[str]) -> None:
        if owners <= self._owners:
            return
        self._owners |= owners
        others = [each.column for each in self.converters if not each.column.field]
        known = self.kind.known_types(self._owners, {each.heading: each.type for each in others})
        for each in self._untyped:
            heading = each.column.heading
            each.column.was_text = self.kind.may_leave_text(heading)
            each.survey.expected = None if each.column.was_text else known.get(heading)

    def _settle_spelling(self, converter: Converter, separator: str) -> str:
        kind = converter.column.type
        if kind is None or kind not in SPELLINGS:
            return ""
        alike = [each.survey for each in self.converters if each.column.type == kind]
        told = self.options.spelling(kind)
        converter.spelling = told or spelling.settle(converter.survey, kind, alike, separator)
        return spelling.reading(converter.survey, kind, converter.spelling)

"""Reads a chunk's rows into the table `link_rows`, and checks them as a file's are checked."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from console.kit import sql
from console.kit.files import cells
from console.kit.files.cells import Type
from console.kit.files.table import BadRow
from console.kit.files.typed import BARE_NUMBER
from console.kit.refusal import quote
from console.kit.sql import literal
from splitter.engine.keys import Keys
from splitter.imports.fields import Column
from splitter.imports.file_rows import FileRows
from splitter.links.rules import texts
from splitter.links.rules.cells import Seen
from splitter.links.sync.mirror import gather
from splitter.links.tables.keys import any_of, keys_of
from splitter.links.tables.linked_table import LinkedTable
from splitter.links.tables.mapping import Written, canonical
from splitter.records.models import RETYPING

REPEATED = "several rows have this id, with other content"


class Landing:
    """A key is taken in with all its rows, or with none."""

    def __init__(self, table: LinkedTable, keys: Keys) -> None:
        self.table = table
        self.bad: dict[str, str] = {}
        """Each bad key with its first problem."""
        self._names = {each.heading: f"cell_{place}" for place, each in enumerate(table.taken)}
        values = {
            "line int": table.line,
            'key text COLLATE "C"': table.key_text,
            "bucket int": table.bucket,
            "hash bigint": table.hash,
        }
        for each in table.taken:
            values[f"{self._names[each.heading]} text"] = table.text_of(each.in_file)
        for place, written in enumerate(table.written):
            values[f"theirs_{place} text"] = table.theirs(written)
            values[f"hash_{place} bigint"] = table.hash_of(written)
        sql.execute(
            f"""SET LOCAL jit = off; DROP TABLE IF EXISTS pg_temp.link_rows;
                CREATE TEMPORARY TABLE link_rows ({", ".join(values)}) ON COMMIT DROP"""
        )
        table.copy(f"SELECT {', '.join(values.values())} {table.rows(keys)}", "link_rows")
        ((self.lines, self.count),) = sql.fetch(
            "SELECT count(*), count(DISTINCT key) FROM link_rows"
        )

    @property
    def is_good(self) -> str:
        return f"NOT key = {any_of(keys_of(list(self.bad)))}"

    def keys(self) -> set[str]:
        return {key for (key,) in sql.fetch("SELECT key FROM link_rows")}

    def theirs(self, written: Written) -> tuple[dict[str, Seen], dict[str, int]]:
        """Gives the good keys' values that are not empty, and their buckets."""
        place = self.table.written.index(written)
        lines = sql.fetch(
            f"""SELECT key, theirs_{place}, hash_{place}, bucket FROM link_rows
                WHERE theirs_{place} IS NOT NULL AND {self.is_good}"""
        )
        return gather(line[:3] for line in lines), {line[0]: line[3] for line in lines}

    def as_import(self) -> FileRows:
        """Puts the good rows where the kind loads them from."""
        kind = self.table.kind
        self._check_cells()
        # The kind may rename or retype a column, and must find it as it was in the next chunk.
        columns = [replace(each) for each in self.table.columns]
        rows = FileRows(kind.fields, kind.identity, kind.typed_by, columns)
        rows.is_part, rows.may_repeat = True, self.count < self.lines
        rows.create()
        rows.fill_from([self._value(each) for each in columns], f"link_rows WHERE {self.is_good}")
        repeats = rows.remove_repeats()
        self._rule_out(rows, (replace(each, problem=REPEATED) for each in repeats))
        return rows

    def check(self, rows: FileRows) -> None:
        """Takes out the rows that stored data rules out."""
        bad = [*self.table.kind.prepare(rows), *self.table.linkage.bad_rows(rows)]
        self._rule_out(rows, map(rows.as_in_file, bad))

    def _rule_out(self, rows: FileRows, bad: Iterable[BadRow]) -> None:
        if not (by_line := {each.line: each for each in reversed(list(bad))}):
            return
        keys = f"SELECT line, key FROM link_rows WHERE line = ANY('{sql.array(by_line)}')"
        for line, key in sql.fetch(f"{keys} ORDER BY line"):
            self.bad.setdefault(key, _worded(by_line[line].column, by_line[line].problem))
        lines = sql.fetch(f"SELECT line FROM link_rows WHERE NOT {self.is_good}")
        rows.remove(BadRow(line, "", "") for (line,) in lines)

    def _check_cells(self) -> None:
        checks = [(each, *check) for each in self.table.taken for check in self._checks(each)]
        first = " ".join(f"WHEN {broken_if} THEN {n}" for n, (_, broken_if, _) in enumerate(checks))
        value = " ".join(
            f"WHEN {n} THEN {self._names[each.heading]}" for n, (each, *_) in enumerate(checks)
        )
        found = sql.fetch(
            f"""SELECT key, broken, left(CASE broken {value} END, 100)
                FROM link_rows, LATERAL (SELECT CASE {first} END) AS checked (broken)
                WHERE broken IS NOT NULL ORDER BY line"""
        )
        for key, number, cell in found:
            column, _, problem = checks[number]
            problem = problem if cell is None else f"{quote(cell)} {problem}"
            self.bad.setdefault(key, _worded(column.in_file, problem))

    def _checks(self, column: Column) -> Iterator[tuple[str, str]]:
        """Yields the conditions under which a cell is bad, each with the problem."""
        cell, field = self._names[column.heading], column.field
        sql_type = self.table.relation.columns[column.in_file].type
        is_native = texts.type_of(sql_type) == column.type
        if field and field.required:
            yield f"{cell} IS NULL", "a value is required"
        if field and column.type == Type.TEXT:
            longest = field.max_length
            yield f"length({cell}) > {longest}", f"is longer than {longest} characters"
        elif column.type == Type.NUMBER and is_native:
            yield f"right({cell}, 8) = 'Infinity'", "is not a number"
        elif column.type == Type.NUMBER:
            yield f"btrim({cell}) !~ {literal(f'^{BARE_NUMBER.pattern}$')}", "is not a number"
        elif column.type == Type.BOOLEAN and not is_native:
            words = literal(sorted(cells.TRUE | cells.FALSE))
            yield f"lower(btrim({cell})) <> ALL({words})", "is neither true nor false"
        elif column.type == Type.DATE and is_native:
            yield f"length({cell}) <> 10 AND right({cell}, 1) <> 'Z'", "is outside the calendar"
        elif column.type == Type.DATE:
            self._spell_dates(cell)
            pattern = literal(f"^({RETYPING[Type.DATE][0]})$")
            yield f"{cell} !~ {pattern}", "is not a date with a single reading"

    def _spell_dates(self, cell: str) -> None:
        spelled = {}
        for (text,) in sql.fetch(f"SELECT DISTINCT {cell} FROM link_rows WHERE {cell} <> ''"):
            with suppress(ValueError):
                spelled[text] = canonical(text, Type.DATE, self.table.kind.zone)
        sql.execute(
            f"UPDATE link_rows SET {cell} = coalesce(%s::jsonb ->> {cell}, {cell})",
            [json.dumps(spelled)],
        )

    def _value(self, column: Column) -> str:
        if column.place is None:
            return literal(column.constant)
        cell = self._names[column.heading]
        if column.type == Type.BOOLEAN:
            return f"lower(btrim({cell})) = ANY({literal(sorted(cells.TRUE))})"
        return cell


def _worded(column: str, problem: str) -> str:
    return f"Column {quote(column)}: {problem}." if column else f"{problem.capitalize()}."

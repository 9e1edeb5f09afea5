"""Some rows as they are before and after a rehearsed chunk.

They are a source's values, so they are handed over once, to whoever asked, and then forgotten.
"""

from contextlib import suppress
from datetime import timedelta

import psycopg
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from pydantic import BaseModel

from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.sources.connections import Connection
from splitter.sources.schema.catalog import PLACE, abridged, columns_sql
from splitter.sources.schema.effects import Effect
from splitter.sources.sql.key_type import KeyType
from splitter.statement.models import Sample

ROWS = 20
LONGEST_CELL = 200
KEPT_FOR = timedelta(minutes=1)

Values = list[str | None]


class Row(BaseModel):
    before: Values
    after: Values | None
    """None if the row is gone."""

    @property
    def cells(self) -> list[tuple[str | None, str | None]]:
        return list(zip(self.before, self.after or self.before, strict=True))


class Rows(BaseModel):
    table: str
    columns: list[str]
    """The key's come first, and then those that change."""
    leading: int
    """How many those are."""
    rows: list[Row]


class Sampler:
    """Reads the rows when it is made, and again in `after`, in one transaction."""

    def __init__(
        self, connection: Connection, effect: Effect, key_type: KeyType, keys: Keys
    ) -> None:
        table = effect.table
        self.connection, self.table, self.effect = connection, table, effect
        # One of the run's keys may stand for several rows, which their own key tells apart.
        self.key, self.key_type = list(effect.key), key_type
        if tuple(table.key) not in (PLACE, effect.key):
            self.key, self.key_type = table.key, table.key_type(table.key)
        among = key_type.among(columns_sql(effect.key), "$1")
        self.before = self._read(among, keys.part(0, ROWS).literal)

    def after(self) -> Rows | None:
        if not self.before:
            return None
        among = self.key_type.among(columns_sql(self.key), "$1")
        after = self._read(among, Keys.of(list(self.before)).literal)
        names = list(self.table.columns)
        changed = {
            name
            for key, row in after.items()
            for name, old, new in zip(names, self.before.get(key, row), row, strict=True)
            if old != new or name in self.effect.columns
        }
        shown = sorted(names, key=lambda name: (name not in self.key, name not in changed))
        places = [names.index(name) for name in shown]
        rows = [
            Row(
                before=[row[place] for place in places],
                after=[after[key][place] for place in places] if key in after else None,
            )
            for key, row in self.before.items()
        ]
        return Rows(
            table=self.table.shown,
            columns=shown,
            leading=len({*self.key, *changed} & {*names}),
            rows=rows,
        )

    def _read(self, among: str, keys: str) -> dict[str, Values]:
        key = columns_sql(self.key, self.table.sql)
        cells = abridged(self.table.columns, LONGEST_CELL)
        query = f"""SELECT {self.key_type.text_of(key)}, {", ".join(cells)}
                    FROM {self.table.sql} WHERE {among} ORDER BY {", ".join(key)} LIMIT {ROWS}"""
        # A login may be allowed to change a table, and yet not to read all of it.
        with suppress(psycopg.errors.InsufficientPrivilege), self.connection.transaction():
            found = psycopg.RawCursor(self.connection).execute(query, [keys])
            return {text: values for text, *values in found}
        return {}


def leave(run: Run, rows: Rows) -> None:
    Sample.objects.create(run=run, content=rows.model_dump())


@transaction.atomic
def claim(run: Run) -> Rows | None:
    sample = Sample.objects.select_for_update().filter(run=run).first()
    if sample is None:
        return None
    sample.delete()
    return Rows.model_validate(sample.content)


def claim_for(run: Run, user: User) -> Rows | None:
    is_theirs = run.user == user and user.has_perm("statement.write_sql")
    return claim(run) if is_theirs and run.ended_at else None


def unclaimed() -> QuerySet[Sample]:
    return Sample.objects.filter(created_at__lt=Now() - KEPT_FOR)

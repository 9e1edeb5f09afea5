"""The console's side of a link: the stored rows of its kind, under the link's keys."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.db import connection

from console.kit import sql
from console.kit.sql import identifier, literal
from splitter.engine.keys import Keys
from splitter.links.rules import texts
from splitter.links.tables.keys import Key


class Stored:
    def __init__(self, key: Key, zone: str) -> None:
        self.key, self.zone = key, zone

    def query(self, names: Sequence[str] = (), keys: Keys | None = None, only: str = "true") -> str:
        """Writes SQL for `key`, `link_pk`, and these columns' texts as `value_0` and so on."""
        key = self.key
        fields = {name: f"{identifier(name)}::text" for name in key.linkage.key}
        conditions = [
            f"{key.part(name, fields[name])} = {key.part(name, literal(value))}"
            for name, value in key.constants.items()
        ]
        if keys is not None:
            conditions.append(key.among(fields, keys, "id", "text"))
        values = [f"{self._text(name)} AS value_{place}" for place, name in enumerate(names)]
        return f"""
            SELECT {", ".join([f"{key.text(fields)} AS key", "link_pk", *values])}
            FROM ({self._rows}) AS stored WHERE {" AND ".join([*conditions, only])}"""

    def pks(self, keys: Keys, only: str = "true") -> str:
        return f"SELECT link_pk FROM ({self.query(keys=keys, only=only)}) AS found"

    def read(self, names: Sequence[str], keys: Keys, only: str = "true") -> dict[str, Any]:
        """Gives, by key, the row's pk and then these columns' texts."""
        return {row[0]: row[1:] for row in sql.fetch(self.query(names, keys, only))} if keys else {}

    @cached_property
    def _rows(self) -> str:
        return self.key.linkage.stored()

    @cached_property
    def _types(self) -> dict[str, str]:
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM ({self._rows}) AS stored LIMIT 0")
            oids = {column.name: column.type_code for column in cursor.description}
        found = sql.fetch("SELECT format_type(unnest(%s::oid[]), NULL)", [list(oids.values())])
        return {name: sql_type for name, (sql_type,) in zip(oids, found, strict=True)}

    def _text(self, name: str) -> str:
        return texts.as_text(identifier(name), self._types[name], self.zone, trimmed=True)

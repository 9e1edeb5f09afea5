"""Updates a chunk's rows, and keeps their old values if the run can be undone."""

from typing import Any

from splitter.engine.component import Context, Result
from splitter.engine.keys import Keys
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import columns_sql, quoted
from splitter.sources.tables import kept
from splitter.sources.tables.frozen import TableSettings, TableStep, enclosed
from splitter.sources.tables.query import Query, keys_if_fewer, others
from splitter.sources.tables.table_work import TableWork, require_one_row_a_key


class Updating(TableWork):
    def __init__(self, context: Context[TableSettings], step: TableStep) -> None:
        super().__init__(context, step)
        with self.session.transaction():
            self.table = catalog.named(self.connection, step.table)
        values = {self.table.column(name).name: each for name, each in self.settings.set.items()}
        self.columns = list(values)
        self.assignments = ", ".join(
            f"{quoted(name)} = {enclosed(value)}" for name, value in values.items()
        )

    def apply(self, keys: Keys) -> Result:
        unmatched, rows, batch = [], 0, self.new_batch()
        if batch:
            unmatched = self._lock_and_keep(keys, batch)
            keys = keys.without(unmatched)
        if keys:
            query = Query()
            columns = [*self.step.key, *(self.columns if batch else [])]
            returning = ", ".join(columns_sql(columns))
            changed = query.add("changed", f"{self._update(query, keys)} RETURNING {returning}")
            if batch:
                batch.keep(query, 0, self.table, self.columns, changed, self.key_text)
            ((rows, found),) = query.execute(
                self.connection,
                f"SELECT count(*), {keys_if_fewer(changed, self.key_text, keys)} FROM {changed}",
            )
            require_one_row_a_key(rows, keys)
            unmatched += others(keys, found)
        return Result({"rows_affected": rows}, unmatched=unmatched)

    def query(self, keys: Keys) -> tuple[str, list[Any]]:
        query = Query()
        return self._update(query, keys), query.values

    def _update(self, query: Query, keys: Keys) -> str:
        return f"UPDATE {self.table.sql} SET {self.assignments} WHERE {self.matching(query, keys)}"

    def _lock_and_keep(self, keys: Keys, batch: kept.Batch) -> list[str]:
        """Returns the keys that no longer match. Unlocked, a kept value could go out of date."""
        query, columns = Query(), ", ".join(columns_sql([*self.step.key, *self.columns]))
        locked = query.add(
            "locked",
            f"SELECT {columns} FROM {self.table.sql} WHERE {self.matching(query, keys)} "
            "FOR NO KEY UPDATE",
        )
        batch.keep(query, 1, self.table, self.columns, locked, self.key_text)
        fewer = keys_if_fewer(locked, self.key_text, keys)
        ((found,),) = query.execute(self.connection, f"SELECT {fewer}")
        return others(keys, found)

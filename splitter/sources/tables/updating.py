"""Updates a chunk's rows, and keeps their old values if the run can be undone."""

from typing import Any

from console.kit.refusal import Refusal
from splitter.engine.component import Context, Result
from splitter.engine.keys import Keys
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import columns_sql, quoted
from splitter.sources.tables import family, kept
from splitter.sources.tables.frozen import TableSettings, TableStep
from splitter.sources.tables.query import Query, keys_of
from splitter.sources.tables.table_work import TableWork, require_one_row_a_key

PASSED_OVER = "A trigger or a policy kept it from being updated."


class Updating(TableWork):
    def __init__(self, context: Context[TableSettings], step: TableStep) -> None:
        super().__init__(context, step)
        with self.session.transaction():
            self.table = catalog.named(self.connection, step.table)
        given = self.settings.set
        self.values = {self.table.column(name).name: each for name, each in given.items()}
        self.columns = list(self.values)

    def look_at_the_tables(self) -> None:
        """Looks for a new foreign key, if the job sets a column that one could refer to."""
        unique = {name for each in self.table.indexes if each.is_unique for name in each.columns}
        if unique.intersection(self.columns):
            family.lock(self.connection, self.table.oid)
            family.require_no_cascade(self.connection, self.table, self.columns)

    def apply(self, keys: Keys) -> Result:
        batch, is_plain = self.new_batch(), self.is_plain(self.table, "UPDATE")
        if is_plain and not batch:
            rows, found = self._update(keys, None, unless_there_are=keys.size)
            return Result({"rows_affected": rows}, unmatched=self.others(keys, found))

        def keep_old_values(query: Query, rows: str) -> None:
            if batch:
                batch.keep(query, 1, self.table, self.columns, rows, self.key_text)

        # Unlocked, a kept value could go out of date before the update.
        keys, unmatched = self.lock_matching(
            keys, "FOR NO KEY UPDATE", is_plain, self.columns if batch else (), keep_old_values
        )
        if not keys:
            return Result({"rows_affected": 0}, unmatched=unmatched)
        rows, found = self._update(keys, batch, keys.size if is_plain else None)
        if found and not set(found).issubset(keys.texts):
            raise Refusal(
                f"A chunk was rolled back: updating a row of {self.table} changes its key, by a "
                "trigger or a generated column. Name as key other columns that identify a row."
            )
        skipped = dict.fromkeys(self.others(keys, found), PASSED_OVER)
        counters = {"rows_affected": rows, **({"passed_over": len(skipped)} if skipped else {})}
        return Result(counters, skipped=skipped, unmatched=unmatched)

    def query(self, keys: Keys) -> tuple[str, list[Any]]:
        query = Query()
        return self._statement(query, self.matching(query, keys)), query.values

    def _update(
        self, keys: Keys, batch: kept.Batch | None, unless_there_are: int | None
    ) -> tuple[int, list[str] | None]:
        """Counts the changed rows, and gives their keys as `keys_of` does."""
        query = Query()
        returning = ", ".join(columns_sql([*self.step.key, *(self.columns if batch else [])]))
        statement = self._statement(query, self.to_change(query, keys))
        changed = query.add("changed", f"{statement} RETURNING {returning}")
        if batch:
            batch.keep(query, 0, self.table, self.columns, changed, self.key_text)
        finding = keys_of(changed, self.key_text, unless_there_are)
        ((rows, found),) = query.execute(
            self.connection, f"SELECT count(*), {finding} FROM {changed}"
        )
        require_one_row_a_key(rows, keys)
        return rows, found

    def _statement(self, query: Query, condition: str) -> str:
        assignments = ", ".join(
            f"{quoted(name)} = {query.of_the_user(value, self.session.inputs)}"
            for name, value in self.values.items()
        )
        return f"UPDATE {self.table.sql} SET {assignments} WHERE {condition}"

"""Undoes a table job's work on a chunk of keys, from the values that the job has kept."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from psycopg import errors

from console.kit.refusal import Refusal
from splitter.engine.component import Context, Result
from splitter.engine.keys import Keys
from splitter.engine.models import Failure
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import PLACE, columns_sql, quoted
from splitter.sources.sql.key_type import values_in
from splitter.sources.tables import archive, family, journal, kept
from splitter.sources.tables.copies import Copies
from splitter.sources.tables.fitting import as_held_now, require_fit
from splitter.sources.tables.frozen import TableStep
from splitter.sources.tables.query import Query
from splitter.sources.tables.table_work import TableWork, keys_from, require_one_row_a_key
from splitter.sources.work import BadRow

CHANGED = "It has been changed or deleted since."
REUSED = "Its key is in use again."
MISSING = "A row that it needs is missing"
ALTERED = "A trigger on {} alters or skips what is put back. Disable it, and retry."
# The texts are compared, because not every type has an equality, and 1.0 is not 1.00.
PUT_BACK = """
    UPDATE {table} AS live SET {assignments}
    FROM (SELECT unnest({keys}), unnest({before})::text[], unnest({written})::text[] OFFSET 0)
         AS saved (key, before, written)
    WHERE {key} = ({saved_key}) AND {now} = {written_texts}
    RETURNING saved.key, {now} = {before_texts}
"""


class ChangedSince(BadRow):
    """What has happened since the run keeps a key from being restored."""


@dataclass
class Saved:
    """A part of a batch, with the table that it goes back to, and the archive that it leaves."""

    part: kept.Part
    live: Copies
    archived: Copies | None
    is_lost: bool
    """Whether the archive's source has lost the commit that copied it."""


class Restoring(TableWork):
    def __init__(self, context: Context[Any], step: TableStep, run: UUID) -> None:
        super().__init__(context, step)
        self.run, self.needs_exact_texts = run, True
        self.batches: dict[str, list[Saved]] = {}
        self.restored: dict[str, set[str]] = {}
        self.reused: set[str] = set()

    def do(self, keys: Keys) -> Result:
        self.batches, self.restored, self.reused = {}, {}, set()
        if self.step.is_tangled:
            listed = Failure.objects.filter(run=self.context.run, error=REUSED)
            self.reused = set(listed.values_list("label", flat=True))
        self.settle_texts()
        for batch, own in _by_batch(keys.texts).items():
            # Locked, so that two undos of one run cannot both restore a key.
            if (restored := kept.lock(self.connection, self.run, batch)) is None:
                raise Refusal("The old values are no longer on the source.")
            self.restored[batch] = restored
            self._find_reused([key for key in own if key not in restored])
        result = super().do(keys)
        done = (key for key in keys.texts[: keys.size - result.left] if key not in result.failed)
        for batch, own in _by_batch(done).items():
            left_alone = result.skipped.keys() | self.restored[batch]
            new = [key for key in own if key not in left_alone]
            kept.mark_restored(self.connection, self.run, batch, new)
        return result

    def look_at_the_tables(self) -> None:
        for batch in self.restored:
            parts = kept.read(self.connection, self.run, batch)
            chunk = kept.chunk_of(batch)
            is_lost = bool(chunk and journal.has_lost(self.archive.connection, self.run, chunk))
            self.batches[batch] = [self._saved(part, is_lost) for part in parts]

    def isolate(self, keys: Keys, to_the_end: bool = False) -> Result:
        """Tries again the keys whose parents were missing, for as long as others come back.

        Halving may have parted them from those parents.
        """
        total = last = super().isolate(keys)
        while self.step.is_tangled and last.counters.get("restored"):
            orphans = [
                key for key in keys if total.skipped.get(key_in(key), "").startswith(MISSING)
            ]
            if not orphans:
                break
            last = super().isolate(Keys.of(orphans, "text"), to_the_end=True)
            for key in orphans:
                del total.skipped[key_in(key)]
            total += last
            total += Result({"changed_since": -len(orphans)})
        return total

    def apply(self, keys: Keys) -> Result:
        if len(keys) > 1:
            return self._restore(keys)
        # Isolated down to one key, a conflict is no failure, but a reason to leave that key.
        try:
            with self.savepoint():
                return self._restore(keys)
        except ChangedSince as error:
            reason = str(error)
        except errors.ForeignKeyViolation as error:
            reason = f"{MISSING} ({error.diag.constraint_name})."
        except (errors.UniqueViolation, errors.ExclusionViolation) as error:
            reason = f"Another row has taken its place ({error.diag.constraint_name})."
        return _result(0, {key_in(keys[0]): reason})

    def _saved(self, part: kept.Part, is_lost: bool) -> Saved:
        table = family.locked(self.connection, part.table, "table")
        live, archived = Copies(table, part.columns), None
        if self.settings.action == "archive":
            schema = self.settings.to_schema
            archived = archive.copies_of(self.archive.connection, table, schema, part.columns)
        return Saved(part, live, archived, is_lost)

    def _restore(self, keys: Keys) -> Result:
        restore = self._put_values_back if self.settings.action == "update" else self._put_rows_back
        total = _result(0, {})
        for batch, own in _by_batch(keys.texts).items():
            if wanted := [key for key in own if key not in self.restored[batch]]:
                skipped = restore(self.batches[batch], wanted)
                total += _result(len(wanted) - len(skipped), skipped)
        return total

    def _put_values_back(self, batch: list[Saved], keys: list[str]) -> dict[str, str]:
        """Returns the keys that were left alone, each with the reason."""
        (written, before), query = batch, Query()
        table, columns = written.live.table, written.part.columns
        old_rows = [before.part.rows[key][0] for key in keys]
        require_fit(self.connection, table, before.part, old_rows)
        new_rows = [written.part.rows[key][0] for key in keys]
        types = [table.columns[name].type for name in columns]
        declared = [table.columns[name].declared for name in columns]
        old = zip(columns, values_in("saved.before", types), strict=True)
        statement = PUT_BACK.format(
            table=table.sql,
            assignments=", ".join(f"{quoted(name)} = {value}" for name, value in old),
            keys=query.bind_texts(keys),
            before=query.bind_texts(old_rows),
            written=query.bind_texts(as_held_now(self.connection, table, written.part, new_rows)),
            key=self.key_type.row(columns_sql(self.step.key, "live")),
            saved_key=", ".join(self.key_type.values_of("saved.key")),
            now=table.packed(columns, columns_sql(columns, "live")),
            written_texts=table.packed(columns, values_in("saved.written", types)),
            before_texts=table.packed(columns, values_in("saved.before", declared)),
        )
        found = query.execute(self.connection, statement).fetchall()
        if not all(is_exact for _, is_exact in found):
            raise BadRow(ALTERED.format(table))
        restored = [key for key, _ in found]
        require_one_row_a_key(len(restored), distinct := set(restored))
        return {key: CHANGED for key in keys if key not in distinct}

    def _put_rows_back(self, batch: list[Saved], keys: list[str]) -> dict[str, str]:
        """Inserts all in one statement, so that rows may refer to each other in any order."""
        skipped = {key: REUSED for key in keys if key in self.reused}
        keys = [key for key in keys if key not in skipped]
        parts = [(saved, rows) for saved in batch if (rows := saved.part.rows_of(keys))]
        # Children first, because the archive may have foreign keys of its own.
        for saved, rows in reversed(parts):
            require_fit(self.connection, saved.live.table, saved.part, rows)
            self._require_own_parents(saved, rows)
            self._take_from_the_archive(saved, rows)
        query = Query()
        checks = [saved.live.insert_and_check(query, rows) for saved, rows in parts]
        (are_exact,) = query.execute(self.connection, f"SELECT {', '.join(checks)}")
        for (saved, _), is_exact in zip(parts, are_exact, strict=True):
            if not is_exact:
                raise BadRow(ALTERED.format(saved.live.table))
        return skipped

    def _find_reused(self, keys: list[str]) -> None:
        if self.settings.action == "update" or tuple(self.step.key) == PLACE or not keys:
            return
        query = Query()
        wanted = keys_from(keys, self.key_type)
        finding = f"SELECT {self.key_text} FROM {self.step.table} WHERE {self.among(query, wanted)}"
        found = [key for (key,) in query.execute(self.connection, finding)]
        self.reused |= set(keys).difference(self.others(wanted, found))

    def _require_own_parents(self, saved: Saved, rows: list[str]) -> None:
        """Keeps a row from being put under a stranger that has taken its other parent's key."""
        if not (self.step.is_tangled and self.reused):
            return
        named = catalog.named(self.connection, self.step.table)
        for reference in family.references_to(self.connection, named):
            own = dict(zip(reference.referenced, reference.columns, strict=True))
            if reference.table_oid in saved.live.table.partitions and own.keys() == {
                *self.step.key
            }:
                query, columns = Query(), columns_sql(own[name] for name in self.step.key)
                among = self.key_type.among(columns, query.bind(sorted(self.reused)))
                finding = f"SELECT FROM {saved.live.unpacked(query.bind_texts(rows))} WHERE {among}"
                if query.execute(self.connection, finding).rowcount:
                    raise ChangedSince(f"It refers to a row of {named} whose key is in use again.")

    def _take_from_the_archive(self, saved: Saved, rows: list[str]) -> None:
        if not saved.archived:
            return
        rows = as_held_now(self.connection, saved.live.table, saved.part, rows)
        taken = saved.archived.take_out_rows(self.archive.connection, rows)
        if saved.is_lost and not taken:
            rows = []
        if taken < len(rows):
            raise ChangedSince(f"Its copy in {saved.archived.table} has been changed or deleted.")
        if self.journal:
            self.journal.note_removed(saved.archived, rows)


def key_in(undo_key: str) -> str:
    """Gives the key that the undone run had."""
    return undo_key.partition(" ")[2]


def _by_batch(keys: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for batch, _, key in (each.partition(" ") for each in keys):
        found[batch].append(key)
    return found


def _result(restored: int, skipped: dict[str, str]) -> Result:
    return Result({"restored": restored, "changed_since": len(skipped)}, skipped=skipped)

"""An import's option `replace`, which removes what a full file no longer has."""

from django import forms
from django.contrib.auth.models import User
from django.db import models

from console.kit import sql
from console.kit.files.advice import option
from console.kit.files.text import fold, tidy
from console.kit.refusal import Refusal, quote, require_known, some
from splitter.imports.file_rows import FileRows
from splitter.imports.kind_registry import REPLACE_HELP
from splitter.records.models import Record

NAMED = 10


class ReplaceForm(forms.Form):
    replace = forms.CharField(required=False, help_text=REPLACE_HELP.format("object_type: Account"))


class Replacement:
    def __init__(self, text: str, fields: list[str], permission: str, user: User | None) -> None:
        """Reads a filter on some of these fields."""
        if user and not user.has_perm(permission):
            raise Refusal(
                f"{option('replace')} removes rows, which you may not do. Ask an administrator.",
                "replace",
            )
        name, colon, value = (part.strip() for part in tidy(text).partition(":"))
        if not (colon and value):
            raise Refusal(f"Write {option('replace')} as “{fields[0]}: VALUE”.", "replace")
        self.field = next((each for each in fields if fold(each) == fold(name)), name)
        require_known("field", [self.field], fields, "replace")
        self.value = value

    def condition(self, alias: str) -> str:
        """Writes SQL for the rows that the filter matches. Its parameter is `value`."""
        if self.field == "object_type":
            return f"lower({alias}.object_type) = lower(%(value)s)"
        return f"{alias}.{self.field} = %(value)s"

    def obstacle(self, rows: FileRows) -> str:
        """Says why the file does not show which rows are gone, if it does not."""
        if not rows.is_whole:
            return "Only the whole file shows which stored rows it no longer has."
        found = f"SELECT FROM import_rows r WHERE {self.condition('r')} LIMIT 1"
        if not sql.execute(found, {"value": self.value}):
            raise Refusal(
                f"The file has no row whose {self.field} is {quote(self.value)}, so "
                f"{option('replace')} would remove them all. Nothing was imported.",
                "replace",
            )
        if rows.unidentified:
            return (
                f"Nothing is removed, because line {min(rows.unidentified):,} is skipped and has "
                "no id that can be read. It may stand for any stored row."
            )
        return ""


def remove_records(object_type: int, name: str, rows: FileRows) -> tuple[int, list[str]]:
    """Removes an object type's records that the file lacks, with all that belongs to them.

    Returns how many there were, and a note that names the first.
    """
    # Locked first, and in the order in which runs lock them, so that none is being assigned.
    count = sql.execute(
        """CREATE TEMPORARY TABLE removed_records AS
           SELECT id, key FROM records_record record
           WHERE object_type_id = %(type)s
             AND NOT EXISTS (SELECT FROM unnest(%(skipped)s::text[]) id WHERE id.id = record.key)
             AND NOT EXISTS (SELECT FROM import_rows r
                             WHERE r.id = record.key AND lower(r.object_type) = lower(%(name)s))
           ORDER BY id FOR UPDATE OF record""",
        {"type": object_type, "name": name, "skipped": list(rows.skipped_ids)},
    )
    delete_records("removed_records")
    first = sql.fetch(f"SELECT key FROM removed_records ORDER BY key LIMIT {NAMED}")
    sql.execute("DROP TABLE removed_records")
    more = f" and {count - NAMED:,} more" if count > NAMED else ""
    named = some([quote(key) for (key,) in first])
    note = f"These records are removed with their assignments, since the file lacks them: {named}"
    return count, [f"{note}{more}."] if count else []


def delete_records(listed: str) -> None:
    """Deletes the locked records whose `id` stands in that table, with all that belongs to them."""
    sql.execute(f"ANALYZE {listed}")
    for relation in Record._meta.related_objects:
        if relation.on_delete is models.CASCADE:
            table, column = relation.related_model._meta.db_table, relation.field.column
            sql.execute(f"DELETE FROM {table} WHERE {column} IN (SELECT id FROM {listed})")
    sql.execute(f"DELETE FROM records_record WHERE id IN (SELECT id FROM {listed})")

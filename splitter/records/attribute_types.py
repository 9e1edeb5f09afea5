"""Reconciles the types of a file's columns with those that the attributes have."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC

from django.contrib.auth.models import User

from console.kit import sql
from console.kit.files.cells import VERSION, Type
from console.kit.files.table import BadRow
from console.kit.files.text import fold
from console.kit.files.typed import typed
from console.kit.refusal import Refusal, quote
from splitter.imports.fields import Column
from splitter.imports.file_rows import FileRows
from splitter.records.models import RETYPING, Attribute, ObjectType

LEFT_IN_PLACE = """NOT EXISTS (
    SELECT FROM import_rows r WHERE r.id = record.key AND lower(r.object_type) = (
        SELECT lower(name) FROM records_objecttype WHERE id = %(type)s))"""
# A leading zero shows that the values are codes, even if the file replaces the one that has it.
TELLING = f"value ~ '^0[0-9]+$' OR {LEFT_IN_PLACE}"
# Two of an attribute's decimals that are one number, if all of them look like versions.
CLASHING_VERSIONS = f"""
    WITH decimals AS MATERIALIZED (
        SELECT value FROM records_record record, CAST(attributes ->> %(key)s AS text) AS value
        WHERE object_type_id = %(type)s AND strpos(value, '.') > 0 AND {LEFT_IN_PLACE}
        UNION SELECT {{column}} FROM import_rows WHERE strpos({{column}}, '.') > 0)
    SELECT min(value COLLATE "C"), max(value COLLATE "C") FROM decimals
    WHERE NOT EXISTS (SELECT FROM decimals WHERE value !~ %(version)s)
    GROUP BY rtrim(value, '0') HAVING count(*) > 1 LIMIT 1"""


class AttributeTypes:
    """Where object types disagree on a column's type, it is read as text and cast for each."""

    def __init__(self, user: User | None) -> None:
        self.user = user
        self._disputed: dict[str, list[Attribute]] = {}
        self._inferred_text: dict[str, list[Attribute]] = {}
        self._chosen: set[str] = set()

    def known(self, owners: set[str], columns: Mapping[str, Type | None]) -> dict[str, Type]:
        names = {owner.lower() for owner in owners}
        object_types = [each for each in ObjectType.objects.all() if each.name.lower() in names]
        headings = {fold(column): column for column in columns}
        stored = Attribute.objects.filter(object_type__in=object_types, key__in=headings)
        found = defaultdict(list)
        for each in stored.exclude(type="").select_related("object_type"):
            if chosen := columns[headings[each.key]]:
                self._require_allowed(each, chosen)
            else:
                found[each.key].append(each)
        self._disputed = {
            key: same for key, same in found.items() if len({a.type for a in same}) > 1
        }
        self._chosen = {fold(heading) for heading, chosen in columns.items() if chosen}
        self._inferred_text = {
            key: same
            for key, same in found.items()
            if all(each.inferred and each.type == Type.TEXT for each in same)
        }
        return {
            headings[key]: Type.TEXT if key in self._disputed else Type(same[0].type)
            for key, same in found.items()
        }

    def is_inferred_text(self, heading: str) -> bool:
        return fold(heading) in self._inferred_text

    def follow_the_data(self, rows: FileRows) -> Iterator[str]:
        """Decides which text attributes take the type of the file's values, and says so.

        One does if every value that the file leaves in place converts without loss.
        """
        for name, column in rows.others.items():
            if column.was_text and column.type:
                attributes = self._inferred_text[fold(column.heading)]
                obstacles = (
                    each.obstacle(column.type, TELLING) or _clash_of_versions(each, name)
                    for each in attributes
                )
                if obstacle := next(filter(None, obstacles), ""):
                    rows.keep_as_text(name)
                    yield f"Column {quote(column.in_file)} stays text. {obstacle}"
                else:
                    yield (
                        f"The attribute {quote(column.heading)} changes from text to "
                        f"{column.type}, since all its values now have that type."
                    )

    def misfits(self, rows: FileRows) -> Iterator[BadRow]:
        for name, column in rows.others.items():
            for attribute in self._disputed.get(fold(column.heading), []):
                cells = sql.fetch(
                    f"""SELECT line, {name} FROM import_rows
                        WHERE lower(object_type) = lower(%s) AND {name} IS NOT NULL""",
                    [attribute.object_type.name],
                )
                problem = (
                    f"is not a {attribute.type} as an export writes it. The file's object types "
                    f"differ in this column's type: import {attribute.object_type} on its own"
                )
                for line, cell in cells:
                    if not _is_exported(cell, Type(attribute.type)):
                        yield BadRow(line, column.in_file, f"{quote(cell)} {problem}")

    def casts(self, object_type: ObjectType) -> dict[str, str]:
        return {
            key: RETYPING[Type(each.type)][1]
            for key, same in self._disputed.items()
            for each in same
            if each.object_type == object_type
        }

    def declare(self, object_type: ObjectType, column: Column) -> None:
        """Gives an attribute the type in which the column's values have just been stored."""
        key, kind = fold(column.heading), column.type
        is_chosen = key in self._chosen
        attribute = Attribute.objects.select_for_update().get_or_create(
            object_type=object_type,
            key=key,
            defaults={"name": column.heading, "type": kind or "", "inferred": not is_chosen},
        )[0]
        if not kind or key in self.casts(object_type):
            return
        if attribute.type != kind:
            if is_chosen:
                self._require_allowed(attribute, kind)
            elif attribute.type and not (column.was_text and attribute.inferred):
                raise Refusal(f"The type of {quote(attribute)} has just been changed. Try again.")
            attribute.type = kind
            if problem := attribute.retyping_problem(LEFT_IN_PLACE):
                raise Refusal(problem, "type")
            attribute.save()
        elif not is_chosen:
            return
        Attribute.objects.filter(pk=attribute.pk).update(inferred=not is_chosen)

    def _require_allowed(self, attribute: Attribute, kind: Type) -> None:
        """Checks that the user may change an attribute's type.

        A new type rewrites every record, and changes what rules and clauses match.
        """
        allowed = not self.user or self.user.has_perm("records.change_attribute")
        if attribute.type not in ("", kind) and not allowed:
            raise Refusal(
                f"{quote(attribute.name)} has the type {attribute.type}, which you may not change. "
                "Ask an administrator.",
                "type",
            )


def _clash_of_versions(attribute: Attribute, column: str) -> str:
    """Names two values, such as 1.1 and 1.10, that would become the same number."""
    values = {"key": attribute.key, "type": attribute.object_type_id, "version": f"^{VERSION}$"}
    if not (found := sql.fetch(CLASHING_VERSIONS.format(column=f"{column}_text"), values)):
        return ""
    shorter, longer = map(quote, found[0])
    return f"{shorter} and {longer} are one number, but two versions."


def _is_exported(cell: str, kind: Type) -> bool:
    try:
        typed(cell, kind, UTC)
    except ValueError:
        return False
    return bool(re.fullmatch(RETYPING[kind][0], cell, re.DOTALL))

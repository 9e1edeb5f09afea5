"""Matches the columns of a table to the fields of a kind."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from decimal import Decimal

from console.kit.files import cells
from console.kit.files.cells import Type
from console.kit.files.export import plain
from console.kit.files.text import fold
from console.kit.files.typed import typed
from console.kit.refusal import Refusal, quote, require_known, unknown
from splitter.imports import kind_registry
from splitter.imports.fields import Column
from splitter.imports.options import Options
from splitter.links.frozen import Definition
from splitter.links.linkage import Linkage, linkages
from splitter.links.rules import texts
from splitter.records.models import ObjectType
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import Relation
from splitter.sources.sql.text import Sql


@dataclass(frozen=True)
class Written:
    """A field that is written back."""

    field: str
    column: catalog.Column
    is_mapped: bool
    """Whether the column also gives the field to the import."""


def linkage_of(definition: Definition, **options: object) -> Linkage:
    """Refuses what is wrong with a link whatever its table holds."""
    kind = kind_registry.find(definition.kind, importing=True)
    kind = kind.for_import(Options(set=definition.set, time_zone=definition.time_zone, **options))
    linkage = linkages()[kind.name](kind)
    linkage.check()
    fields = {fold(field.name): field for field in kind.fields}
    for option, names in {"map": definition.map, "set": definition.set}.items():
        for name in names:
            if fold(name) not in fields and not kind.others:
                raise unknown("field", name, [field.name for field in kind.fields], option)
    if definition.columns and not kind.others:
        raise Refusal(f"{kind.label} take no further columns.", "columns")
    if definition.write_back and not linkage.written:
        raise Refusal(
            f'{kind.label} cannot be written back. A link with direction = "out" copies them.',
            "write_back",
        )
    require_known("field to write back:", definition.write_back, linkage.written, "write_back")
    return linkage


def match(
    definition: Definition, linkage: Linkage, table: Relation
) -> tuple[list[Column], list[Written]]:
    """Finds the columns to take in, each with its name in the table, and those to write to."""
    kind = linkage.kind
    fields = {fold(field.name): field for field in kind.fields}
    targets = {
        field: table.column(name, "write_back") for field, name in definition.write_back.items()
    }
    chosen: dict[str, Column] = {}

    def choose(name: str, option: str, column: catalog.Column | None, constant: str = "") -> None:
        if fold(name) in chosen:
            raise Refusal(f"{quote(name)} is given twice.", option)
        field = fields.get(fold(name))
        own = texts.type_of(column.type) if column and kind.typed_by else Type.TEXT
        chosen[fold(name)] = Column(
            field.name if field else name,
            column.name if column else name,
            field,
            list(table.columns).index(column.name) if column else None,
            constant,
            field.type if field else own,
        )

    for name, heading in definition.map.items():
        choose(name, "map", table.column(heading, "map"))
    for name, value in definition.set.items():
        choose(name, "set", None, value)
    used = {each.in_file for each in chosen.values() if each.place is not None}
    used |= {table.column(name, "leave_out").name for name in definition.leave_out}
    for field, target in targets.items():
        if fold(field) != fold(target.name) or field in linkage.derived:
            used.add(target.name)
    for column in table.columns.values():
        if column.name not in used and fold(column.name) in fields.keys() - chosen.keys():
            choose(column.name, "map", column)
    taken = {each.in_file for each in chosen.values() if each.place is not None}
    for column in (table.column(name, "columns") for name in definition.columns):
        if column.name not in taken:
            if fold(column.name) in fields:
                raise Refusal(
                    f"The column {quote(column.name)} is named like a field that it does not give. "
                    "Take it under another name, through map.",
                    "columns",
                )
            choose(column.name, "columns", column)
            taken.add(column.name)

    columns = list(chosen.values())
    _require_fields(linkage, table, chosen)
    _follow_stored_types(linkage, columns)
    return columns, [
        _written(definition, field, target, columns) for field, target in targets.items()
    ]


def canonical(text: str, kind: Type, zone: tzinfo) -> str:
    """Spells a text that stands for a date, a number or a truth value. It may raise ValueError."""
    value = typed(text.strip(), kind, zone)
    if isinstance(value, datetime):
        has_clock = cells.CLOCK.search(text.strip())
        try:
            return plain(value.astimezone(UTC) if has_clock else value.date())
        except OverflowError:
            raise ValueError("is outside the calendar") from None
    return plain(value) if isinstance(value, Decimal | bool) else text


def _require_fields(linkage: Linkage, table: Relation, chosen: dict[str, Column]) -> None:
    kind = linkage.kind
    for field in kind.fields:
        if field.required and fold(field.name) not in chosen:
            raise Refusal(
                f"No column of {table} gives {quote(field.name)}. Name one in map, or give every "
                "row one value in set.",
                "map",
            )
    kind.require_columns(lambda name: fold(name) in chosen)
    given = [chosen[fold(name)] for name in linkage.key if fold(name) in chosen]
    if all(each.place is None for each in given):
        raise Refusal(f"A column must give {quote(linkage.key[-1])}, to tell rows apart.", "set")


def _follow_stored_types(linkage: Linkage, columns: list[Column]) -> None:
    """An attribute that exists keeps its type, as in an import, because rules depend on it."""
    kind, others = linkage.kind, [each for each in columns if not each.field]
    if owner := next((each for each in columns if each.heading == kind.typed_by), None):
        owners: Iterable[str] = [owner.constant]
        if owner.place is not None:
            owners = ObjectType.objects.values_list("name", flat=True)
        known = kind.known_types(set(owners), dict.fromkeys(each.heading for each in others))
        for each in others:
            each.type = known.get(each.heading, each.type)
    for each in columns:
        if each.place is None:
            try:
                each.constant = canonical(each.constant, each.type or Type.TEXT, kind.zone)
                if each.field and len(each.constant) > each.field.max_length:
                    raise ValueError(f"is longer than {each.field.max_length} characters")
            except ValueError as error:
                raise Refusal(f"{each.heading}: {quote(each.constant)} {error}.", "set") from None


def _written(
    definition: Definition, field: str, target: catalog.Column, columns: list[Column]
) -> Written:
    given = [each for each in columns if each.place is not None and each.in_file == target.name]
    problem = ""
    if other := next((each for each in given if each.heading != field), None):
        problem = f"it gives {other.heading}"
    elif target.is_generated or target.is_always_identity:
        problem = "PostgreSQL generates it"
    elif sum(fold(name) == fold(target.name) for name in definition.write_back.values()) > 1:
        problem = "another field is written there too"
    elif {target.name, catalog.quoted(target.name)} & {*Sql.read(definition.where).essence}:
        problem = "where tests it, so that our own write could make a row seem gone"
    if problem:
        raise Refusal(f"{field} cannot be written to {target.name}: {problem}.", "write_back")
    return Written(field, target, is_mapped=bool(given))

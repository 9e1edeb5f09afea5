"""Matches a file's columns to a kind's fields."""

import unicodedata

from console.kit.files.advice import advise, option
from console.kit.files.cells import Type
from console.kit.files.table import Table
from console.kit.files.text import fold, tidy
from console.kit.refusal import Refusal, quote, some, unknown
from splitter.imports.fields import Column
from splitter.imports.kind_registry import Kind
from splitter.imports.options import Options


def open_table(data: bytes, kind: Kind, options: Options, last_line: int = 0) -> Table:
    mapped = {fold(name): column for name, column in options.map.items()}
    headings = {field: mapped.get(fold(field.name), field.name) for field in kind.fields}
    wanted = [heading for field, heading in headings.items() if field.required]
    return Table(data, options.layout(last_line), wanted, headings.values())


def match(kind: Kind, table: Table, options: Options) -> tuple[list[Column], list[str]]:
    """Finds the columns to import, and the headings that are left out."""
    headings = table.headings
    fields = {fold(field.name): field for field in kind.fields}
    places = {fold(heading): place for place, heading in enumerate(headings)}
    chosen: dict[str, Column] = {}

    def place_of(heading: str, option: str) -> int:
        if fold(heading) not in places:
            raise unknown("column", heading, headings, option)
        return places[fold(heading)]

    def choose(name: str, place: int | None = None, constant: str = "") -> None:
        field = fields.get(fold(name))
        if field is None and not (kind.others and fold(name)):
            raise unknown("field", name, [each.name for each in kind.fields], "map")
        if fold(name) in chosen:
            raise Refusal(f"{quote(name)} is given twice.", "map")
        declared = field.type if field else None if kind.typed_by else Type.TEXT
        in_file = name if place is None else headings[place]
        chosen[fold(name)] = Column(
            field.name if field else name, in_file, field, place, constant, declared
        )

    def lacking() -> list[str]:
        return [each.name for key, each in fields.items() if each.required and key not in chosen]

    for name, heading in options.map.items():
        choose(name, place_of(heading, "map"))
    for name, value in options.set.items():
        choose(name, constant=tidy(value).strip())
    if options.no_header and len(headings) == len(lacking()) == 1:
        choose(lacking()[0], 0)  # A bare list can only be what is still needed.

    left_out = []
    used = {column.place for column in chosen.values()}
    unwanted = [*options.leave_out, *kind.exported_only(headings)]
    skipped = {place_of(heading, "leave_out") for heading in unwanted}
    for place, heading in enumerate(headings):
        if place in used:
            continue
        taken = chosen.get(fold(heading))
        if place in skipped:
            left_out.append(heading)
        elif not taken and (kind.others or fold(heading) in fields):
            choose(heading, place)
        elif kind.others and taken and taken.place is not None:
            choose(f"{heading} (file)", place)  # Another column was mapped to its name.
        else:
            left_out.append(heading)

    if missing := lacking():
        more = f"The file has: {some([quote(each) for each in headings], 30)}."
        if not options.no_header:
            more += f" If that is its first row, use {option('no_header')}."
        raise no_column(missing[0], more)
    if not (options.no_header or options.header_line):
        _require_header(table, list(chosen.values()))
    kind.require_columns(lambda name: fold(name) in chosen)
    others = {key: column for key, column in chosen.items() if not column.field and kind.typed_by}
    for heading, name in options.type.items():
        if fold(heading) not in others:
            raise unknown("column", heading, [each.heading for each in others.values()], "type")
        others[fold(heading)].type = Type(name)
    return list(chosen.values()), left_out


def no_column(field: str, more: str) -> Refusal:
    remedy = advise(
        command=f"Name one with --map {field}=COLUMN, or give every row one value with "
        f"--set {field}=VALUE.",
        screen="Choose the column that holds it, or give one value for every row.",
    )
    return Refusal(f"No column gives {quote(field)}. {remedy} {more}", field)


def left_out_note(headings: list[str]) -> list[str]:
    listed = some([quote(each) for each in headings], 30)
    return [f"Columns left out: {listed}."] if headings else []


def _require_header(table: Table, columns: list[Column]) -> None:
    """Refuses to take the first id of a list for its heading, which would lose it."""
    for column in columns:
        if column.heading == "id" and column.place is not None:
            below = [cells[column.place] for _, cells in table.sample]
            if _is_one_of(column.in_file, below, is_list=len(table.headings) == 1):
                raise Refusal(
                    f"The heading {quote(column.in_file)} looks like one of the ids below it. If "
                    f"it is one, use {option('no_header')}. If not, give {option('header_line')} "
                    f"as {table.header_line}.",
                    "no_header",
                )


def _is_one_of(heading: str, ids: list[str], is_list: bool) -> bool:
    """Says whether a heading is made of the same sorts of character as an id."""
    alike = [each for each in ids if _sorts(each) == _sorts(heading)]
    if any(char.isdigit() or char == "@" for char in heading):
        return bool(alike)
    # In a bare list of codes such as ALFKI, only their common length tells.
    is_code = is_list and heading.isupper() and heading != "ID"
    return is_code and alike == ids and set(map(len, ids)) == {len(heading)}


def _sorts(text: str) -> set[str]:
    return {unicodedata.category(char) if char.isalnum() else char for char in text}

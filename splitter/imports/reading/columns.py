"""Matches a file's columns to a kind's fields."""

from console.kit.files.advice import advise
from console.kit.files.survey import Type
from console.kit.files.table import Table
from console.kit.files.text import fold, tidy
from console.kit.refusal import Refusal, quote, some, unknown
from splitter.imports.fields import Column
from splitter.imports.kind_registry import Kind
from splitter.imports.options import Options


def open_table(data: bytes, kind: Kind, options: Options) -> Table:
    mapped = {fold(name): column for name, column in options.map.items()}
    headings = {field: mapped.get(fold(field.name), field.name) for field in kind.fields}
    wanted = [heading for field, heading in headings.items() if field.required]
    return Table(data, wanted, options.sheet, options.header_line, headings.values())


def match(kind: Kind, headings: list[str], options: Options) -> tuple[list[Column], list[str]]:
    """Finds the columns to import, and the headings that are left out."""
    fields = {fold(field.name): field for field in kind.fields}
    places = {fold(heading): place for place, heading in enumerate(headings)}
    chosen: dict[str, Column] = {}

    def choose(name: str, heading: str, place: int | None = None, constant: str = "") -> None:
        field = fields.get(fold(name))
        if field is None and not (kind.others and fold(name)):
            raise unknown("field", name, [each.name for each in kind.fields], "map")
        if fold(name) in chosen:
            raise Refusal(f"{quote(name)} is given twice.", "map")
        declared = field.type if field else None if kind.typed_by else Type.TEXT
        chosen[fold(name)] = Column(heading if field else name, field, place, constant, declared)

    for name, heading in options.map.items():
        if fold(heading) not in places:
            raise unknown("column", heading, headings, "map")
        choose(name, headings[places[fold(heading)]], places[fold(heading)])
    for name, value in options.set.items():
        choose(name, name, constant=tidy(value).strip())

    left_out = []
    used = {column.place for column in chosen.values()}
    for place, heading in enumerate(headings):
        if place in used:
            continue
        taken = chosen.get(fold(heading))
        if not taken and (kind.others or fold(heading) in fields):
            choose(heading, heading, place)
        elif kind.others and taken and taken.place is not None:
            choose(f"{heading} (file)", heading, place)  # Another column was mapped to its name.
        else:
            left_out.append(heading)

    for key, field in fields.items():
        if field.required and key not in chosen:
            listed = some([quote(each) for each in headings], 30)
            raise no_column(field.name, f"The file has: {listed}.")
    kind.require_columns(lambda name: fold(name) in chosen)
    others = {key: column for key, column in chosen.items() if not column.field and kind.typed_by}
    for heading, name in options.type.items():
        if fold(heading) not in others:
            raise unknown("column", heading, [each.heading for each in others.values()], "type")
        others[fold(heading)].type = others[fold(heading)].survey.expected = Type(name)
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

"""Translates a WHERE clause into SQL of our own making.

Only the nodes named here pass, and every value is a parameter, so a clause can read nothing but
the fields of its object type.
"""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models import BooleanField, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone
from sqlglot import exp

from console.kit import sql
from console.kit.files.cells import NUMBERS, Type, number_steps
from console.kit.files.text import fold, tidy
from console.kit.files.typed import BARE_NUMBER, typed
from console.kit.refusal import Refusal, nearest, quote, suggest
from splitter.records.clause import MAX_DEPTH, parse, refuse
from splitter.records.models import Attribute, ObjectType, Record
from splitter.records.numbers import as_number

EQUALITIES: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>"}
ORDERINGS: dict[type, str] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
COLUMNS = {"id": '(key COLLATE "default")', "name": "nullif(name, '')", "locked": "locked"}
INTERVAL = re.compile(r"[0-9]{1,4} (second|minute|hour|day|week|month|year)s?", re.IGNORECASE)
PART_OF_A_DAY = re.compile("second|minute|hour", re.IGNORECASE)


@dataclass
class Term:
    """SQL with its parameters. A literal has no SQL until it is known what it is compared with."""

    sql: str = ""
    parameters: tuple[Any, ...] = ()
    type: Type | None = None
    text: str = ""
    is_day: bool = False
    """A date without a time. Its SQL is of the type `date`, and it stands for the whole day."""


def select(object_type: ObjectType, clause: str) -> QuerySet[Record]:
    records = Record.objects.filter(object_type=object_type)
    if (tree := parse(tidy(clause), object_type.name)) is None:
        return records
    try:
        term = Translator(object_type).condition(tree)
    except RecursionError:
        raise refuse(f"is nested deeper than the limit of {MAX_DEPTH}") from None
    # CASE fixes the order: another object type may hold text under the name of our number.
    guarded = f"CASE WHEN object_type_id = %s THEN {term.sql} END"
    matching = RawSQL(guarded, (object_type.pk, *term.parameters), BooleanField())
    return records.filter(matching)


def join(template: str, *terms: Term, type: Type | None = None) -> Term:
    parameters = tuple(each for term in terms for each in term.parameters)
    return Term(f"({template.format(*(term.sql for term in terms))})", parameters, type)


class Translator:
    def __init__(self, object_type: ObjectType) -> None:
        self.object_type = object_type
        self.fields = object_type.fields()

    def condition(self, node: exp.Expr) -> Term:
        term = self._positive(node)
        return join("NOT {}", term) if node.args.get("negate") else term

    def _positive(self, node: exp.Expr) -> Term:
        given = {name for name, value in node.args.items() if value}
        match node:
            case exp.Paren():
                return self.condition(node.this)
            case exp.And() | exp.Or():
                parts = [self.condition(each) for each in node.flatten()]
                return join(f" {node.key.upper()} ".join(["{}"] * len(parts)), *parts)
            case exp.Not():
                return join("NOT {}", self.condition(node.this))
            case exp.Is(expression=exp.Null()):
                return join("{} IS NULL", *self._alike([node.this]))
            case exp.Is(expression=exp.Boolean()):
                return join(
                    "{} IS NOT DISTINCT FROM {}", *self._alike([node.this, node.expression])
                )
            case exp.In() if given == {"this", "expressions"}:
                return _among(*self._alike([node.this, *node.expressions]))
            case exp.Between() if given == {"this", "low", "high"}:
                sides = [node.this, node.args["low"], node.args["high"]]
                value, low, high = self._alike(sides, ordered=True)
                return join("{} AND {}", _compare(value, ">=", low), _compare(value, "<=", high))
            case exp.Like() | exp.ILike():
                return self._like(node, "\\")
            case exp.Escape(this=exp.Like() | exp.ILike()) if len(node.expression.name) == 1:
                term = self._like(node.this, node.expression.name)
                return join("NOT {}", term) if node.this.args.get("negate") else term
            case exp.Column() | exp.Boolean():
                return join("{} = {}", *self._alike([node, exp.true()]))
        if operator := EQUALITIES.get(type(node)) or ORDERINGS.get(type(node)):
            if isinstance(node.expression, exp.Null):
                raise refuse("compares with NULL, which is never true. Write IS NULL")
            left, right = self._alike([node.this, node.expression], type(node) in ORDERINGS)
            return _compare(left, operator, right)
        raise self._not_allowed(node)

    def _like(self, node: exp.Expr, escape: str) -> Term:
        pattern = node.expression
        if not pattern.is_string:
            self._value(pattern)
            raise refuse("needs a pattern in single quotes after LIKE")
        if (len(pattern.name) - len(pattern.name.rstrip(escape))) % 2:
            raise refuse("has a pattern that ends with its escape character")
        (subject,) = self._alike([node.this], as_text=True)
        extra = Term("%s ESCAPE %s", (pattern.name, escape))
        return join(f"{{}} {node.key.upper()} {{}}", subject, extra)

    def _alike(
        self, nodes: list[exp.Expr], ordered: bool = False, as_text: bool = False
    ) -> list[Term]:
        """Gives the values, as one type: that of the fields among them."""
        terms = [self._value(node, as_text) for node in nodes]
        fields = [term for term in terms if term.sql and term.type]
        literals = [term for term in terms if not term.sql]
        kinds = {term.type for term in fields}
        if len(kinds) > 1:
            raise refuse(f"compares a {' with a '.join(sorted(map(str, kinds)))}")
        kind = (Type.TEXT if as_text else (fields or terms)[0].type) or Type.TEXT
        if kind == Type.TEXT and ordered and _are_numbers(literals):
            # As in `id > 500`: as text, 1000 would come before 500.
            return [_numeric(term) for term in terms]
        return [term if term.sql else _literal(term.text, kind) for term in terms]

    def _value(self, node: exp.Expr, as_text: bool = False) -> Term:
        match node:
            case exp.Paren():
                return self._value(node.this, as_text)
            case exp.Column() if not node.args.get("db"):
                return _column(self._field(node), as_text)
            case exp.Literal():
                return Term(type=Type.TEXT if node.is_string else Type.NUMBER, text=node.name)
            case exp.Neg(this=exp.Literal(is_string=False)):
                return Term(type=Type.NUMBER, text=f"-{node.this.name}")
            case exp.Boolean():
                return Term(type=Type.BOOLEAN, text=str(node.this).lower())
            case exp.Null():
                return Term("NULL")
            case exp.Lower() | exp.Upper():
                (inner,) = self._alike([node.this], as_text=True)
                return join(f"{node.key}({{}})", inner, type=Type.TEXT)
            case exp.Cast(this=exp.Literal()) if node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
                date = _literal(node.this.name, Type.DATE)
                return date if node.to.is_type("date") else _moment(date)
            case exp.CurrentDate():
                return _literal(timezone.localdate().isoformat(), Type.DATE)
            case exp.CurrentTimestamp():
                return Term("now()", type=Type.DATE)
            case exp.Add() | exp.Sub() if (start := self._value(node.this)).type == Type.DATE:
                span = node.expression
                text = f"{span.name} {span.text('unit') or 'days'}"
                if isinstance(span, exp.Interval | exp.Literal) and INTERVAL.fullmatch(text):
                    return _shifted(start, "+" if isinstance(node, exp.Add) else "-", text)
        raise self._not_allowed(node)

    def _field(self, node: exp.Column) -> Attribute:
        if field := self.fields.get(fold(node.name)):
            return field
        names = [each.name for each in self.fields.values()]
        hint = suggest(node.name, names)
        if node.this.args.get("quoted") or not nearest(node.name, names):
            hint += " Text goes in single quotes."
        raise Refusal(f"{self.object_type} has no field {quote(node.name)}. {hint}", "where")

    def _not_allowed(self, node: exp.Expr) -> Refusal:
        return refuse(
            f"may not hold {quote(node.sql('postgres'))}. It compares fields and values with "
            "=, <>, <, >, AND, OR, NOT, IN, LIKE, BETWEEN and IS NULL"
        )


def _column(field: Attribute, as_text: bool) -> Term:
    kind = Type.TEXT if as_text else Type(field.type or Type.TEXT)
    if field.pk is None:
        column = COLUMNS[field.key]
        return Term(f"{column}::text" if as_text else column, type=kind)
    text = Term("attributes ->> %s", (field.key,))
    if kind == Type.DATE:
        return join(sql.moment("{}", "{}"), text, text, _zone(), text, type=kind)
    cast = {Type.NUMBER: "::numeric", Type.BOOLEAN: "::boolean"}.get(kind, "")
    return join(f"({{}}){cast}", text, type=kind)


def _compare(left: Term, operator: str, right: Term) -> Term:
    """Compares two values. Against a day, a time counts as the day on which it falls."""
    if left.is_day or right.is_day:
        left, right = _day(left), _day(right)
    return join(f"{{}} {operator} {{}}", left, right)


def _among(value: Term, *listed: Term) -> Term:
    days = [_day(each) for each in listed if each.is_day or value.is_day]
    others = [each for each in listed if not (each.is_day or value.is_day)]
    tests = [
        join(f"{{}} IN ({', '.join(['{}'] * len(values))})", subject, *values)
        for subject, values in [(_day(value), days), (value, others)]
        if values
    ]
    return join(" OR ".join(["{}"] * len(tests)), *tests)


def _day(date: Term) -> Term:
    if date.is_day or date.type != Type.DATE:
        return date
    day = join("({} AT TIME ZONE {})::date", date, _zone(), type=Type.DATE)
    return replace(day, is_day=True)


def _moment(date: Term) -> Term:
    if not date.is_day:
        return date
    return join("{}::timestamp AT TIME ZONE {}", date, _zone(), type=Type.DATE)


def _zone() -> Term:
    return Term("%s", (settings.TIME_ZONE,))


def _shifted(start: Term, sign: str, interval: str) -> Term:
    span = Term("%s::interval", (interval,))
    if start.is_day and not PART_OF_A_DAY.search(interval):
        return replace(join(f"({{}} {sign} {{}})::date", start, span, type=Type.DATE), is_day=True)
    return join(f"{{}} {sign} {{}}", _moment(start), span, type=Type.DATE)


def _are_numbers(literals: list[Term]) -> bool:
    """Says whether the limits of a text field are meant as numbers, in quotes or not."""
    if any(each.type == Type.NUMBER for each in literals):
        return True
    return bool(literals) and all(as_number(each.text) is not None for each in literals)


def _numeric(term: Term) -> Term:
    """Gives a text as a number. A field's value that is none becomes NULL."""
    if not term.sql:
        number = as_number(term.text)
        return _literal(term.text if number is None else f"{number:f}", Type.NUMBER)
    if not term.type:
        return term
    # The patterns and their order are those of `as_number`, by which rules read a value.
    readings = [(BARE_NUMBER, term)]
    readings += [(NUMBERS[decimal], _respelled(term, decimal)) for decimal in (".", ",")]
    parts = []
    for pattern, plain in readings:
        parts += [term, Term("%s", (f"^(?:{pattern.pattern})$",)), plain]
    cases = "WHEN {} ~ {} THEN {}::numeric " * len(readings)
    return join(f"CASE {cases}END", *parts, type=Type.NUMBER)


def _respelled(text: Term, decimal: str) -> Term:
    for step in number_steps(decimal):
        text = join("regexp_replace({}, {}, 'g')", text, Term("%s, %s", step))
    return text


def _literal(text: str, kind: Type) -> Term:
    try:
        value = typed(text, kind, timezone.get_default_timezone())
    except ValueError as error:
        raise refuse(f"compares a {kind} with {quote(text)}, which {error}") from error
    if isinstance(value, datetime) and ":" not in text:
        return Term("%s", (value.date(),), kind, is_day=True)
    return Term("%s", (value,), kind)

"""Translates a WHERE clause into SQL of our own making.

Only the nodes named here pass, and every value is a parameter, so a clause can read nothing but
the fields of its object type.
"""

import re
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import BooleanField, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone
from sqlglot import exp

from console.kit import sql
from console.kit.files.cells import Type
from console.kit.files.text import fold, tidy
from console.kit.files.typed import typed
from console.kit.refusal import Refusal, nearest, quote, suggest
from splitter.records.clause import MAX_DEPTH, parse, refuse
from splitter.records.models import Attribute, ObjectType, Record

EQUALITIES: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>"}
ORDERINGS: dict[type, str] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
COLUMNS = {"id": '(key COLLATE "default")', "name": "nullif(name, '')", "locked": "locked"}
INTERVAL = re.compile(r"[0-9]{1,4} (second|minute|hour|day|week|month|year)s?", re.IGNORECASE)


@dataclass
class Term:
    """SQL with its parameters. A literal has no SQL until it is known what it is compared with."""

    sql: str = ""
    parameters: tuple[Any, ...] = ()
    type: Type | None = None
    text: str = ""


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
                terms = self._alike([node.this, *node.expressions])
                return join(f"{{}} IN ({', '.join(['{}'] * len(node.expressions))})", *terms)
            case exp.Between() if given == {"this", "low", "high"}:
                sides = [node.this, node.args["low"], node.args["high"]]
                return join("{} BETWEEN {} AND {}", *self._alike(sides, ordered=True))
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
            terms = self._alike([node.this, node.expression], type(node) in ORDERINGS)
            return join(f"{{}} {operator} {{}}", *terms)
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
        if kind == Type.TEXT and ordered and any(each.type == Type.NUMBER for each in literals):
            kind = Type.NUMBER  # As in `id > 500`: as text, 1000 would come before 500.
            terms = [_numeric(term) if term.sql and term.type else term for term in terms]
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
                return _literal(node.this.name, Type.DATE)
            case exp.CurrentDate():
                return _literal(timezone.localdate().isoformat(), Type.DATE)
            case exp.CurrentTimestamp():
                return Term("now()", type=Type.DATE)
            case exp.Add() | exp.Sub() if (start := self._value(node.this)).type == Type.DATE:
                span = node.expression
                text = f"{span.name} {span.text('unit') or 'days'}"
                if isinstance(span, exp.Interval | exp.Literal) and INTERVAL.fullmatch(text):
                    sign = "+" if isinstance(node, exp.Add) else "-"
                    return join(
                        f"{{}} {sign} {{}}", start, Term("%s::interval", (text,)), type=Type.DATE
                    )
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
        zone = Term("%s", (settings.TIME_ZONE,))
        return join(sql.moment("{}", "{}"), text, text, zone, text, type=kind)
    cast = {Type.NUMBER: "::numeric", Type.BOOLEAN: "::boolean"}.get(kind, "")
    return join(f"({{}}){cast}", text, type=kind)


def _numeric(text: Term) -> Term:
    form = Term("%s", (r"^-?[0-9]{1,30}(\.[0-9]{1,30})?$",))
    return join("CASE WHEN {} ~ {} THEN {}::numeric END", text, form, text, type=Type.NUMBER)


def _literal(text: str, kind: Type) -> Term:
    try:
        return Term("%s", (typed(text, kind, timezone.get_default_timezone()),), kind)
    except ValueError as error:
        raise refuse(f"compares a {kind} with {quote(text)}, which {error}") from error

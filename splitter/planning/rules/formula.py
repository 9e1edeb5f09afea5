"""Translates a formula into SQL of our own making. Only the nodes named here pass."""

from collections.abc import Mapping
from decimal import Decimal

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from console.kit.refusal import Refusal, quote, unknown
from splitter.planning.rules import notation
from splitter.planning.rules.notation import NUMBER, VARIABLE, Written

MAX_LENGTH = 1000
ARITHMETIC: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}
COMPARISONS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
# A quotient is carried to 60 places, and cut to 40 before it is compared or rounded. So a third
# times 1.5 is a half, and rounds up.
CARRIED, TRUSTED = 60, 40


def translate(text: str, figures: Mapping[str, str], variables: Written) -> str:
    """Translates a formula. `figures` gives the SQL for each key figure."""
    if len(text) > MAX_LENGTH:
        raise Refusal(f"A formula has at most {MAX_LENGTH:,} characters.")
    filled = VARIABLE.sub(lambda each: f"({notation.number(each[0], variables):f})", text)
    try:
        if any(token.comments for token in sqlglot.tokenize(filled)):
            raise Refusal(f"In {quote(text)}, -- or /* hides what follows. Write two signs as - -.")
        statements = sqlglot.parse(filled)
        if len(statements) != 1 or statements[0] is None:
            raise Refusal(f"{quote(text)} must be one expression.")
        return _Translator(figures).settled(statements[0])
    except (SqlglotError, RecursionError) as error:
        raise Refusal(f"{quote(text)} is not a valid formula.") from error


class _Translator:
    def __init__(self, figures: Mapping[str, str]) -> None:
        self.figures = figures

    def settled(self, node: exp.Expr) -> str:
        number = self.number(node)
        return f"round({number}, {TRUSTED})" if node.find(exp.Div) else number

    def number(self, node: exp.Expr) -> str:
        given = {name for name, value in node.args.items() if value}
        match node:
            case exp.Paren():
                return self.number(node.this)
            case exp.Literal(is_string=False) if NUMBER.fullmatch(node.name):
                return f"{Decimal(node.name):f}::numeric"
            case exp.Column() if given == {"this"}:
                if node.name not in self.figures:
                    raise unknown("key figure", node.name, self.figures)
                return self.figures[node.name]
            case exp.Neg():
                return f"(- {self.number(node.this)})"
            case exp.Div():
                return f"(round({self.number(node.this)}, {CARRIED}) / {self.number(node.right)})"
            case exp.Abs():
                return f"abs({self.number(node.this)})"
            case exp.Round() if given <= {"this", "decimals"}:
                places = node.args.get("decimals") or exp.Literal.number(0)
                if places.is_int and abs(int(places.sql())) <= 20:
                    return f"round({self.settled(node.this)}, {places.sql()})"
            case exp.Least() | exp.Greatest():
                return f"{node.key}({', '.join(map(self.number, [node.this, *node.expressions]))})"
            case exp.If() | exp.Case(this=None):
                return self._choice(node)
        if operator := ARITHMETIC.get(type(node)):
            return f"({self.number(node.this)} {operator} {self.number(node.expression)})"
        raise Refusal(
            f"{quote(node.sql())} is not a number that a formula can work out. It may hold key "
            "figures, numbers, variables, + - * /, ABS, ROUND, LEAST, GREATEST, IF and CASE."
        )

    def condition(self, node: exp.Expr) -> str:
        match node:
            case exp.Paren():
                return self.condition(node.this)
            case exp.And() | exp.Or():
                return f"({self.condition(node.left)} {node.key} {self.condition(node.right)})"
            case exp.Not():
                return f"(NOT {self.condition(node.this)})"
        if operator := COMPARISONS.get(type(node)):
            return f"({self.settled(node.this)} {operator} {self.settled(node.expression)})"
        raise Refusal(
            f"{quote(node.sql())} is not a condition. Compare with =, <>, <, <=, > or >=, and "
            "combine with AND, OR and NOT."
        )

    def _choice(self, node: exp.Expr) -> str:
        if not (otherwise := node.args.get("false") or node.args.get("default")):
            raise Refusal(f"{quote(node.sql())} needs a value for when no condition holds.")
        cases = " ".join(
            f"WHEN {self.condition(each.this)} THEN {self.number(each.args['true'])}"
            for each in node.args.get("ifs") or [node]
        )
        return f"(CASE {cases} ELSE {self.number(otherwise)} END)"

"""Parses a WHERE clause, within limits. `where.py` decides what the parsed clause may hold."""

import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import TokenType

from console.kit.files.text import fold
from console.kit.refusal import Refusal, quote, require_known
from splitter.engine.inputs import Inputs

MAX_LENGTH = 100_000
MAX_DEPTH = 20
MOST_VALUES = 2000


def parse(clause: str, object_type: str) -> exp.Expr | None:
    """Parses a clause. Returns None for one that selects every record."""
    if len(clause) > MAX_LENGTH:
        raise refuse(f"is longer than the limit of {MAX_LENGTH:,} characters")
    text = re.sub(r"^\s*where\b", "", clause, flags=re.IGNORECASE)
    if not clause.strip():
        return None
    try:
        _require_depth(text)
        parsed = sqlglot.parse(text, read="postgres")
    except RecursionError:
        raise refuse(f"is nested deeper than the limit of {MAX_DEPTH}") from None
    except ParseError as error:
        near = f" near {quote(error.errors[0]['highlight'])}" if error.errors else ""
        raise refuse(f"is not valid SQL{near}. Text goes in single quotes") from error
    except SqlglotError as error:
        raise refuse("is not valid SQL: a quote or comment is left open") from error
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1:
        raise refuse("must be one condition")
    if isinstance(select := statements[0], exp.Select):
        return _condition_of(select, object_type)
    return statements[0]


def with_inputs(clause: str, object_type: str, inputs: Inputs) -> tuple[str, set[str]]:
    """Puts a literal in place of each `:name`, and also gives those names.

    The clause never reaches PostgreSQL as text: `where.py` binds each of its literals as a value.
    """
    tree = parse(clause, object_type)
    if tree is None or not (places := list(tree.find_all(exp.Placeholder))):
        return clause, set()
    tree = exp.Paren(this=tree)
    for place in places:
        require_known("input", [place.name], inputs, "inputs")
        given = inputs[place.name]
        if len(given.texts) > MOST_VALUES:
            raise refuse(f"takes at most {MOST_VALUES:,} values in a list. Stage more as rows")
        literals = [_literal(given.element_type, text) for text in given.texts]
        around = place.parent
        if isinstance(around, exp.In) and place.arg_key == "expressions":
            around.set(
                "expressions",
                [*(each for each in around.expressions if each is not place), *literals],
            )
        elif given.is_list:
            raise refuse(f"can use the list {place.name} only as: IN (:{place.name})")
        else:
            place.replace(literals[0])
    return tree.this.sql("postgres"), {place.name for place in places}


def _literal(type: str, text: str) -> exp.Expr:
    if type == "boolean":
        return exp.Boolean(this=text == "true")
    return exp.Literal.number(text) if type in ("integer", "decimal") else exp.Literal.string(text)


def refuse(problem: str) -> Refusal:
    return Refusal(f"The WHERE clause {problem}.", "where")


def _require_depth(text: str) -> None:
    depth = 0
    for token in sqlglot.tokenize(text, read="postgres"):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if depth > MAX_DEPTH:
            raise RecursionError


def _condition_of(select: exp.Select, object_type: str) -> exp.Expr | None:
    parts = {name for name, value in select.args.items() if value}
    source = select.args["from_"].this if "from_" in parts else None
    columns = [each.name.lower() for each in select.expressions if not isinstance(each, exp.Func)]
    if not (
        parts <= {"expressions", "from_", "where", "distinct"}
        and not (select.args.get("distinct") and select.args["distinct"].args.get("on"))
        and columns in (["id"], ["row_id"], ["*"])
        and isinstance(select.expressions[0], exp.Column | exp.Star)
        and isinstance(source, exp.Table)
        and {name for name, value in source.args.items() if value} <= {"this", "alias"}
        and fold(source.name) == fold(object_type)
    ):
        raise refuse(f"may select only in this form: SELECT id FROM {object_type} WHERE …")
    return select.args["where"].this if "where" in parts else None

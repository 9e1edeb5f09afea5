"""Filters that Django lacks."""

from typing import Any

from django.db.models import F, Lookup


class Among(Lookup[Any]):
    """Does as `__in` for thousands of values, which it sends as one array: a list or its text.

    Unlike a join, it also reaches each table behind a view.
    """

    prepare_rhs = False

    def __init__(self, values: str | list[Any], field: str = "pk") -> None:
        super().__init__(F(field), values)

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, _ = compiler.compile(self.lhs)
        array = f"{self.lhs.output_field.cast_db_type(connection)}[]"
        # Behind a subquery, the planner does not estimate each value.
        return f"{column} = ANY((SELECT %s::{array})::{array})", [self.rhs]

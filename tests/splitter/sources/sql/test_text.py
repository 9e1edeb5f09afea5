import psycopg
import pytest
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from console.kit.refusal import Refusal
from splitter.sources.sql import text
from splitter.sources.sql.key_type import KeyType

PIECES = [":ids", "'", '"', "\\", ";", "--", "/*", "*/", "$$", "$1", "%s", "%", "\n", "(", "é", " "]
QUOTINGS = [
    lambda value: "'" + value.replace("'", "''") + "'",
    lambda value: "E'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'",
    lambda value: f"$q${value}$q$",
]


@given(value=st.lists(st.sampled_from(PIECES)).map("".join), quoted=st.sampled_from(QUOTINGS))
def test_a_string_reaches_postgresql_as_it_was_written(db, value, quoted):
    written = f"""SELECT {quoted(value)} AS ":ids;", /*' /*:ids*/ ;*/ 7 % 4, :ids::int[]; -- '"""
    connection.ensure_connection()
    bound = text.statement(written).bind({"ids": "{1,2}"}, KeyType(("bigint",)))
    row = psycopg.RawCursor(connection.connection).execute(*bound).fetchone()
    assert row == (value, 3, [1, 2])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE item SET value = 1", "must use :ids"),
        ("UPDATE item SET note = ':ids' -- :ids", "must use :ids"),
        ("UPDATE item SET a = b::ids WHERE id = ANY(:ids2)", "must use :ids"),
        ("DO $$ BEGIN PERFORM :ids; END $$", "must use :ids"),
        ("SELECT :ids; COMMIT; UPDATE item SET value = 1", "A second begins at “COMMIT”"),
        ("SELECT :ids, 'open", "quote that begins"),
        ("SELECT :ids, E'open\\'", "quote that begins"),
        ("SELECT :ids /* /* */", "comment that begins"),
        ("SELECT :ids, $1", "$1 has no value"),
        ("SELECT :ids) AS a, (SELECT 1", "closing parenthesis"),
        ("SELECT (:ids", "never closed"),
        ("EXPLAIN SELECT :ids", "must be an UPDATE"),
    ],
)
def test_a_wrong_statement_is_refused_with_its_cause(statement, cause):
    with pytest.raises(Refusal) as refusal:
        text.statement(statement)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "select", ["DELETE FROM item RETURNING id", "SELECT 1; COMMIT; DELETE FROM item", "SELECT :ids"]
)
def test_a_selection_is_one_select(select):
    with pytest.raises(Refusal):
        text.selection(select)

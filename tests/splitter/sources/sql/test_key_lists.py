import pytest

from splitter.engine.inputs import Input
from splitter.engine.start import run_job
from splitter.sources.input_values import bound
from splitter.sources.sql import key_lists
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.text import Bound, Sql
from tests.splitter.engine.rollout.support import on_items, save
from tests.splitter.sources.support import ADD_ONE
from tests.support.work import add_server, chunk_by_chunk, work

BIGINT = KeyType(("bigint",))
VALUES = {"long": Bound("{}", "bigint[]", is_long_list=True), "short": Bound("{}", "bigint[]")}


def asked(condition, key_type=BIGINT):
    return key_lists.from_condition(Sql.read(condition), "id", key_type, VALUES).essence


@pytest.mark.parametrize(
    ("condition", "left"),
    [
        ("id = ANY(:long)", "true"),
        ('a AND"id"=any( :long )AND b', "a AND true AND b"),
        ("(a OR b) AND (item.ID = ANY(:long) AND c)", "(a OR b) AND (true AND c)"),
        (
            "id = ANY(:long) AND a BETWEEN 1 AND 2 AND id = ANY(:long)",
            "true AND a BETWEEN 1 AND 2 AND true",
        ),
    ],
)
def test_a_list_that_every_selected_key_is_in_is_not_asked_again(condition, left):
    assert asked(condition) == Sql.read(left).essence


@pytest.mark.parametrize(
    "condition",
    [
        "id = ANY(:short)",
        "customer = ANY(:long)",
        '"ID" = ANY(:long)',
        "id = ANY(:long) OR a",
        "a OR b AND id = ANY(:long)",
        "NOT id = ANY(:long)",
        "NOT (id = ANY(:long))",
        "(id = ANY(:long)) IS FALSE",
        "id = ANY(:long) = a",
        "id >= ANY(:long)",
        "id = ALL(:long)",
        "a + id = ANY(:long)",
        "id = ANY(:long || a)",
        "id = ANY(xlong)",
        "CASE WHEN a AND id = ANY(:long) AND b THEN c ELSE d END",
        "(SELECT a FROM other WHERE b AND id = ANY(:long))",
    ],
)
def test_any_other_condition_is_asked_whole(condition):
    assert asked(condition) == Sql.read(condition).essence


@pytest.mark.parametrize("types", [("citext",), ("bigint", "date")])
def test_the_list_stays_where_a_key_does_not_settle_the_answer(types):
    assert ":long" in asked("id = ANY(:long)", KeyType(types))


@pytest.mark.parametrize(
    ("selected", "stays"), [("id", False), ("item.id", False), ("id::int", True), ("a", True)]
)
def test_a_selection_loses_only_a_list_of_the_very_column_that_it_selects(selected, stays):
    selection = Sql.read(f"SELECT {selected} FROM item WHERE id = ANY(:long)")
    assert ("long" in key_lists.from_selection(selection, BIGINT, VALUES).names) == stays


@pytest.mark.parametrize("component", ["table", "statement"])
@pytest.mark.parametrize(
    ("condition", "changed", "unmatched"),
    [
        ("id = ANY(:wanted) AND price = 10", range(5, 201), 2),
        ("id = ANY(:wanted) OR price = 10", [*range(3, 201), *range(202, 301)], 1),
    ],
)
def test_the_rest_of_the_condition_is_still_asked(shop, component, condition, changed, unmatched):
    shop.add_items(300), shop.sql("UPDATE item SET price = 0 WHERE id < 3")
    inputs = {"wanted": "integer[]"}
    if component == "table":
        job = on_items(condition, inputs=inputs)
    else:
        given = {"select": f"SELECT id FROM item WHERE {condition}", "statement": ADD_ONE}
        job = save(component=component, parameters={"source": "shop", **given}, inputs=inputs)
    server, run = add_server("a"), run_job(job, inputs={"wanted": list(range(3, 201))})
    chunk_by_chunk(server, 1)
    shop.sql("UPDATE item SET price = 0 WHERE id IN (3, 4, 201)")
    assert work(run).counters()["no_longer_matched"] == unmatched
    assert shop.sql("SELECT id FROM item WHERE value = 1 ORDER BY 1") == [(n,) for n in changed]


@pytest.mark.parametrize(
    ("expression", "last", "types"),
    [
        ("value = ANY(:wanted)", 200, "integer[]"),
        ("value <> all ( :wanted )", 200, "integer[]"),
        ("id = ANY(:wanted)", 200, "bigint[]"),
        ("price = ANY(:wanted)", 200, "numeric[]"),
        ("value = ANY(:wanted)", 2**31, "bigint[]"),
        ("value = ANY(:wanted || id)", 200, "bigint[]"),
        ("value IN (SELECT unnest(:wanted))", 200, "bigint[]"),
        ("value = ANY(:wanted) OR id IN (SELECT unnest(:wanted))", 200, "integer[]"),
    ],
)
def test_a_long_list_has_the_type_of_its_column_so_that_it_is_hashed(shop, expression, last, types):
    shop.add_items(1)
    values = bound({"wanted": Input("integer[]", [*map(str, range(150)), str(last)])})
    query, _ = Sql.read(f"SELECT FROM item WHERE {expression}").bind(values)
    with shop.connect() as connection:
        connection.execute(f"PREPARE asked AS {query}")
        found = connection.execute(
            "SELECT parameter_types[1]::text FROM pg_prepared_statements WHERE name = 'asked'"
        )
        assert found.fetchall() == [(types,)]

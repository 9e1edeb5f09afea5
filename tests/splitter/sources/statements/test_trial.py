"""A statement that changes rows when it is given no keys is refused before its first chunk."""

import pytest

from splitter.engine import component
from splitter.engine.testing import run_component
from splitter.statement.authoring import OnSource
from tests.splitter.sources.support import ADD_ONE, parameters, start
from tests.support.work import work

UPDATE = "UPDATE item SET value = value + 1 WHERE"
SETUP = """
    CREATE TABLE log (id bigint PRIMARY KEY);
    CREATE PROCEDURE loose(ids bigint[]) LANGUAGE sql
        AS 'UPDATE item SET value = value + 1 WHERE id = ANY(ids) OR id = 120';
    CREATE PROCEDURE loose_elsewhere(ids bigint[]) LANGUAGE sql AS $$
        UPDATE item SET value = value + 1 WHERE id = ANY(ids);
        INSERT INTO log SELECT id FROM item WHERE id = ANY(ids) OR id = 120 $$;
    CREATE PROCEDURE strict_loop(ids bigint[]) LANGUAGE plpgsql AS $$ BEGIN
        FOR n IN 1..array_length(ids, 1) LOOP UPDATE item SET value = value + 1 WHERE id = ids[n];
        END LOOP; END $$;
    CREATE PROCEDURE tight(ids bigint[]) LANGUAGE sql
        AS 'UPDATE item SET value = value + 1 WHERE id = ANY(ids)';
    CREATE TABLE statements (count int); INSERT INTO statements VALUES (0);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN UPDATE statements SET count = count + 1; RETURN NULL; END';
    CREATE TRIGGER note AFTER UPDATE ON item FOR EACH STATEMENT EXECUTE FUNCTION note()
"""
FIRST_100 = "SELECT id FROM item WHERE id <= 100"
STRAY = [
    f"{ADD_ONE} AND id % 2 = 0 OR id = 120",
    f"{UPDATE} (id = ANY(:ids) OR price < 0)",  # It matches no row yet.
    f"{UPDATE} price > 0 AND (id = ANY(:ids) AND id % 2 = 0 OR id = 120)",
    f"{UPDATE} id IN (SELECT id FROM item WHERE id = ANY(:ids) OR id = 120)",
    f"WITH k AS (SELECT unnest(:ids)), u AS ({UPDATE} id IN (TABLE k) OR id = 120) SELECT 1",
    "UPDATE item SET value = 9999 WHERE true AND (id = ANY(:ids) OR id = 120)",
    "INSERT INTO log SELECT id FROM item WHERE true AND (id = ANY(:ids) OR id = 120)",
    """MERGE INTO item USING (VALUES (1)) AS one ON id = ANY(:ids) OR id = 120
           WHEN MATCHED THEN UPDATE SET value = value + 1""",
    f"{UPDATE} id > 5 AND (id = ANY(:ids) OR price < 0)",
    f"WITH k AS (SELECT id FROM item WHERE id = ANY(:ids) OR price < 0) {UPDATE} id IN (TABLE k)",
    f"{UPDATE} id IN (SELECT unnest(:ids) UNION SELECT 120)",
    f"WITH u AS ({UPDATE} id = ANY(:ids || 120::bigint)) SELECT 1",
    "UPDATE item SET value = 9999 WHERE id = ANY(:ids || 120::bigint)",
    """MERGE INTO item USING (SELECT unnest(:ids || 120::bigint)) AS k (id) ON item.id = k.id
       WHEN MATCHED THEN DELETE""",
    "INSERT INTO log SELECT unnest(:ids || 120::bigint) ON CONFLICT DO NOTHING",
    "CALL loose(:ids)",
    "CALL loose_elsewhere(:ids)",
]


@pytest.fixture(autouse=True)
def items(shop):
    shop.add_items(120)
    shop.sql(SETUP)


@pytest.mark.parametrize("allow_more_rows", [False, True])
@pytest.mark.parametrize("statement", STRAY)
def test_a_stray_or_is_refused_and_changes_nothing(shop, statement, allow_more_rows):
    run = work(start(select=FIRST_100, statement=statement, allow_more_rows=allow_more_rows))
    assert (run.state, run.total, shop.values()) == ("failed", 0, {0: 120})
    assert "stray OR" in run.error and shop.sql("TABLE log") == []


@pytest.mark.parametrize(
    "statement",
    [
        f"{ADD_ONE} AND (price > 0 OR price IS NULL)",
        f"{ADD_ONE} AND CASE WHEN price > 0 OR price IS NULL THEN true END",
        f"{ADD_ONE} OR -id = ANY(:ids)",
        f"WITH k AS (SELECT unnest(:ids)) {ADD_ONE} OR id IN (TABLE k)",
        """MERGE INTO item USING (VALUES (1)) AS one ON id = ANY(:ids)
           WHEN MATCHED THEN UPDATE SET value = value + 1""",
        """INSERT INTO item SELECT * FROM item WHERE id = ANY(:ids) ON CONFLICT (id)
           DO UPDATE SET value = item.value + (item.price > 0 OR excluded.price > 0)::int""",
        f"""WITH l AS (SELECT id FROM item WHERE id = ANY(:ids) OR id = 120)
            {ADD_ONE} AND id IN (TABLE l)""",
        "CALL tight(:ids)",
        "CALL strict_loop(:ids)",
    ],
)
def test_a_sound_statement_passes_whatever_a_statement_level_trigger_writes(shop, statement):
    run = work(start(select=FIRST_100, statement=statement))
    assert (run.error, shop.values()) == ("", {0: 20, 1: 100})
    assert shop.sql("TABLE statements") == [(100 if "loop" in statement else 2,)]


def test_a_rehearsal_and_a_python_component_are_refused_too(shop, monkeypatch):
    loose = f"{UPDATE} id = ANY(:ids || 120::bigint)"

    class Loose(OnSource):
        name, source = "loose", "shop"

        def select(self, parameters):
            return FIRST_100

        def work(self, rows):
            rows.execute("INSERT INTO log VALUES (cardinality(:ids))")
            rows.execute(loose)

    monkeypatch.setitem(component.registry, "loose", Loose())
    assert "changed 1 row of item" in run_component("loose").error
    assert "stray OR" in run_component("rehearsal", parameters=parameters(statement=loose)).error
    assert (shop.values(), shop.sql("TABLE log")) == ({0: 120}, [])

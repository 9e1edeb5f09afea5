"""An error of one row fails that row, names its key, and shows none of the source's values."""

import importlib

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.kit.models import Notification
from splitter.engine import component
from splitter.engine.authoring import OnKeys
from splitter.engine.models import Event, Failure, Job, Run, Step
from splitter.engine.testing import run_component
from splitter.sources.receipts.stored_errors import WITHHELD
from tests.splitter.sources.support import ADD_ONE, parameters, start
from tests.support.work import add_server, exported, work

SECRET = "$2b$12$hunter2"
TRIGGER = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.id = 7 THEN
            RAISE 'Item % with the hash % is frozen', NEW.id, NEW.hash
            USING ERRCODE = '{code}', DETAIL = NEW::text;
        END IF;
        RETURN NEW; END $$;
    CREATE TRIGGER refuse BEFORE UPDATE ON item FOR EACH ROW EXECUTE FUNCTION refuse()
"""


@pytest.fixture
def items(shop):
    shop.add_items(120)
    shop.sql(f"ALTER TABLE item ADD hash text; UPDATE item SET hash = '{SECRET}' WHERE id = 7")


def all_that_is_stored(shop):
    models = (Run, Step, Event, Failure, Notification)
    receipts = shop.sql("SELECT to_regclass('loadsplitter_runs.receipt')") != [(None,)]
    stored = [list(model.objects.values()) for model in models]
    return str([stored, receipts and shop.sql("TABLE loadsplitter_runs.receipt")])


def the_error_of_row_7(shop, **given):
    run = work(start(**given))
    assert (run.state, run.error, shop.values()) == ("partial", "", {0: 1, 1: 119})
    (failure,) = exported("failures", run)
    assert failure["id"] == "7" and "hunter2" not in all_that_is_stored(shop)
    return failure["error"]


@pytest.mark.parametrize(
    "code", ["P0001", "45000", "U0001", "42501", "40001", "55P03", "25006", "57014"]
)
def test_a_triggers_own_code(shop, items, code):
    shop.sql(TRIGGER.format(code=code))
    assert the_error_of_row_7(shop) == "Item 7 with the hash $… is frozen."


def test_a_row_level_security_check(shop, items):
    shop.sql(
        """ALTER TABLE item ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY p ON item USING (true) WITH CHECK (id <> 7)"""
    )
    assert "row-level security" in the_error_of_row_7(shop)


@pytest.mark.parametrize(
    ("rule", "change", "error"),
    [
        ("ALTER TABLE item ADD CHECK (value = 0 OR id <> 7)", "", "violates check constraint"),
        ("CREATE UNIQUE INDEX ON item (hash)", "", "violates unique constraint"),
        ("SELECT 1", ", price = hash::numeric", "invalid input syntax for type numeric: …."),
        ("SELECT 1", ", price = length(to_tsquery(hash || ' &')::text)", "tsquery: …."),
        ("SELECT 1", ", price = length(hash::regclass::text)", "relation … does not exist."),
        ("SELECT 1", ", price = length(hash::json::text)", "invalid input syntax for type json."),
    ],
)
def test_postgresqls_own_errors_lose_their_values(shop, items, rule, change, error):
    shop.sql(rule)
    if "UNIQUE" in rule:
        shop.sql(f"UPDATE item SET hash = '{SECRET}x' WHERE id = 120")
        change = ", hash = hash || CASE WHEN id = 7 THEN 'x' ELSE 'y' END"
    assert error in the_error_of_row_7(shop, statement=ADD_ONE.replace(" WHERE", f"{change} WHERE"))


def test_a_failed_selection_and_a_rehearsal_show_no_values_either(shop, items):
    assert "invalid input" in work(start(select="SELECT hash::int FROM item")).error
    shop.sql("UPDATE item SET ceiling = 0 WHERE id = 7")
    assert run_component("rehearsal", parameters=parameters()).steps.get().context["warnings"]
    assert "hunter2" not in all_that_is_stored(shop)


def test_a_procedure_that_relies_on_a_deferred_key(shop, items):
    shop.sql(
        """CREATE TABLE parent (id bigint PRIMARY KEY);
           CREATE TABLE child (id bigint REFERENCES parent INITIALLY DEFERRED);
           CREATE PROCEDURE adopt(ids bigint[]) LANGUAGE sql AS $$
               INSERT INTO child SELECT unnest(ids);
               INSERT INTO parent SELECT * FROM unnest(ids) AS id WHERE id <> 7;
               UPDATE item SET value = value + 1 WHERE id = ANY(ids) $$"""
    )
    assert "foreign key" in the_error_of_row_7(shop, statement="CALL adopt(:ids)")


def test_a_component_on_the_consoles_database_may_rely_on_a_deferred_key_too(db, monkeypatch):
    class Adopt(OnKeys):
        name = "adopt"

        def select(self, parameters):
            return range(1, 9)

        def work(self, rows):
            cursor.execute(f"INSERT INTO child {rows.sql}")
            cursor.execute(f"INSERT INTO parent SELECT * FROM ({rows.sql}) AS ids WHERE id <> 3")

    monkeypatch.setitem(component.registry, "adopt", Adopt())
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE parent (id bigint PRIMARY KEY)")
        cursor.execute("CREATE TABLE child (id bigint REFERENCES parent INITIALLY DEFERRED)")
        assert [each["id"] for each in exported("failures", run_component("adopt"))] == ["3"]


def test_text_keys_under_a_collation_that_ignores_case(shop):
    shop.sql(
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    )
    shop.add_items(60, "text COLLATE blind", "'Key \"' || n")
    run = work(start(select="SELECT id FROM item WHERE price > 0 UNION ALL VALUES ('KEY \"1')"))
    assert (run.error, run.total, shop.values()) == ("", 60, {1: 60})


def test_failing_rows_cost_the_console_no_query_each(shop):
    shop.add_items(200)
    add_server("a")
    counts = []
    for bad in (2, 200):
        shop.sql("UPDATE item SET value = 0, ceiling = CASE WHEN id <= %s THEN 0 END", [bad])
        run = start({"chunk_size": 200, "failure_limit": 1000})
        with CaptureQueriesContext(connection) as queries:
            assert work(run).failed == bad
        counts.append(len(queries))
    assert counts[1] < counts[0] + 10


def test_the_upgrade_cleans_stored_errors_and_exempts_what_cannot_be_asked_again(shop, items):
    migration = importlib.import_module(
        "splitter.statement.migrations.0002_recheck_and_clean_errors"
    )
    run = work(start())
    cleaned = {
        f'new row violates check constraint "c". Failing row contains (7, {SECRET}).': (
            'new row violates check constraint "c".'
        ),
        f'invalid input syntax for type integer: "{SECRET}. 1".': (
            "invalid input syntax for type integer: …."
        ),
        f"Item 7 with the hash {SECRET} is frozen.": WITHHELD,
        "ValueError: Too dear. Ask sales.": "ValueError: Too dear. Ask sales.",
    }
    for error in cleaned:
        Failure.objects.create(run=run, kind="row", key="7", label="7", error=error)
    stopped = f'The selection failed: invalid input syntax for type integer: "{SECRET}".'
    Run.objects.update(error=stopped)
    run.log(stopped)
    Notification.objects.create(subject="Run 1", body=stopped)
    for name, select in {"plain": "SELECT 1", "random": "SELECT 1 WHERE random() < 1"}.items():
        Job.objects.create(name=name, component="statement", parameters=parameters(select=select))

    migration.set_recheck(apps, None)
    migration.clean_errors(apps, None)
    assert [each["error"] for each in exported("failures", run)] == list(cleaned.values())
    assert "hunter2" not in all_that_is_stored(shop)
    assert [job.parameters.get("recheck") for job in Job.objects.all()] == [None, False]

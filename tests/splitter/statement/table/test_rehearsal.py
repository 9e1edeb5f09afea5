import pytest
from django.contrib.auth.models import User
from django.urls import reverse

from splitter.engine.models import Job
from splitter.engine.start import distribute_data
from splitter.sources.models import Footprint
from splitter.statement.agents import remove_unclaimed_samples
from splitter.statement.models import Sample
from splitter.statement.rehearsal import samples
from splitter.statement.rehearsal.component import request_for
from tests.splitter.sources.support import parameters
from tests.splitter.statement.table.support import JOBS, add_orders, contents, request, run_job
from tests.support.work import command, work

ITSELF = {"chunk_size": None}


def rehearse(wanted, user=None):
    run = work(distribute_data(request_for(wanted), user))
    assert run.state == "succeeded", run.error
    return run, run.steps.get().context


@pytest.mark.parametrize("job", JOBS)
def test_it_shows_twenty_rows_before_and_after_and_leaves_nothing(shop, vault, job):
    add_orders(shop)
    before, (run, report) = contents(shop), rehearse(request(job, ITSELF))
    sample = samples.claim(run)
    assert (report["rows"], report["warnings"], len(sample.rows)) == (30, [], 20)
    if job == "update":
        assert (sample.columns[:2], sample.rows[9].cells[:2]) == (
            ["id", "version"],
            [("10", "10"), ("0", "1")],
        )
    else:
        assert report["counters"] == {"rows_affected": 30, "line": 60, "remark": 30}
        assert {row.after for row in sample.rows} == {None}
    assert contents(shop) == before
    for source in (shop, vault):
        assert (
            source.sql("SELECT FROM pg_namespace WHERE nspname IN ('archive', 'loadsplitter_runs')")
            == []
        )


def test_a_statements_rows_are_shown_too_where_a_key_stands_for_several(shop):
    add_orders(shop)
    statement = "UPDATE line SET amount = amount * number WHERE order_id = ANY(:ids)"
    given = parameters(select="SELECT id FROM orders", statement=statement, allow_more_rows=True)
    sample = samples.claim(rehearse(Job(component="statement", parameters=given).request)[0])
    assert [(row.before, row.after[2]) for row in sample.rows[:2]] == [
        (["1", "1", "1.50"], "1.50"),
        (["1", "2", "1.50"], "3.00"),
    ]


def test_the_rows_are_shown_once_and_only_to_whoever_asked(shop, client_in):
    add_orders(shop)
    viewer, administrator = client_in("Viewer"), client_in("Administrator")
    run, report = rehearse(
        request(set={"region": "upper(status)"}), User.objects.get(username="administrator")
    )
    result = reverse("rehearsal", args=[run.pk])
    for text in (viewer.get(result).text, viewer.get(run.get_absolute_url()).text, str(report)):
        assert "DONE" not in text
    assert "DONE" in administrator.get(result).text
    assert not Sample.objects.exists()


def test_rows_that_nobody_fetches_are_removed(shop):
    add_orders(shop)
    old, _ = rehearse(request())
    new, _ = rehearse(request())
    Sample.objects.filter(run=old).update(created_at="2020-01-01T00:00Z")
    remove_unclaimed_samples("a")
    assert [each.run for each in Sample.objects.all()] == [new]


def test_rehearsals_stay_out_of_the_lists_of_runs(shop, administrator):
    add_orders(shop)
    rehearse(request())
    run = run_job()
    assert [each["id"] for each in command("runs", "list")] == [run.pk]
    for address in ("/", reverse("admin:engine_run_changelist")):
        text = administrator.get(address).text
        assert run.title in text and "Rehearsal of" not in text


def test_it_names_the_triggers_that_will_fire(shop):
    add_orders(shop)
    shop.sql(
        "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"
    )
    shop.sql("ALTER TABLE orders ADD twice int GENERATED ALWAYS AS (version * 2) STORED")
    events = {
        "any_update": "UPDATE ON orders",
        "of_version": "UPDATE OF version ON orders",
        "of_status": "UPDATE OF status ON orders",
        "of_twice": "UPDATE OF twice ON orders",
        "disabled": "UPDATE ON orders",
        "line_gone": "DELETE ON line",
    }
    for name, event in events.items():
        shop.sql(f"CREATE TRIGGER {name} AFTER {event} FOR EACH ROW EXECUTE FUNCTION nothing()")
    shop.sql("ALTER TABLE orders DISABLE TRIGGER disabled")
    assert rehearse(request())[1]["triggers"] == [
        "any_update on orders",
        "of_twice on orders (where it applies)",
        "of_version on orders",
    ]
    assert rehearse(request("delete"))[1]["triggers"] == ["line_gone on line"]


def test_it_does_not_ask_for_an_index_on_a_primary_key(shop):
    shop.add_items(300)
    shop.sql("ANALYZE item")
    _, report = rehearse(
        Job(component="statement", parameters=parameters(), chunk_size=200).request
    )
    assert "Seq Scan" in report["plan"] and report["warnings"] == []


@pytest.mark.parametrize(
    ("values", "rows", "undo_days"),
    [
        ({"value": "value + 1"}, 40_000, 0),
        ({"rank": "rank + 1"}, 40_000, 1),
        ({"note": "repeat(text, 6)"}, 40_000, 0),
        (
            {"note": "(SELECT string_agg(md5(n || text), '') FROM generate_series(1, 200) n)"},
            1000,
            1,
        ),
    ],
)
def test_its_estimates_are_near_what_the_run_then_takes(shop, values, rows, undo_days):
    size = "SELECT pg_database_size('shop')"
    shop.sql(
        f"""CREATE TABLE item AS SELECT n AS id, 0 AS value, n AS rank, md5(n::text) AS text,
                NULL::text AS note FROM generate_series(1, {rows}) AS n;
            ALTER TABLE item ADD PRIMARY KEY (id); CREATE INDEX ON item (rank);
            CREATE INDEX ON item (text); ANALYZE item"""
    )
    wanted = request("update", ITSELF, table="item", where="", set=values, undo_days=undo_days)
    _, report = rehearse(wanted)
    shop.sql("VACUUM FULL item")
    shop.as_superuser("CHECKPOINT")
    ((before,),) = shop.sql(size)
    real = Footprint.objects.get(run=work(distribute_data(wanted)))
    assert 0.5 < report["wal_bytes"] / real.wal_bytes < 2
    assert 0.4 < report["growth_bytes"] / (shop.sql(size)[0][0] - before) < 2.5

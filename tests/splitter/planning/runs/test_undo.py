import csv
from datetime import timedelta

import pytest
from django.db.models import F

from console.kit import sql
from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.engine.runs import control, retention
from splitter.engine.start import undo_run
from splitter.planning.models import Cube, Lock
from tests.splitter.planning.support import (
    BY_ACCOUNT,
    COPY,
    CUBE,
    DOUBLE,
    NAMES,
    define,
    facts,
    put,
    set_up,
    start,
)
from tests.support.work import (
    add_server,
    apply,
    assert_invariants,
    chunk_by_chunk,
    command,
    exported,
    work,
)

pytestmark = pytest.mark.django_db

BEFORE = "a,1,x,1.00 a,2,x,7.00 b,1,x,3.00 c,2,y,5.00"
AFTER = "a,1,x,1.00 a,2,x,2.00 b,1,x,3.00 b,2,x,6.00"
PLAN = {"filter": {"version": 2}, **BY_ACCOUNT}


@pytest.fixture
def sequence():
    """It changes the plan of account a, adds that of b, and removes that of c."""
    set_up(BEFORE)
    define((COPY, PLAN), (DOUBLE, PLAN))


@pytest.fixture
def run(sequence):
    return work(start())


def test_undo_restores_the_plan_and_can_itself_be_undone(run):
    assert facts() == AFTER
    apply('[[characteristics]]\nname = "month"\nvalues = ["x"]')
    started = command("runs", "undo", run.pk, "--no-wait")
    undo = work(Run.objects.get(pk=started["id"]))
    assert (undo.counters(), facts()) == ({"changed_since": 0, "restored": 3}, BEFORE)
    assert_invariants()
    assert work(undo_run(run)).counters()["already_as_before"] == 3
    assert (work(undo_run(undo)).state, facts()) == ("succeeded", AFTER)


def test_facts_that_have_changed_since_are_left_and_listed(run):
    put("b,2,x,99 c,2,y,1")
    undo = work(undo_run(run))
    assert facts() == "a,1,x,1.00 a,2,x,7.00 b,1,x,3.00 b,2,x,99.00 c,2,y,1.00"
    assert undo.counters() == {"changed_since": 2, "restored": 1}
    assert sorted(row["id"] for row in exported("failures", undo)) == [
        "Plan (account: b, version: 2, month: x)",
        "Plan (account: c, version: 2, month: y)",
    ]


def test_a_correction_between_two_steps_is_not_undone():
    set_up("a,1,x,1 b,1,x,4")
    invert = {"type": "formula", "formula": {"amount": "12 / (amount - 8)"}}
    define((DOUBLE, BY_ACCOUNT), (invert, BY_ACCOUNT))
    run = work(start())
    put("b,1,x,10")
    control.retry(run.pk, confirmed=True)
    assert work(undo_run(work(run))).counters() == {"changed_since": 1, "restored": 1}
    assert facts() == "a,1,x,1.00 b,1,x,6.00"


def test_a_paused_run_is_cancelled_and_then_cannot_be_taken_over(sequence):
    run = start()
    with pytest.raises(Refusal, match="Let it end, or cancel it"):
        undo_run(run)
    chunk_by_chunk(add_server("local"), 3)
    control.pause(run.pk)
    assert facts() != BEFORE
    work(undo_run(run))
    assert (facts(), Lock.objects.count()) == (BEFORE, 0)
    with pytest.raises(Refusal, match=f"has undone run {run.pk}"):
        start(request={"take_over": run.pk}, accept_changed_data=True)


def test_undo_keeps_off_locked_data(run):
    undo = undo_run(run)
    control.pause((holder := start()).pk)
    assert f"locked by run {holder.pk}" in work(undo).error
    with pytest.raises(Refusal, match=f"locked by run {holder.pk}"):
        undo_run(run)
    control.cancel(holder.pk)
    control.retry(undo.pk)
    assert (work(undo).state, facts()) == ("succeeded", BEFORE)


def test_a_cube_may_have_grown_since(run):
    figures = [{"name": "units", "decimals": 0}, {"name": "amount", "decimals": 3}]
    set_up(characteristics=["year", *NAMES], key_figures=figures)
    put("#,b,2,x,1", heading="year,account,version,month,units")
    assert work(undo_run(run)).counters() == {"changed_since": 1, "restored": 2}
    assert facts().split()[1::3] == ["#,a,2,x,0,7.000", "#,c,2,y,0,5.000"]


def test_what_cannot_be_undone_says_why(run):
    Cube.objects.update(real_time=False)
    with pytest.raises(Refusal, match="is read-only now"):
        undo_run(run)
    Run.objects.update(ended_at=F("ended_at") - timedelta(days=999))
    retention.purge(run.pk)
    assert sql.fetch("SELECT count(*) FROM planning_change") == [(0,)]
    with pytest.raises(Refusal, match="past its retention period"):
        undo_run(run)
    sql.execute("UPDATE engine_run SET frozen = frozen - 'records_changes'")
    with pytest.raises(Refusal, match="kept no old values"):
        undo_run(run)


def pivot(client, run, query=""):
    file = client.get(f"/runs/{run.pk}/facts/?format=csv&{query}").getvalue()
    return [" ".join(row) for row in csv.reader(file.decode("utf-8-sig").splitlines())]


def test_the_pivot_table_shows_before_and_after_and_the_page_undoes(run, client_in):
    operator = client_in("Operator")
    put("a,2,x,50")
    assert pivot(operator, run) == [
        "account amount (before) amount (after) amount (change)",
        "a 7.00 2.00 -5.00",
        "b 0.00 6.00 6.00",
        "c 5.00 0.00 -5.00",
        "Total 12.00 8.00 -4.00",
    ]
    assert pivot(operator, run, "rows=version&columns=month&filter=account: !a")[:2] == [
        "version x (before) x (after) x (change) y (before) y (after) y (change) "
        "Total (before) Total (after) Total (change)",
        "2 0.00 6.00 6.00 5.00 0.00 -5.00 5.00 6.00 1.00",
    ]
    address = f"/runs/{run.pk}/undo-sequence/"
    assert address in operator.get(run.get_absolute_url()).text
    assert "changed facts in Plan" in operator.get(address).text
    operator.post(address)
    undo = work(Run.objects.first())
    assert "Before and after" in operator.get(undo.get_absolute_url()).text
    assert pivot(operator, undo)[-1] == "Total 6.00 5.00 -1.00"


def test_a_run_on_several_cubes(administrator):
    set_up("a,1,x,1")
    config_file.apply(
        {
            "cubes": [CUBE | {"name": "Other", "characteristics": NAMES[:2]}],
            "multiproviders": [{"name": "Both", "cubes": ["Plan", "Other"]}],
            "aggregation_levels": [{"name": "Both", "provider": "Both"}],
        }
    )
    put("a,1,4", heading="account,version,amount", cube="Other")
    define((DOUBLE, {}), level="Both")
    run = work(start())
    assert pivot(administrator, run, "rows=cube")[1:3] == [
        "Other 4.00 8.00 4.00",
        "Plan 1.00 2.00 1.00",
    ]
    work(undo_run(run))
    assert (facts(), facts("Other")) == ("a,1,x,1.00", "a,1,4.00")


def test_each_key_figure_gets_its_own_value_back(administrator):
    set_up(key_figures=[{"name": name} for name in ("revenue", "units", "amount")])
    put("a,1,x,1,2,3", heading="account,version,month,revenue,units,amount")
    define((DOUBLE, {}))
    run = work(start())
    assert pivot(administrator, run, "key_figure=amount")[1] == "a 3.00 6.00 3.00"
    work(undo_run(run))
    assert facts() == "a,1,x,1.00,2.00,3.00"


def test_before_and_after_span_a_correction_between_two_steps(administrator):
    set_up("b,1,x,40")
    define((DOUBLE, {}), ({"type": "formula", "formula": {"amount": "1000 / (amount - 80)"}}, {}))
    run = work(start())
    put("b,1,x,81")
    control.retry(run.pk, confirmed=True)
    assert pivot(administrator, work(run))[1] == "b 40.00 1000.00 960.00"


def test_a_refused_undo_leaves_the_run_paused(sequence):
    run = start()
    chunk_by_chunk(add_server("local"), 3)
    control.pause(run.pk)
    Lock.objects.all().delete()
    define((DOUBLE, {}), name="Other")
    holder = start("Other")
    with pytest.raises(Refusal, match=f"locked by run {holder.pk}"):
        undo_run(run)
    assert Run.objects.get(pk=run.pk).state == "paused"

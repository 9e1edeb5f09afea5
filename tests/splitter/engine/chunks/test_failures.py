import pytest

from console.kit.refusal import Refusal
from splitter.engine.preferences import FAILURE_LIMIT
from splitter.engine.runs import control
from tests.support.counting.models import Item
from tests.support.work import (
    add_items,
    add_one,
    add_server,
    assert_invariants,
    command,
    configure,
    exported,
    values,
    work,
)

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def items(db):
    add_items(300)
    yield
    assert_invariants()


def spoil(*ids):
    Item.objects.filter(pk__in=ids).update(ceiling=0)


def mend():
    Item.objects.update(ceiling=9)


def test_a_bad_row_does_not_sink_its_chunk():
    spoil(7, 8, 290)
    run = work(add_one())
    assert (run.state, run.done, run.failed) == ("partial", 297, 3)
    assert run.counters() == {"changed": 297}
    assert values() == {0: 3, 1: 297}
    failures = exported("failures", run)
    assert [each["id"] for each in failures] == ["7", "8", "290"]
    assert 'violates check constraint "ceiling"' in failures[0]["error"]


def test_a_retry_does_only_what_failed():
    spoil(7, 8, 290)
    run = work(add_one())
    Item.objects.filter(pk__in=[7, 290]).update(ceiling=9)
    control.retry(run.pk)
    assert ((run := work(run)).state, run.done, run.failed) == ("partial", 299, 1)
    mend()
    control.retry(run.pk)
    assert ((run := work(run)).state, run.done, run.failed) == ("succeeded", 300, 0)
    assert values() == {1: 300}
    assert exported("failures", run) == []


def test_a_run_stops_at_its_failure_limit_and_a_retry_goes_on_from_there():
    spoil(*range(61, 301))
    run = work(add_one())
    assert (run.state, run.done, run.failed) == ("partial", 60, FAILURE_LIMIT.default)
    assert run.error == "Stopped at its limit of 100 failed rows."
    mend()
    control.retry(run.pk)
    assert ((run := work(run)).state, run.error) == ("succeeded", "")
    assert values() == {1: 300}


def test_each_retry_gets_further_although_the_bad_rows_stay_bad():
    add_server("a"), configure(a=2)
    spoil(*range(10, 301, 10))
    run, progress = work(add_one({"failure_limit": 8})), []
    while run.error:
        progress.append(run.done)
        control.retry(run.pk)
        run = work(run)
    assert progress == sorted(set(progress)) and len(progress) == 3
    assert (run.state, run.done, run.failed) == ("partial", 270, 30)


def test_the_limit_of_a_run_that_has_stopped_at_it_can_be_raised():
    spoil(*range(10, 301, 10))
    run = work(add_one({"failure_limit": 2}))
    command("runs", "tune", run.pk, "--failure-limit", 50)
    control.retry(run.pk)
    assert ((run := work(run)).error, run.done, run.failed) == ("", 270, 30)


def test_the_limit_comes_from_the_request_or_the_preference():
    spoil(*range(1, 301))
    FAILURE_LIMIT.override(3)
    assert ((run := work(add_one())).state, run.failed) == ("failed", 3)
    assert work(add_one({"failure_limit": 7})).failed == 7


def test_an_error_of_the_job_is_blamed_on_no_row():
    run = work(add_one(broken=True))
    assert (run.state, run.failed) == ("failed", 0)
    assert 'column "no_such_column" does not exist' in run.error


def test_a_corrected_request_takes_over_what_was_left_undone():
    spoil(5, *range(101, 301))
    first = work(add_one({"failure_limit": 10}))
    mend()
    second = work(add_one({"take_over": first.pk}, below=251))
    assert (first.done, second.state, second.total) == (99, "succeeded", 151)
    assert values() == {1: 250, 0: 50}
    with pytest.raises(Refusal, match="it is taken over"):
        control.retry(first.pk)
    with pytest.raises(Refusal, match="already been taken over"):
        add_one({"take_over": first.pk})


def test_a_take_over_reaches_past_a_run_that_staged_nothing():
    spoil(5)
    first = work(add_one())
    second = add_one({"take_over": first.pk})
    control.cancel(second.pk)
    mend()
    assert work(add_one({"take_over": second.pk})).total == 1
    assert values() == {1: 300}


def test_only_a_run_that_ended_unfinished_can_be_taken_over():
    with pytest.raises(Refusal, match="is planning"):
        add_one({"take_over": add_one().pk})

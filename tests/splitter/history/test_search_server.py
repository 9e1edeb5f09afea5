import pytest
from django.core.management.base import CommandError

from console.kit.models import Notification
from splitter.engine.models import Task
from splitter.engine.runs import control
from splitter.engine.runs.summary import find_run, why_waiting
from splitter.engine.worker import task_loop
from splitter.history.index import choice
from splitter.history.models import Entry, IndexException
from tests.splitter.history.support import criteria, found, orders, staged, synced, trigger
from tests.support.work import add_server, work


@pytest.fixture(autouse=True)
def three_orders(double, monkeypatch):
    orders("1,2011-01-01,,,Ann", "2,2011-01-02,,,Bo", "3,2011-01-03,,,Cy")
    criteria()
    # Long enough that a task is handed back at its first setback, and `work` returns.
    monkeypatch.setattr(task_loop, "back_off", lambda retries: 3600)


def after_the_back_off(run):
    Task.objects.update(ready_at="2000-01-01T00:00Z")
    return work(run)


def test_of_201_429_and_400_one_is_staged_one_retried_and_one_reported(double):
    double.answers = {"SHOP:2": 429, "SHOP:3": 400}
    run = synced()
    assert staged() == ["1"] and "queue full" in why_waiting(run)
    double.answers = {}
    run = after_the_back_off(run)
    assert double.bulks == [["SHOP:1", "SHOP:2", "SHOP:3"], ["SHOP:2"]]
    assert (run.state, run.done, run.failed, run.counters()) == ("partial", 2, 1, {"staged": 2})
    exception = IndexException.objects.get()
    assert (exception.order.key, staged()) == ("3", ["1", "2"])
    assert exception.reason == "mapper_parsing_exception: failed to parse"
    assert Notification.objects.count() == 1 and not Entry.objects.exists()

    control.retry(run.pk)
    assert (work(run).state, len(staged())) == ("succeeded", 3)
    assert not IndexException.objects.exists()


@pytest.mark.parametrize("status", [0, 429, 503])
def test_an_unreachable_index_stages_nothing_and_the_batch_is_retried(double, status):
    double.status = status
    run = synced()
    assert (run.state, run.failed, staged()) == ("running", 0, [])
    assert why_waiting(run).startswith("Trying again: The search server")
    with pytest.raises(CommandError, match="The search server"):
        found("Ann")
    double.status = None
    assert (after_the_back_off(run).state, found("Ann")) == ("succeeded", ["1"])


def test_a_413_halves_the_request_down_to_the_document_that_is_too_large(double):
    orders(f"4,2011-01-04,,,{'word ' * 500}")
    double.max_bytes = 1000
    run = synced()
    assert double.bulks == [["SHOP:1", "SHOP:2"], ["SHOP:3"]]
    assert (run.failed, staged()) == (1, ["1", "2", "3"])
    assert "larger than the search server takes" in IndexException.objects.get().reason


def test_a_wrong_password_stops_the_run_and_is_not_shown(double, monkeypatch):
    monkeypatch.setenv(choice.VARIABLE, double.url.replace("//", "//user:secret@"))
    double.status = 401
    run = synced()
    assert run.state == "failed" and "Check the user and password" in run.error
    assert not run.events.filter(message__contains="secret").exists()


def test_a_blocked_index_blames_no_order(double):
    double.answers = dict.fromkeys(["SHOP:1", "SHOP:2", "SHOP:3"], 403)
    assert "cluster_block_exception" in synced().error
    assert (staged(), IndexException.objects.count()) == ([], 0)


def test_two_enterprises_can_share_an_index_and_an_id(double):
    orders("1,2011-01-01,,,Ann", enterprise="A:B")
    criteria("Other", enterprise_code="A:B", save_index_name="test-all")
    synced()
    synced("Other")
    assert sorted(double.indexes["test-all"]) == ["A%3AB:1", "SHOP:1", "SHOP:2", "SHOP:3"]


def test_an_id_that_is_too_long_for_the_server_fails_by_itself(double):
    orders(f"{'語' * 200},2011-01-04,,,")
    assert (synced().failed, len(staged())) == (1, 3)


def test_only_servers_that_have_the_url_take_part(double):
    add_server("without", offers=["component history_mass_sync"])
    assert choice.VARIABLE in why_waiting(find_run(synced().pk))


def test_a_shell_without_the_url_follows_the_workers(double, monkeypatch):
    add_server("with")
    monkeypatch.delenv(choice.VARIABLE)
    assert trigger().frozen["search_server"]
    with pytest.raises(CommandError, match="Set LOADSPLITTER_SEARCH_URL here too"):
        found()


def test_a_wrong_url_is_named(monkeypatch):
    monkeypatch.setenv(choice.VARIABLE, "not a url")
    with pytest.raises(CommandError, match="is not a URL"):
        found()

"""After a restore, the source is asked what has run since the backup."""

import pytest

from console.kit import sql
from console.kit.config import config_file
from console.kit.refusal import Unconfirmed
from console.site.archive.restoring import HOLD_BACK
from splitter.engine.agents import start_what_is_due
from splitter.engine.models import Chain, ChainRun, Job, Run
from splitter.engine.routines import chains
from splitter.engine.runs import control, halting
from splitter.engine.runs.summary import find_run, notes
from splitter.engine.start import run_job
from tests.splitter.sources.receipts.test_once import restored_afterwards
from tests.splitter.sources.support import ADD_ONE, parameters
from tests.support.cluster import eventually
from tests.support.work import add_server, assert_invariants, chunk_by_chunk, command, work


@pytest.fixture
def chain(shop):
    shop.add_items(100)
    jobs = [
        {
            "name": name,
            "component": "statement",
            "chunk_size": 25,
            "parameters": parameters(statement=ADD_ONE.replace("+ 1", f"+ {step}")),
        }
        for name, step in {"One": 1, "Ten": 10}.items()
    ]
    processes = [{"job": "One"}, {"job": "Ten", "on_success": ["One"]}]
    config_file.apply({"jobs": jobs, "chains": [{"name": "C", "processes": processes}]})
    yield Chain.objects.get()
    assert_invariants()


def finish_the_chain():
    while ChainRun.objects.get().state == "running":
        work(Run.objects.first())
        start_what_is_due("a")
    return ChainRun.objects.get().state


def hold_back():
    sql.execute(HOLD_BACK)
    for run in Run.objects.halting():
        halting.halt(run.pk)


def test_a_chain_comes_back_held_and_repeats_nothing(cluster, shop, chain, tmp_path):
    chain_run = chains.start(chain)
    chunk_by_chunk(server := add_server("here"), 2)
    server.delete()
    command("backup", file := tmp_path / "backup")
    cluster.start(a=1)
    eventually(lambda: ChainRun.objects.get().state == "succeeded")
    assert command("restore", file, "--overwrite")["held"] == [chain_run.pk]
    eventually(lambda: Run.objects.get().state == "paused")
    assert command("runs", "resume", Run.objects.get().pk)["state"] == "succeeded"
    start_what_is_due("a")
    assert (ChainRun.objects.get().state, Run.objects.count()) == ("held", 1)
    assert command("run_chain", "--restart", chain_run.pk)["state"] == "succeeded"
    assert shop.values() == {11: 100}
    assert "was done whole after the backup" in notes(find_run(Run.objects.first().pk))[0]


@pytest.mark.parametrize("before_the_backup", [0, 2])
def test_what_had_not_run_since_runs(shop, chain, before_the_backup):
    chain_run = chains.start(chain)
    chunk_by_chunk(add_server("a"), before_the_backup)
    with restored_afterwards():
        work(Run.objects.get())
    hold_back()
    chains.restart(chain_run.pk)
    assert (finish_the_chain(), shop.values()) == ("succeeded", {11: 100})


@pytest.mark.parametrize("since", ["half of the process", "the job by hand", "version 0.1.0"])
def test_anything_else_that_has_run_since_needs_confirming(shop, chain, since):
    chain_run, server = chains.start(chain), add_server("a")
    chunk_by_chunk(server, 2)
    with restored_afterwards():
        work(Run.objects.get())
        if since == "the job by hand":
            run_job(Job.objects.get(name="Ten"))
        else:
            start_what_is_due("a")
        chunk_by_chunk(server, 3)
    if since == "version 0.1.0":
        shop.sql("DELETE FROM loadsplitter_runs.receipt WHERE position < 0")
    hold_back()
    chains.restart(chain_run.pk)
    assert (finish_the_chain(), shop.values()) == ("failed", {11: 50, 1: 50})
    with pytest.raises(Unconfirmed, match="2 chunks of a run that is not known here"):
        chains.restart(chain_run.pk)
    chains.restart(chain_run.pk, confirmed=True)
    assert (finish_the_chain(), shop.values()) == ("succeeded", {21: 50, 11: 50})


@pytest.mark.parametrize("whose", ["its own", "another installation's"])
def test_a_restored_run_asks_about_a_later_run_of_its_job(shop, chain, whose):
    job = Job.objects.get(name="One")
    run = run_job(job)
    chunk_by_chunk(add_server("a"), 2)
    with restored_afterwards():
        control.cancel(run.pk)
        if whose != "its own":
            sql.execute("UPDATE django_migrations SET applied = now()")
        work(run_job(job))
    hold_back()
    control.resume(run.pk)
    if whose == "its own":
        assert "(One, at work on " in work(run).error and shop.values() == {2: 25, 1: 75}
        control.retry(run.pk, confirmed=True)
    assert (work(run).state, shop.values()) == ("succeeded", {2: 100})

"""Real workers."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, connection, transaction
from django.db.models import Count

from console.kit import sql
from loyalty import agents
from loyalty.models import Member, Partner, Program, SystemRecord, Transaction
from loyalty.preferences import PASSES
from splitter.engine.models import Attempt, Run
from splitter.engine.runs import control
from tests.loyalty.support import (
    accruals,
    balances,
    receive,
    send,
    set_up,
    start,
    stored_use,
    used,
)
from tests.support import cluster as processes
from tests.support.cluster import eventually, wait_for
from tests.support.work import add_server, assert_invariants, configure, work, work_once


def statuses():
    return dict(Transaction.objects.values_list("status").annotate(Count("pk")))


def deadlocks():
    sql.execute("SELECT pg_stat_force_next_flush()")
    return sql.fetch("SELECT sum(deadlocks) FROM pg_stat_database")[0][0]


def in_threads(function, values):
    def call(value):
        try:
            return function(value)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(call, values))


def test_eight_processes_with_kills_and_real_time_accruals(cluster):
    set_up(100_000, size=50, percent=2)
    accruals(10_000, members=430)
    configure(a=4, b=4)
    a, b = cluster.start(a=4, b=4)
    before, chance, sent, killed = deadlocks(), random.Random(0), 0, []
    run = start(chunk_size=10)
    holders = Attempt.objects.filter(pk__in=SystemRecord.objects.values("attempt"), ended_at=None)
    while not Run.objects.get(pk=run.pk).is_at_rest:
        # Undated, it first applies all that the member has pending.
        date = chance.choice(["2020-01-01", None])
        send(f"live{sent}", f"m{chance.randrange(430)}", points=10, date=date)
        sent += 1
        if len(killed) < 4 and (victim := holders.exclude(pk__in=killed).first()):
            processes.send([p for p in a.family + b.family if p.pid == victim.pid], signal.SIGKILL)
            killed.append(victim.pk)
    run = wait_for(run)
    assert len(run.tasks.exclude(step=None)) == 8
    assert Attempt.objects.filter(outcome="crashed").exists()
    assert statuses() == {"processed": 10_000, "rejected": sent}
    assert stored_use() == {"A": 100_000} and sum(balances().values()) == 100_000
    assert run.state == "partial" and not SystemRecord.objects.exists()
    assert deadlocks() == before
    assert_invariants()


def test_continuous_mode_takes_up_new_work_and_synchronises_before_it_sleeps(cluster):
    set_up(1000, size=50)
    PASSES.set(-1)
    cluster.start(local=1)
    for n in (1, 2):
        receive(f"{n},ana,,10")
        eventually(lambda n=n: stored_use() == {"A": 10 * n})
    assert [wait_for(run).state for run in Run.objects.all()] == ["succeeded"] * 2


def test_senders_at_the_same_moment(transactional_db):
    set_up(105)
    in_threads(lambda n: send(str(n // 4), f"m{n // 4 % 3}", points=10), range(60))
    assert statuses() == {"processed": 10, "rejected": 5} and used() == {"A": 100}
    member = Member.objects.order_by("balance").last()
    spend = {"member": member.key, "type": "redemption", "points": member.balance}
    outcomes = in_threads(lambda n: send(f"spend{n}", **spend).status, range(8))
    assert outcomes.count("processed") == 1
    assert_invariants()


def test_continuous_mode_starts_one_run_and_respects_a_cancel(db):
    set_up(1000)
    receive("1,ana,,10")
    agents.run_continuously("local")
    assert not Run.objects.exists()
    PASSES.set(-1)
    for _ in range(2):
        agents.run_continuously("local")
    control.cancel(Run.objects.get().pk)
    agents.run_continuously("local")
    assert Run.objects.count() == 1
    receive("2,ana,,10")
    agents.run_continuously("local")
    assert work(Run.objects.first()).counters()["processed"] == 2


def test_a_further_pass_takes_what_came_during_the_one_before(db):
    set_up(1000)
    PASSES.set(2)
    receive("0,m0,,10")
    run, server = start(), add_server("local")
    for n in (1, 2):
        work_once(server)
        receive(f"{n},m{n},,10")
        work_once(server)
    assert (work(run).steps.count(), statuses()) == (2, {"processed": 2, "pending": 1})


@pytest.mark.parametrize("deleted", [Program, Partner])
def test_what_an_unfinished_import_refers_to_is_not_deleted_meanwhile(transactional_db, deleted):
    def delete():
        try:
            deleted.objects.all().delete()
        finally:
            connection.close()

    set_up()
    waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor(1) as thread:
        with transaction.atomic():
            receive("1,ana,,10,,,,Hotel")
            deletion = thread.submit(delete)
            eventually(lambda: sql.fetch(waiting))
        with pytest.raises(IntegrityError, match="is in use"):
            deletion.result()
    assert_invariants()

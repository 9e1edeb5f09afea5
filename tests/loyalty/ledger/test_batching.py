import pytest

from console.kit import sql
from console.kit.refusal import Refusal
from loyalty import agents
from loyalty.ledger import blocks
from loyalty.ledger.posting import Poster
from loyalty.models import Member, SystemRecord
from loyalty.preferences import batching
from splitter.engine.chunks import claims
from splitter.engine.component import context_for
from splitter.engine.runs import control
from splitter.engine.states import Outcome, TaskState
from tests.loyalty.support import (
    accruals,
    process,
    receive,
    rejected,
    send,
    set_up,
    start,
    stored_use,
    used,
)
from tests.support.work import add_server, assert_invariants, configure, work, work_once

pytestmark = pytest.mark.django_db


@pytest.fixture
def updates():
    """Counts the updates of blocks in the database itself."""
    sql.execute(
        """CREATE TABLE block_updates ();
           CREATE FUNCTION count_update() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN INSERT INTO block_updates DEFAULT VALUES; RETURN NULL; END';
           CREATE TRIGGER counted AFTER UPDATE ON loyalty_pointblock
           FOR EACH ROW EXECUTE FUNCTION count_update()"""
    )
    yield lambda: sql.fetch("SELECT count(*) FROM block_updates")[0][0]
    sql.execute("DROP FUNCTION count_update CASCADE; DROP TABLE block_updates")


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("size", "percent", "expected"), [("", "", 10_000), (50, 2, 396)])
def test_the_worked_example(size, percent, expected, updates):
    set_up(100_000, size=size, percent=percent)
    accruals(10_000, members=1300)
    configure(local=1)
    run = process()
    assert (run.state, run.total, run.done) == ("succeeded", 1300, 1300)
    assert updates() == expected
    assert run.counters() == {"block_updates": expected, "processed": 10_000, "rejected": 0}
    assert stored_use() == {"A": 100_000} and not SystemRecord.objects.exists()
    assert_invariants()


@pytest.mark.parametrize(
    ("sizes", "size", "percent", "expected"),
    [
        ([1000, 1000], 30, 10, 2 * (3 + 10)),  # The next block starts batched again.
        ([5000], 30, "", 7),  # Six full batches, and the rest at the end.
        ([2000], 1000, "", 1),
        ([2000], "", 50, 200),
        ([2000], 30, 0.5, 7 + 1),
    ],
)
def test_the_number_of_updates_does_not_depend_on_chunks(sizes, size, percent, expected, updates):
    set_up(*sizes, size=size, percent=percent)
    accruals(200, members=45)
    run = process(chunk_size=7)
    assert updates() == run.counters()["block_updates"] == expected
    assert sum(stored_use().values()) == 2000


@pytest.fixture
def midway():
    """A run whose process has awarded 60 of 100 points, all of them still in its system record."""
    set_up(100, size=50)
    receive("1,ana,,60", "2,bob,,10")
    run, server = start(), add_server("local")
    work_once(server)
    attempt = claims.claim(server.instance)
    Poster(context_for(attempt), batching()).post([Member.objects.get(key="ana").pk])
    assert (stored_use(), used()) == ({"A": 0}, {"A": 60})
    return run, attempt


def test_real_time_work_counts_what_is_pending_and_never_batches(midway):
    assert "the host's blocks have 40" in send("3", "cy", points=41).reason
    assert send("4", "cy", points=40).status == "processed"
    assert (stored_use(), used()) == ({"A": 40}, {"A": 100})
    assert_invariants()


def test_a_pending_award_can_be_reversed(midway):
    send("3", type="reversal", reverses="1")
    assert stored_use() == used() == {"A": 0}
    assert_invariants()


def test_a_block_cannot_shrink_below_what_is_pending(midway):
    with pytest.raises(Refusal, match="points: It has already awarded 60 points"):
        set_up(59)


def test_a_dead_process_is_synchronised_once_and_a_live_one_left_alone(midway):
    run, attempt = midway
    agents.synchronise_left_records("other")
    assert stored_use() == {"A": 0}
    claims.release(attempt, Outcome.CRASHED, TaskState.QUEUED)
    for _ in range(2):
        agents.synchronise_left_records("other")
        assert stored_use() == {"A": 60}
    assert work(run).counters() == {"block_updates": 2, "processed": 2, "rejected": 0}
    assert stored_use() == {"A": 70}


@pytest.mark.parametrize("action", [control.pause, control.cancel])
def test_a_halt_synchronises_and_nothing_commits_after_it(midway, action):
    run, attempt = midway
    action(run.pk)
    with pytest.raises(claims.Replaced):
        Poster(context_for(attempt), batching()).post([Member.objects.get(key="bob").pk])
    assert stored_use() == used() == {"A": 60}


def test_a_group_is_decided_again_when_the_blocks_changed_under_it(monkeypatch):
    set_up(100, size=50)
    view = blocks.View

    def outdated(programs, attempt, locked):
        seen = view(programs, attempt, locked)
        if not locked:
            seen.pool.blocks[next(iter(seen.pool.blocks))].remaining = 1000
        return seen

    monkeypatch.setattr(blocks, "View", outdated)
    run = process("1,ana,,70", "2,ana,,70", "3,ana,,30")
    assert list(rejected()) == ["2"] and run.counters()["processed"] == 2
    assert_invariants()

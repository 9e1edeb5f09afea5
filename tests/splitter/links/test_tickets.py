import pytest
from django.contrib.auth.models import User
from django.db.models.functions import Now

from sla import actions, changes
from sla.cards import cards
from sla.escalation.interval import Settings, run_interval
from sla.models import Assignment
from splitter.links.models import Standing
from splitter.links.sync import rereading
from tests.splitter.links.support import (
    SUPPORT,
    TICKET_LINK,
    conflicts,
    link,
    look,
    settle,
    start,
    sync,
    tickets,
)
from tests.support.work import add_server, chunk_by_chunk, exported, load, work


def escalate():
    run_interval("a", Settings.read())
    return sorted(each["assignment"] for each in exported("sla-events"))


def table(shop, columns="agent, urgency"):
    return shop.sql(f"SELECT {columns} FROM ticket ORDER BY id")


def pk(key):
    return Assignment.objects.get(key=key).pk


def test_a_ticket_that_was_just_closed_or_deleted_is_not_escalated(shop):
    tickets(shop, 5)
    assert sync() == {"created": 5, "written_back": 5}
    shop.sql(
        """UPDATE ticket SET closed_at = now() WHERE id = 1; DELETE FROM ticket WHERE id = 2;
           UPDATE ticket SET agent = 'eve' WHERE id = 3;
           UPDATE ticket SET closed_at = now() + interval '1 hour' WHERE id = 4"""
    )
    assert escalate() == ["3", "5"]
    look()
    assert table(shop) == [("bob", 10), ("duty", 40), ("bob", 10), ("duty", 40)]
    assert not conflicts()


def test_while_the_source_is_away_its_events_wait_and_others_go_on(shop, monkeypatch):
    tickets(shop, 2)
    sync()
    load("sla-assignments", "id,service_level,start\nuploaded,Support,2026-01-01")
    with monkeypatch.context() as patch:
        patch.setenv("LOADSPLITTER_SOURCE_SHOP", shop.url.replace("/shop?", "/gone?"))
        assert escalate() == ["uploaded"] and "cannot be reached" in Standing.objects.get().problem
        patch.delenv("LOADSPLITTER_SOURCE_SHOP")
        assert escalate() == ["uploaded"]
    Standing.objects.update(away_until=Now())
    assert escalate() == ["1", "2", "uploaded"] and not Standing.objects.get().problem


def test_each_action_has_its_row_read_again(shop, monkeypatch):
    def close_all(escalation):
        shop.sql("UPDATE ticket SET closed_at = now()")

    monkeypatch.setitem(actions.registry, "close", close_all)
    tickets(shop, level=SUPPORT | {"deadline": {"after": "8h", "action": "close"}})
    sync()
    assert len(escalate()) == 1


def test_a_ticket_that_is_gone_is_withdrawn_and_repeats_no_event_when_it_is_back(shop):
    tickets(shop)
    sync(), escalate(), sync()
    shop.sql("UPDATE ticket SET closed_at = now() WHERE id = 1")
    sync(), changes.pause(pk("2"), "a person")
    shop.sql("CREATE TABLE kept AS TABLE ticket; TRUNCATE ticket")
    viewer = User(is_superuser=True)
    assert cards(viewer)[0].figures["Open"] == 2
    assert sync() == {"removed": 2}
    assert cards(viewer)[0].figures["Open"] == 0
    assert [each["outcome"] for each in exported("sla-assignments")] == [
        "late",
        "withdrawn",
        "withdrawn",
    ]
    shop.sql("INSERT INTO ticket TABLE kept")
    assert sync() == {"updated": 2}
    assert [each.state for each in Assignment.objects.order_by("key")] == [
        "late",
        "paused",
        "overdue",
    ]
    assert escalate() == ["1", "2", "3"]


def test_the_help_desk_may_reassign_what_it_has_seen_escalated(shop):
    tickets(shop, 2)
    sync(), escalate()
    shop.sql("UPDATE ticket SET agent = 'eve' WHERE id = 1")
    sync()
    assert conflicts() == [("1", "assignee", "eve", "duty")]
    shop.sql("UPDATE ticket SET agent = 'bob' WHERE id = 2")
    settle("theirs")
    assert sync() == {"updated": 2}
    assert [each["assignee"] for each in exported("sla-assignments")] == ["eve", "bob"]


def test_our_own_write_does_not_come_back_over_a_later_change(shop):
    tickets(shop, 1, write_back={"assignee": "agent", "resolved": "closed_at"})
    sync(), changes.reassign(pk("1"), "a person", "eve"), sync()
    changes.reassign(pk("1"), "a person", "kim"), changes.resolve(pk("1"), "a person")
    shop.sql("UPDATE ticket SET opened_at = opened_at - interval '1 hour'")
    assert sync() == {"updated": 1, "written_back": 1}
    assert table(shop, "agent, closed_at IS NULL") == [("kim", False)]
    shop.sql("UPDATE ticket SET closed_at = NULL")
    assert sync() == {"updated": 1} and not Assignment.objects.get().resolved


def test_a_deadline_is_written_but_pins_nothing_and_overwrites_nothing(shop):
    tickets(shop, age="1 hour", write_back={"deadline": "deadline", "urgency": "urgency"})
    shop.sql(
        """ALTER TABLE ticket RENAME due TO deadline;
           UPDATE ticket SET deadline = now() WHERE id = 1;
           UPDATE ticket SET deadline = opened_at + interval '8 hours', urgency = 70 WHERE id = 2"""
    )
    assert sync() == {"created": 3, "written_back": 2, "conflicts": 2}
    assert [each[:2] for each in conflicts()] == [("1", "deadline"), ("2", "urgency")]
    shop.sql("UPDATE ticket SET opened_at = opened_at - interval '1 hour' WHERE id = 3")
    assert sync() == {"updated": 1, "written_back": 1, "conflicts": 2}
    hours = "round(extract(epoch FROM deadline - opened_at) / 3600)"
    assert table(shop, hours) == [(1,), (8,), (8,)]
    assert not Assignment.objects.exclude(own_deadline=None).exists()


def test_overdue_events_are_only_recorded_at_the_first_sync(shop):
    tickets(shop, 1, record_overdue=True)
    sync()
    shop.sql("INSERT INTO ticket SELECT 2, opened_at FROM ticket")
    sync(), escalate()
    assert [each["acted"] for each in exported("sla-events")] == [False, True]


def test_a_value_that_is_refused_holds_up_no_other_of_its_row(shop):
    tickets(shop, 2)
    shop.sql("ALTER TABLE ticket ADD CHECK (id = 2 OR agent <> 'duty')")
    sync(), escalate()
    assert sync(state="partial") == {"written_back": 2, "conflicts": 1}
    assert table(shop) == [("bob", 40), ("duty", 40)]
    assert conflicts() == [("1", "assignee", "bob", "duty")]


def test_a_ticket_that_was_reopened_out_of_the_links_sight_is_not_closed_again(shop):
    tickets(shop, 2, age="1 hour", where="urgency = 0", write_back={})
    shop.sql("UPDATE ticket SET closed_at = now()"), sync()
    shop.sql("UPDATE ticket SET closed_at = NULL WHERE id = 1")
    link(write_back={"resolved": "closed_at"}), sync()
    shop.sql("UPDATE ticket SET urgency = 1 WHERE id = 2"), sync()
    shop.sql("UPDATE ticket SET closed_at = NULL, urgency = 0"), sync()
    assert table(shop, "closed_at") == [(None,), (None,)]
    assert not Assignment.objects.exclude(resolved=None).exists()


def test_a_deadline_that_we_wrote_makes_no_row_bad(shop):
    mapped = TICKET_LINK["map"] | {"deadline": "due"}
    tickets(shop, 1, age="20 hours", map=mapped, write_back={"deadline": "due"})
    sync()
    shop.sql("UPDATE ticket SET opened_at = now()")
    assert sync() == {"updated": 1, "written_back": 1} and table(shop, "due > now()") == [(True,)]


def test_a_withdrawn_ticket_comes_back_through_a_new_link(shop):
    former = tickets(shop, 2)
    sync(), link(where="id = 1"), sync(), former.delete()
    link(**TICKET_LINK), sync()
    assert escalate() == ["1", "2"]


def test_tickets_stay_linked_while_their_link_changes_its_table(shop):
    tickets(shop)
    sync()
    shop.sql(
        """ALTER TABLE ticket RENAME TO renamed; DELETE FROM renamed WHERE id = 3;
           UPDATE renamed SET closed_at = now() WHERE id = 1"""
    )
    link(table="renamed")
    run = start()
    chunk_by_chunk(add_server("a"), 1)
    assert escalate() == ["2"]
    assert work(run).counters()["removed"] == 0 and sync() == {}


@pytest.mark.parametrize("read_by", ["a sync", "the agent"])
def test_a_write_that_a_failover_has_lost_undoes_no_escalation(shop, read_by):
    written = {"assignee": "agent", "resolved": "closed_at"}
    tickets(shop, 3, age="1 hour", write_back=written, every="30s")
    sync()
    changes.reassign(pk("1"), "a person", "duty"), changes.resolve(pk("2"), "a person")
    assert sync() == {"written_back": 2}
    shop.sql(
        """UPDATE ticket SET agent = 'bob', closed_at = NULL;
           UPDATE ticket SET agent = 'eve', closed_at = now() WHERE id = 3"""
    )
    Standing.objects.update(history="of a database that is no more")
    if read_by == "the agent":
        rereading.reread(*rereading.links_of("sla-assignments"), ["1", "2", "3"])
    assert sync()["conflicts"] == 2 and look() == [] and sync() == {"conflicts": 2}
    ours = [(each.assignee, bool(each.resolved)) for each in Assignment.objects.order_by("key")]
    assert ours == [("duty", False), ("bob", True), ("eve", True)]
    settle("ours", "1"), settle("theirs", "2")
    assert sync() == {"updated": 1, "written_back": 1}
    assert table(shop, "agent, closed_at IS NULL") == [
        ("duty", True),
        ("bob", True),
        ("eve", False),
    ]
    assert not Assignment.objects.get(key="2").resolved

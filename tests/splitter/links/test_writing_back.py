import psycopg
import pytest
from django.db import connection

from console.kit.config import config_file
from splitter.assignment import manual
from splitter.assignment.models import Person
from splitter.engine.request import Request, Target
from splitter.engine.runs import control
from splitter.engine.start import distribute_data, undo_run
from splitter.links.models import Sent, Standing
from splitter.links.sync import writing_back
from splitter.links.sync.landing import Landing
from splitter.links.sync.mirror import Mirror
from splitter.links.sync.writing_back import WritingBack
from splitter.records.models import ObjectType, Record
from tests.splitter.links.support import (
    ACCOUNT_LINK,
    accounts,
    assign,
    conflicts,
    link,
    look,
    our_owners,
    owners,
    settle,
    start,
    sync,
)
from tests.support.cluster import ROOT
from tests.support.work import add_server, chunk_by_chunk, exported, go_on, load, work


def give(key, person):
    manual.assign(Record.objects.get(key=key), Person.objects.get(key=person), primary=True)


def set_owner(shop, key, owner):
    shop.sql("UPDATE account SET owner_id = %s WHERE account_no = %s", [owner, key])


def crash(monkeypatch):
    """Has the source commit a write-back, and the console not."""
    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "forget_sent", lambda *_: 1 / 0)
        assert work(start()).state == "failed"


def manual_seats():
    return {each["id"]: each["person"] for each in exported("assignments") if each["manual"]}


def test_owners_follow_a_run_an_undo_and_a_manual_change_by_themselves(shop):
    accounts(shop)
    shop.sql("UPDATE account SET owner_id = 'luc' WHERE account_no <= 2")
    sync()
    assert our_owners() == ["luc", "luc", None, None] and not manual_seats()
    assign(reporting_mode=True)
    assert look() == []
    run, versions = assign(), shop.sql("SELECT xmin::text FROM account WHERE account_no = 1")
    (followed,) = look()
    assert followed.counters()["written_back"] == 3 and owners(shop) == ["luc", "ana", "luc", "ana"]
    assert shop.sql("SELECT xmin::text FROM account WHERE account_no = 1") == versions
    assert look() == [] and work(start()).total == 0
    work(undo_run(run)), look()
    assert owners(shop) == ["luc", "luc", None, None]
    give("3", "kim"), look()
    assert owners(shop) == ["luc", "luc", "kim", None]


def test_an_owner_that_changes_there_becomes_manual(shop):
    accounts(shop)
    sync(), assign(), sync()
    set_owner(shop, 1, "kim"), set_owner(shop, 2, None)
    assert sync() == {"updated": 2}
    assert our_owners() == ["kim", None, "luc", "ana"] and manual_seats() == {"1": "kim"}
    assign(), sync()
    assert owners(shop) == ["kim", "ana", "luc", "ana"]


def test_what_both_have_changed_is_a_conflict_until_they_agree_or_a_user_picks(shop):
    accounts(shop)
    sync(), assign()
    shop.sql("UPDATE account SET owner_id = 'kim'")
    assert sync() == sync() == {"conflicts": 4} and owners(shop) == ["kim"] * 4
    assert conflicts()[0] == ("1", "owner", "kim", "luc")
    set_owner(shop, 1, "luc"), give("2", "kim")
    assert sync() == {"conflicts": 2}
    settle("ours", "3"), settle("theirs")
    assert sync() == {"written_back": 1, "updated": 1}
    assert owners(shop) == our_owners() == ["luc", "kim", "luc", "kim"]


def test_a_change_after_the_selection_or_after_the_choice_is_not_overwritten(shop):
    accounts(shop)
    sync(), assign()
    run = start(only_write_back=True)
    chunk_by_chunk(add_server("a"), 1)
    set_owner(shop, 1, "kim")
    assert work(run).counters()["conflicts"] == 1
    settle("ours")
    set_owner(shop, 1, "ana")
    assert sync(only_write_back=True) == {"conflicts": 1} and owners(shop)[0] == "ana"


def test_an_unknown_owner_is_a_conflict_until_they_are_known(shop):
    accounts(shop, every="1h")
    set_owner(shop, 1, "zoe"), set_owner(shop, 2, "max")
    assert sync() == {"created": 4, "conflicts": 2} and look() == []
    assert exported("link-conflicts")[0]["reason"] == "No person has this id."
    config_file.apply({"people": [{"id": "zoe"}]})
    assert len(look()) == 1 and our_owners()[0] == "zoe" and not manual_seats()
    assign(), sync()
    assert owners(shop) == ["luc", "max", "luc", "ana"]
    settle("theirs")
    assert sync() == sync() == {} and owners(shop)[1] == "max"


def test_a_write_back_that_is_added_later_finds_the_current_assignees(shop):
    accounts(shop, write_back={})
    set_owner(shop, 1, "kim"), set_owner(shop, 2, "kim")
    sync(), give("2", "ana"), give("3", "ana")
    link(write_back={"owner": "owner_id"})
    assert sync() == {"updated": 1, "conflicts": 1, "written_back": 1}
    assert owners(shop) == ["kim", "kim", "ana", None] and manual_seats() == {
        "2": "ana",
        "3": "ana",
    }


@pytest.mark.parametrize("meanwhile", ["nothing", "a sync", "our change", "their change"])
def test_a_crash_between_the_two_commits_loses_nothing(shop, monkeypatch, meanwhile):
    accounts(shop)
    sync(), assign()
    crash(monkeypatch)
    expected = ["luc", "ana", "luc", "ana"]
    assert owners(shop) == expected and Sent.objects.exists()
    if meanwhile == "our change":
        give("1", "kim")
        expected[0] = "kim"
    if meanwhile == "their change":
        set_owner(shop, 1, "kim")
        expected[0] = "kim"
    sync() if meanwhile != "nothing" else look()
    assert owners(shop) == expected and not Sent.objects.exists()
    assert len(conflicts()) == (meanwhile == "their change")
    assert manual_seats() == ({"1": "kim"} if meanwhile == "our change" else {})


def test_a_value_that_the_source_refuses_is_listed_and_never_cut(shop):
    accounts(shop)
    shop.sql(
        """CREATE TABLE staff (id text PRIMARY KEY); INSERT INTO staff VALUES ('ana'), ('lon');
           ALTER TABLE account ALTER owner_id TYPE varchar(3),
           ADD FOREIGN KEY (owner_id) REFERENCES staff DEFERRABLE INITIALLY DEFERRED"""
    )
    config_file.apply({"people": [{"id": "long"}]})
    sync(), assign(), give("3", "long")
    assert sync(state="partial") == {"written_back": 2, "conflicts": 2}
    assert owners(shop) == [None, "ana", None, "ana"] and look() == []
    assert ["foreign key" in each["reason"] for each in exported("link-conflicts")] == [True, False]
    shop.sql("INSERT INTO staff VALUES ('luc')")
    assert sync(state="partial") == {"written_back": 1, "conflicts": 1}


def test_values_are_compared_as_the_columns_type_has_them(shop):
    accounts(shop, 2)
    shop.sql("ALTER TABLE account ALTER owner_id TYPE int USING NULL")
    config_file.apply({"people": [{"id": "007"}]})
    sync(), give("1", "007"), give("2", "007"), set_owner(shop, 2, 7)
    assert sync() == {"written_back": 1} and sync() == {} and owners(shop) == [7, 7]


def test_it_waits_for_a_lock_only_as_long_as_a_table_job(shop):
    accounts(shop, lock_timeout=0.05)
    sync(), assign()
    with shop.connect() as application:
        application.execute("UPDATE account SET owner_id = 'kim' WHERE account_no = 1")
        run = work(start())
        assert "lock timeout" in run.tasks.exclude(waiting="").get().waiting
    assert go_on(run).counters()["conflicts"] == 1 and owners(shop) == ["kim", "ana", "luc", "ana"]


def test_it_holds_while_the_source_is_busy(shop):
    accounts(shop, max_active_connections=1)
    sync(), assign()
    with shop.connect() as one, shop.connect() as other:
        for each in (one, other):
            each.pgconn.send_query(b"SELECT pg_sleep(30)")
        run = work(start())
        assert "Holding" in run.tasks.exclude(waiting="").get().waiting and not any(owners(shop))
        for each in (one, other):
            each.cancel(), each.close()


def test_what_the_application_puts_back_after_a_crash_is_not_overwritten(shop, monkeypatch):
    accounts(shop, 1)
    set_owner(shop, 1, "kim")
    sync(), assign(), crash(monkeypatch)
    set_owner(shop, 1, "kim")
    assert sync() == sync() == {"conflicts": 1} and owners(shop) == ["kim"]


def test_a_write_that_was_announced_and_never_committed_is_made_again(shop, monkeypatch):
    accounts(shop, 1)
    sync(), assign()
    announce = WritingBack._announce
    with monkeypatch.context() as patch:
        patch.setattr(WritingBack, "_announce", lambda *given: (announce(*given), 1 / 0))
        work(start())
    assert Sent.objects.exists() and owners(shop) == [None]
    assert sync() == {"written_back": 1}


def test_a_refusal_after_a_crash_is_listed_once(shop, monkeypatch):
    accounts(shop, 1, every="30s")
    shop.sql("ALTER TABLE account ALTER owner_id TYPE varchar(3)")
    config_file.apply({"people": [{"id": "long"}]})
    sync(), assign(), crash(monkeypatch), give("1", "long")
    assert len(look()) == 1 and look() == [] and conflicts() == [("1", "owner", "luc", "long")]


def test_choosing_the_value_of_a_bad_row_waits_until_the_row_is_good(shop):
    accounts(shop, 1, every="30s")
    set_owner(shop, 1, "zoe"), sync()
    shop.sql("ALTER TABLE account ALTER revenue TYPE numeric; UPDATE account SET revenue = 'inf'")
    look(), settle("theirs")
    assert look() == []
    shop.sql("UPDATE account SET revenue = 1")
    assert len(look()) == 1 and look() == [] and not conflicts() and owners(shop) == ["zoe"]


def test_a_default_that_is_nobodys_id_stands_for_no_owner(shop):
    accounts(shop, 2)
    shop.sql(
        """UPDATE account SET owner_id = 'house';
           ALTER TABLE account ALTER owner_id SET DEFAULT 'house', ALTER owner_id SET NOT NULL"""
    )
    assert sync() == {"created": 2} and owners(shop) == ["house", "house"]
    run = assign()
    assert sync() == {"written_back": 2}
    set_owner(shop, 1, "house")
    assert sync() == {"updated": 1} and our_owners() == [None, "ana"]
    work(undo_run(run))
    assert sync() == {"written_back": 1} and owners(shop) == ["house", "house"]


def test_an_edit_that_is_taken_back_after_a_cancelled_sync_stops_no_write_back(shop):
    accounts(shop, 2)
    sync(), link(write_back={})
    run = start()
    chunk_by_chunk(add_server("a"), 1)
    control.cancel(run.pk), work(run)
    link(write_back={"owner": "owner_id"})
    sync(), assign(), sync()
    assert owners(shop) == ["luc", "ana"]


@pytest.mark.parametrize("when", ["before the sync", "after its comparison"])
def test_after_a_restore_or_a_failover_no_owner_becomes_manual_unasked(shop, when):
    accounts(shop, 3, every="30s")
    sync()
    shop.sql("UPDATE account SET owner_id = 'luc' WHERE account_no < 3")
    run = start()
    chunk_by_chunk(add_server("a"), when == "after its comparison")
    Standing.objects.update(history="of a database that is no more")
    assert work(run).counters()["conflicts"] == 2 and not manual_seats()
    assert look() == [] and sync() == {"conflicts": 2}
    set_owner(shop, 3, "kim"), sync(), assign(), sync()
    assert conflicts() == [("2", "owner", "luc", "ana")] and manual_seats() == {"3": "kim"}
    settle("theirs")
    assert sync() == {"updated": 1} and our_owners() == ["luc", "luc", "kim"]


def test_the_quick_start_works_as_it_is_written(shop):
    section = (ROOT / "docs/quick-start.md").read_text().split("## Assign the rows of your own")[1]
    shop.sql(
        """CREATE TABLE account (account_no int, country text, owner_id text);
           INSERT INTO account VALUES (1, 'Germany'), (2, 'France')"""
    )
    config_file.apply(config_file.parse(section.split("```toml")[1].split("```")[0].encode()))
    sync("Customers")
    work(distribute_data(Request("assignment", object_types=[Target("Customer")]))), look()
    assert owners(shop) == ["ana", None]


def test_an_undo_leaves_the_owners_that_the_table_had_before_they_were_written_back(shop):
    accounts(shop, write_back={})
    set_owner(shop, 1, "luc"), set_owner(shop, 2, "kim"), set_owner(shop, 3, "kim")
    sync()
    run = assign()
    give("3", "kim")
    link(**ACCOUNT_LINK)
    sync()
    assert owners(shop) == ["luc", "kim", "kim", "ana"]
    work(undo_run(run)), look()
    assert owners(shop) == our_owners() == ["luc", "kim", "kim", None]
    assert manual_seats() == {"3": "kim"} and not conflicts()


def test_a_row_that_joins_the_link_gets_the_owner_that_its_record_has(shop):
    accounts(shop, where="secret = 'hidden'")
    shop.sql("UPDATE account SET secret = 'left out' WHERE account_no = 4")
    load("records", "id,country\n4,DE\n", set={"object_type": "Account"})
    sync(), assign(), look()
    shop.sql("UPDATE account SET secret = 'hidden', revenue = 1")
    assert sync() == {"updated": 4, "written_back": 1}
    assert owners(shop) == ["luc", "ana", "luc", "ana"]


def test_a_sync_that_changes_no_owner_does_not_search_for_one_to_write(shop, monkeypatch):
    accounts(shop)
    sync(), assign(), look()
    shop.sql("UPDATE account SET revenue = 1; INSERT INTO account VALUES (5)")
    monkeypatch.delattr(writing_back, "find_due")
    assert sync() == {"created": 1, "updated": 4}


@pytest.mark.parametrize("meanwhile", ["deleted", "its type renamed"])
def test_a_record_that_a_sync_makes_anew_takes_no_owner_out_of_the_table(shop, meanwhile):
    accounts(shop, 2)
    sync(), assign(), look()
    shop.sql("UPDATE account SET revenue = 1")
    run = start()
    chunk_by_chunk(add_server("a"), 1)
    if meanwhile == "deleted":
        Record.objects.get(key="1").delete()
    else:
        ObjectType.objects.update(name="Customer")
    work(run), config_file.apply({"people": [{"id": "zoe"}]}), look()
    assert owners(shop) == ["luc", "ana"] and sync() == {}
    assert [each["owner"] for each in exported("records", object_type="Account")].count(None) == 0


def test_a_record_that_is_deleted_while_its_chunk_loads_keeps_its_owner(shop, monkeypatch):
    accounts(shop, 2)
    sync(), assign(), look()
    shop.sql("UPDATE account SET revenue = 1")
    check = Landing.check

    def delete_first(*arguments):
        with psycopg.connect(**connection.get_connection_params()) as other:
            other.execute("DELETE FROM records_record WHERE key = '1'")
        monkeypatch.setattr(Landing, "check", check)
        check(*arguments)

    monkeypatch.setattr(Landing, "check", delete_first)
    assert sync() == {"created": 1, "updated": 1}
    look()
    assert owners(shop) == our_owners() == ["luc", "ana"]


def test_a_link_that_is_made_anew_changes_no_owner_and_a_run_gives_the_scores_back(shop):
    former = accounts(shop)
    sync(), assign(), give("3", "kim"), look()
    before = exported("assignments")
    former.delete(), link(**ACCOUNT_LINK)
    assert sync() == {} and manual_seats() == {"3": "kim"}
    assert owners(shop) == our_owners() == ["luc", "ana", "kim", "ana"]
    assign()
    assert look() == [] and sorted(map(str, exported("assignments"))) == sorted(map(str, before))


def test_a_manual_assignee_whom_the_first_sync_finds_as_the_owner_stays_manual(shop):
    accounts(shop, 1, write_back={})
    set_owner(shop, 1, "kim"), sync(), assign()
    manual.assign(Record.objects.get(), Person.objects.get(key="kim"), primary=False)
    link(write_back={"owner": "owner_id"}), sync()
    assert our_owners() == ["kim"]
    assign(), sync()
    assert owners(shop) == ["luc"] and manual_seats() == {"1": "kim"}


@pytest.mark.parametrize("its_type", [{"set": {"object_type": "Account"}}, {}])
def test_a_record_that_another_link_brings_back_takes_no_owner_out_of_the_table(shop, its_type):
    accounts(shop, 2)
    shop.sql("CREATE VIEW more AS SELECT account_no AS id, 'Account' AS object_type FROM account")
    link("More", table="more", kind="records", **its_type)
    sync(), sync("More"), assign(), look()
    before = exported("records")
    Record.objects.get(key="1").delete()
    assert sync("More") == {"created": 1}
    look(), sync()
    assert owners(shop) == ["luc", "ana"]
    assert sorted(map(str, exported("records"))) == sorted(map(str, before))

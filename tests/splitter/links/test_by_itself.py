from console.kit import sql
from console.kit.config import config_file
from console.kit.models import Notification
from splitter.engine.runs import control
from splitter.links.models import Change, Standing
from splitter.links.sync import watching
from tests.splitter.links.support import (
    SUPPORT,
    accounts,
    assign,
    bad_rows,
    look,
    owners,
    start,
    sync,
    tickets,
)
from tests.support.work import exported


def test_a_look_that_finds_nothing_leaves_no_run(shop):
    accounts(shop, every="30s")
    assert look()[0].counters()["created"] == 4
    before = Standing.objects.get()
    assert look() == [] and Standing.objects.get().in_step_at > before.in_step_at
    shop.sql("UPDATE account SET name = 'New' WHERE account_no = 1")
    assert not watching.due().exists()
    assert look()[0].counters()["updated"] == 1


def test_without_every_it_writes_back_but_takes_nothing_in(shop):
    accounts(shop)
    assert look() == []
    sync(), assign()
    shop.sql("UPDATE account SET name = 'New'; DELETE FROM account WHERE account_no = 4")
    assert look()[0].title == "Write back to L" and owners(shop) == ["luc", "ana", "luc"]
    assert look() == [] and "New" not in str(exported("records")) and not exported("link-conflicts")
    shop.sql("INSERT INTO account VALUES (4, 'Account 4', 'DE', 42)")
    sync()
    assert owners(shop)[3] == "ana"


def test_a_bad_row_causes_no_runs_until_it_would_be_good(shop):
    tickets(shop, every="30s", set={"service_level": "Gold"})
    assert look()[0].state == "failed" and len(bad_rows()) == 3
    assert look() == []
    config_file.apply({"service_levels": [SUPPORT | {"name": "Gold"}]})
    assert look()[0].counters()["created"] == 3 and not bad_rows()


def test_it_asks_once_and_goes_on_when_the_table_is_whole_again(shop):
    accounts(shop, 30, every="30s")
    look()
    shop.sql("CREATE TABLE kept AS TABLE account; TRUNCATE account")
    assert look()[0].asks and look() == []
    shop.sql("INSERT INTO account TABLE kept; UPDATE account SET name = 'New' WHERE account_no = 1")
    assert look()[0].counters()["updated"] == 1 and len(exported("records")) == 30


def test_a_source_that_is_away_shows_and_is_told_once(shop, administrator, monkeypatch):
    accounts(shop, every="30s")
    look()
    with monkeypatch.context() as patch:
        patch.setenv("LOADSPLITTER_SOURCE_SHOP", shop.url.replace("/shop?", "/gone?"))
        assert look() == look() == []
        assert "The link L is not in step" in administrator.get("/").text
    assert look() == [] and "not in step" not in administrator.get("/").text
    assert list(Notification.objects.order_by("pk").values_list("subject", flat=True)) == [
        "The link L cannot keep in step",
        "The link L reaches its table again",
    ]


def test_a_paused_sync_stops_the_link_and_a_cancelled_one_loses_nothing(shop):
    accounts(shop)
    sync(), assign()
    control.pause((run := start()).pk)
    assert look() == []
    Change.objects.all().delete()
    control.cancel(run.pk)
    assert not watching.due().exists() and len(look()) == 1 and all(owners(shop))


def test_notes_of_changes_are_thinned_out_but_never_lost(shop):
    accounts(shop)
    for _ in range(20):
        sql.execute("DELETE FROM records_record")
    watching.thin_out_changes()
    assert sorted(Change.objects.values_list("is_deletion", flat=True)) == [
        False,
        False,
        True,
        True,
    ]

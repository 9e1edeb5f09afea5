import re
from html import unescape

import pytest
from django.core.management import CommandError
from django.urls import reverse
from playwright.sync_api import expect

from splitter.engine.models import Job
from splitter.links.models import Link, Row
from splitter.records.models import Record
from tests.splitter.links.support import (
    ACCOUNTS,
    accounts,
    assign,
    conflicts,
    link,
    owners,
    refusal,
    sync,
)
from tests.support.browsing import form_in
from tests.support.work import command


def test_linking_a_table_in_the_browser(shop, cluster, page):
    shop.sql(f"{ACCOUNTS.format(30)}; UPDATE account SET owner_id = 'zoe' WHERE account_no = 1")
    cluster.start(a=1)
    page.goto("/records/record/")
    page.locator(".ls-empty").get_by_role("link", name="Link a table").click()
    page.get_by_label("Table", exact=True).select_option("account")
    expect(page.locator("#first-rows")).to_contain_text("Account 2")
    page.get_by_label("Name", exact=True).fill("Accounts")
    page.get_by_label("Column for id").select_option("account_no")
    page.get_by_label("One value for object_type").fill("Account")
    page.get_by_label("country").check()
    page.get_by_label("Write back owner").select_option("owner_id")
    expect(page.locator("#preview")).to_contain_text("No person has this id")
    expect(page.locator("#preview dd").first).to_have_text("30")
    assert not (Record.objects.exists() or Row.objects.exists())
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Write ours").click(timeout=60_000)
    expect(page.locator("#state")).to_have_text("In step", timeout=60_000)
    assert owners(shop)[0] is None and Link.objects.get().columns == ["country"]


def test_a_long_value_leaves_the_buttons_of_its_conflict_in_sight(shop, page):
    address = accounts(shop).get_absolute_url()
    shop.sql("UPDATE account SET owner_id = repeat('long', 50) WHERE account_no = 1")
    sync()
    page.goto(address)
    expect(page.get_by_role("button", name="Write ours")).to_be_in_viewport(ratio=1)


def test_only_the_conflicts_that_were_seen_are_settled(shop, client_in):
    operator, address = client_in("Operator"), f"/links/{accounts(shop).pk}/"
    sync(), assign()
    shop.sql("UPDATE account SET owner_id = 'kim'")
    sync()
    text = operator.get(address).text
    (shown,) = re.findall(r'name="shown" value="(.*?)"', text)
    first, second, *_ = map(unescape, re.findall(r'name="ours" value="(.*?)"', text))
    shop.sql("UPDATE account SET owner_id = 'eve' WHERE account_no = 1")
    sync()
    for posted in [{"all": "ours", "shown": shown}, {"ours": first}, {"ours": "["}]:
        assert "changed" in operator.post(f"{address}settle/", posted, follow=True).text
    assert len(conflicts()) == 4
    operator.post(f"{address}settle/", {"ours": second}), sync()
    assert owners(shop) == ["eve", "ana", "kim", "kim"]


def test_a_stale_form_loses_neither_change(shop, administrator):
    address = f"/links/{accounts(shop).pk}/edit/"
    opened = unescape(re.search(r'name="opened" value="(.*?)"', administrator.get(address).text)[1])
    posted = {"name": "L", "source": "shop", "table": "account", "kind": "records", "every": "5m"}
    posted |= {"direction": "in", "map-id": "account_no", "set-object_type": "Account"}
    posted |= {"columns": ["country", "revenue"], "write_back-owner": "owner_id", "opened": opened}
    link(write_back={}, map={"id": "account_no", "name": "secret"})
    form = administrator.post(address, posted).context["form"]
    assert form["every"].data == "5m" and not form["write_back"].data
    assert (
        form["map"].data == {"id": "account_no", "name": "secret"} and not Link.objects.get().every
    )


def test_a_job_that_syncs_it_is_named_before_it_is_renamed_or_deleted(shop, administrator):
    accounts(shop)
    stored = Link.objects.get()
    Job.objects.create(name="Nightly", component="link", parameters={"link": stored.name})
    warning = "The job “Nightly” would no longer find"
    assert warning in administrator.get(f"/links/link/{stored.pk}/delete/").text
    form = form_in(administrator.get(reverse("edit_link", args=[stored.pk])))
    assert warning in form.submit(administrator, name="Other").text
    assert Link.objects.get().name == stored.name
    form.submit(administrator, name="Other", source="shop", accepted=f"rename {stored.name}")
    assert Link.objects.get().name == "Other"


def test_the_command(shop, cluster):
    accounts(shop, 30)
    cluster.start(a=1)
    shop.sql("UPDATE account SET owner_id = 'zoe' WHERE account_no > 28")
    assert command("sync_link", "L")["counters"]["conflicts"] == 2
    assert command("sync_link", "L", "--keep", "ours", "--id", 29)["counters"]["conflicts"] == 1
    shop.sql("DELETE FROM account WHERE account_no <= 10")
    with pytest.raises(CommandError, match="half loaded"):
        command("sync_link", "L")
    assert command("sync_link", "L", "--confirm")["counters"]["removed"] == 10
    with pytest.raises(CommandError, match="Unknown link"):
        command("sync_link", "M")


def test_the_history_says_why_a_sync_did_not_succeed(shop, administrator):
    address = accounts(shop, 20).get_absolute_url()
    shop.sql(
        """ALTER TABLE account ALTER revenue TYPE numeric;
           UPDATE account SET revenue = 'inf' WHERE account_no = 1;
           UPDATE account SET owner_id = 'zoe' WHERE account_no = 2"""
    )
    sync(state="partial")
    shop.sql("DELETE FROM account WHERE account_no > 10")
    assert "If you go on, a record whose row is gone is deleted" in refusal()
    results = [row.get_cell("result") for row in administrator.get(address).context["history"].rows]
    assert results[0] == "Stopped, as too many rows were gone"
    assert set(results[1].split(", ")) == {"19 created", "1 conflict", "1 failed"}

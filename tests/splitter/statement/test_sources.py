import io

import psycopg
import pytest
from django.conf import settings
from django.core.management import CommandError, call_command

from console.kit.refusal import Refusal
from console.site import demo
from console.site.stack import postgres
from splitter.engine.models import Job, Run, Server
from splitter.engine.start import run_job
from splitter.statement import contacts
from splitter.statement import demo as sample
from splitter.statement.models import Contact
from tests.splitter.sources.support import PASSWORD, start
from tests.support.work import add_server, command, work

LIST = "/statement/contact/"


def test_each_server_tests_the_sources_when_it_starts_and_when_asked(shop, client_in, monkeypatch):
    operator, a = client_in("Operator"), add_server("a")
    contacts.answer(a)
    with monkeypatch.context() as patch:
        patch.delenv("LOADSPLITTER_SOURCE_SHOP")
        contacts.answer(add_server("b"))
    listed = command("sources", "list")
    assert [(each["server"], each["state"]) for each in listed] == [
        ("a", "reached"),
        ("b", "not_set"),
    ]
    page = operator.get(LIST).text
    assert "Database shop on" in page and PASSWORD not in page

    monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", shop.url.replace("/shop?", "/gone?"))
    contacts.answer(a)
    assert (contact := Contact.objects.get(server="a")).state == "reached"
    assert "Testing" in operator.post(f"/sources/{contact.pk}/test/", follow=True).text
    contacts.answer(a)
    assert "does not exist" in operator.get(LIST).text
    Server.objects.get(name="b").delete()
    contacts.answer(a)
    assert list(Contact.objects.all()) == [contact]


def test_the_command_tests_from_real_servers(shop, cluster):
    cluster.start({"LOADSPLITTER_SOURCE_GONE": shop.url.replace("/shop?", "/gone?")}, a=1)
    assert [each["state"] for each in command("sources", "test", "shop")] == ["reached"]
    with pytest.raises(CommandError, match="failed for: gone"):
        call_command("sources", "test", stdout=io.StringIO())


@pytest.mark.parametrize(
    "change",
    [
        lambda url: url.replace("/shop?", "/gone?"),
        lambda url: url.replace("shop:", "nobody:"),
        lambda url: url.replace(PASSWORD, f"%zz{PASSWORD}"),
        lambda url: url.replace(PASSWORD, f"a@{PASSWORD}").replace("@/", "@x/").partition("?")[0],
        lambda url: url.replace(PASSWORD, f"{PASSWORD}/a"),
        lambda url: url.replace(PASSWORD, f"1/{PASSWORD}"),
        lambda url: url.replace("postgresql", "mysql").partition("?")[0],
    ],
)
def test_a_wrong_url_fails_the_run_and_shows_no_password(shop, monkeypatch, caplog, change):
    monkeypatch.setenv("LOADSPLITTER_SOURCE_SHOP", change(shop.url))
    contacts.answer(add_server("a"))
    run, contact = work(start()), Contact.objects.get()
    assert (run.state, contact.state) == ("failed", "failed")
    said = [run.error, contact.finding, caplog.text, *run.events.values_list("message", flat=True)]
    assert "shop" in run.error.lower() and PASSWORD not in "".join(said)


def test_a_url_in_place_of_a_name_is_not_repeated(shop):
    with pytest.raises(Refusal, match="belongs in the environment") as refusal:
        start(source=shop.url)
    assert PASSWORD not in str(refusal.value)


def test_the_demos_source_cannot_reach_the_consoles_data(db, monkeypatch):
    monkeypatch.setenv("LOADSPLITTER_SOURCE_SAMPLE", "")
    demo.offer_source()
    sample.load(["local"])
    assert not Run.objects.exists()
    run = work(run_job(Job.objects.get(name__startswith="Cut prices")))
    assert (run.done, run.failed) == (99_995, 5)
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        psycopg.connect(postgres.url(settings.HOME, user="sample"))
    assert "permission denied" in work(start(source="sample", select="SELECT pg_ls_dir('.')")).error
    with pytest.raises(Refusal, match="Unset it"):
        demo.offer_source()

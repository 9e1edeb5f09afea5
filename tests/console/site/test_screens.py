"""What every list and form promises, checked on all of them with hostile names."""

import pytest
from auditlog.models import LogEntry
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils.html import escape, strip_tags

from console.kit.models import Notification
from console.kit.ui import listing
from console.site import demo
from splitter.assignment import demo as sales
from splitter.assignment.models import Person
from splitter.engine.models import Configuration, Run, Server
from splitter.records.models import ObjectType, Record
from splitter.statement.models import Contact
from tests.splitter.assignment.support import assign, rule, set_up
from tests.support.work import (
    add_items,
    add_one,
    add_server,
    assert_invariants,
    configure,
    load,
    work,
)

MARKUP = "=<img src=x onerror=alert(1)>"
AREA_CARDS = [
    "Table and SQL jobs",
    "Links",
    "Assignment",
    "History Mass Sync",
    "Planning",
    "Loyalty",
    "Service levels",
]
BASE_CARDS = ["Schedules", "Notifications"]
SCREENS = {str(model._meta): screen for model, screen in admin.site._registry.items()}


def fill(count):
    people = [f"{MARKUP}{n}" for n in range(count)]
    records = f"id,name,{MARKUP}\n" + "\n".join(f"{name},{name},{name}" for name in people)
    criteria = [{"field": MARKUP, "any_of": people}]
    set_up(records, *(rule(name, name, criteria=criteria) for name in people))
    for name in people[Server.objects.count() :]:
        configure(name, **{name: 1})
        add_server(name)
        assign()


def url(screen, view, *arguments):
    return reverse(f"admin:{screen.opts.app_label}_{screen.opts.model_name}_{view}", args=arguments)


@pytest.mark.long
def test_every_list_searches_sorts_exports_and_keeps_text_as_text(administrator):
    def show(address):
        response = administrator.get(address, follow=True)
        assert response.status_code == 200 and b"<img src=x" not in response.getvalue(), address
        return response

    def queries():
        counts = {}
        for name, screen in SCREENS.items():
            with CaptureQueriesContext(connection) as captured:
                show(url(screen, "changelist"))
            counts[name] = len(captured)
        return counts

    for screen in SCREENS.values():
        if not screen.model.objects.exists():
            assert escape(screen.when_empty) in show(url(screen, "changelist")).text
    fill(2)
    few = queries()
    fill(5)
    assert queries() == few
    for name, screen in SCREENS.items():
        address, export = url(screen, "changelist"), url(screen, "export")
        for place in range(len(screen.list_display) + 1):
            assert not show(f"{address}?o=-{place}").redirect_chain, name
        assert administrator.get(f"{address}?q=%00").status_code == 400
        assert "Nothing matches" in show(f"{address}?q=nothing'%25").text, name
        lines = administrator.get(f"{export}?format=csv").getvalue().splitlines()
        assert len(lines) > min(screen.model.objects.count(), 1), name
        assert b",=" not in b"".join(lines), name
        assert administrator.get(f"{export}?format=xlsx").getvalue()[:2] == b"PK", name
        if row := screen.model.objects.last():
            show(url(screen, "change", row.pk))


def test_a_viewer_can_open_every_form(client_in):
    fill(1)
    viewer = client_in("Viewer")
    for name, screen in SCREENS.items():
        if not name.startswith("au") and (row := screen.model.objects.last()):
            assert viewer.get(url(screen, "change", row.pk), follow=True).status_code == 200, name


def test_an_export_is_of_the_list_as_it_is_searched(administrator):
    fill(3)
    lines = (
        administrator.get("/assignment/person/export/?q=1)>2&format=csv").getvalue().splitlines()
    )
    assert lines[1:] == [f"'{MARKUP}2,,,true,,".encode()]


def test_a_long_list_pages_in_order_and_is_counted_on_request(administrator, monkeypatch):
    monkeypatch.setattr(listing, "FEW", 10)
    monkeypatch.setattr(listing, "MOST_COUNTED", 60)
    names = "\n".join(f"{n:03},{'Öl' if n % 2 else 'Oil'} well" for n in range(130))
    load("records", f"id,name\n{names}", set={"object_type": "Thing"})

    def show(query):
        response = administrator.get(f"/records/record/?{query}")
        footer = response.text.partition('aria-label="Pages">')[2].partition("</nav>")[0]
        keys = [each.key for each in response.context["cl"].result_list]
        return keys[0], keys[-1], " ".join(strip_tags(footer).split())

    assert show("") == ("000", "049", "60+ records Count them Page 1 Next")
    assert "Select all 60+ records" in administrator.get("/records/record/").text
    assert show("p=2&o=-1") == ("079", "030", "100+ records Count them Previous Page 2 Next")
    by_type = administrator.get("/records/record/?o=2").context["cl"].queryset
    assert "object_type" not in by_type.query.order_by
    assert show("p=3") == ("100", "129", "130 records Previous Page 3 of 3")
    assert "<p>130 records</p>" in administrator.get("/records/record/?_count=1").text
    assert show("q=WELL+öL")[:2] == ("001", "099") and show("q=oIL")[:2] == ("000", "098")
    assert show("q=007") == ("007", "007", "1 record")
    for page in (0, 4, 10**30):
        assert administrator.get(f"/records/record/?p={page}").status_code == 302


def test_the_dashboard_has_a_card_and_a_story_for_each_area(administrator, monkeypatch):
    assert [card.title for card in administrator.get("/").context["cards"]] == BASE_CARDS
    monkeypatch.setenv("LOADSPLITTER_SOURCE_SAMPLE", "")
    monkeypatch.setattr(sales, "COUNTS", {"Account": 10, "Contact": 10})
    demo.offer_source()
    demo.load_once(print)
    cards = administrator.get("/").context["cards"]
    assert [card.title for card in cards] == [*AREA_CARDS, *BASE_CARDS]
    assert [card.title for card in cards if not card.story] == ["Notifications"]

    server = add_server("a")
    failed = {"state": "failed", "tested_at": server.started_at, "instance": server.instance}
    Contact.objects.create(source="shop", server="a", **failed)
    assert "source shop failed its last test on server a" in administrator.get("/").text


def test_many_notifications_are_found_by_id_and_not_all_counted(administrator, monkeypatch):
    monkeypatch.setattr(listing, "MOST_COUNTED", 2)
    levels = ["failure", "info", "info", "warning"]
    first, *_ = Notification.objects.bulk_create(Notification(level=each) for each in levels)
    figures = administrator.get("/").context["cards"][-1].figures
    assert figures == {"Failures in a day": 1, "Others": "2+"}
    for id in (first.uuid, first.uuid.hex[:8]):
        assert [*administrator.get(f"/kit/notification/?q={id}").context["cl"].result_list] == [
            first
        ]


def test_recent_runs_leave_out_the_syncs_that_went_well_by_themselves(administrator):
    add_items(1)
    _, failed, by_hand = [work(add_one()).pk for _ in range(3)]
    Run.objects.update(component_name="link")
    Run.objects.filter(pk=failed).update(state="failed")
    Run.objects.filter(pk=by_hand).update(user=User.objects.get())
    assert [run.pk for run in administrator.get("/").context["recent"].data] == [by_hand, failed]


def test_an_empty_installation_shows_first_steps(administrator, client_in):
    assert "Start a table job" not in client_in("Operator").get("/").text
    assert "Start a table job" in administrator.get("/").text
    assert "First steps" in administrator.get("/").text
    fill(1)
    assert "First steps" not in administrator.get("/").text


def test_a_stale_button_does_no_harm_and_actions_are_logged(client_in):
    operator, run = client_in("Operator"), add_one()
    add_items(1)
    assert operator.get(f"/runs/{run.pk}/control/").status_code == 405
    for _ in range(2):
        page = operator.post(f"/runs/{run.pk}/control/", {"action": "pause"}, follow=True)
    assert "it is paused" in page.text and page.context["actions"] == ["resume", "cancel"]
    entry = LogEntry.objects.get(changes_text="Pause")
    assert (entry.actor.username, entry.changes) == ("operator", {"state": ["planning", "pausing"]})
    assert Run.objects.get().state == "paused"


def test_deleting(administrator):
    fill(3)
    holder = Person.objects.filter(assignments__isnull=False).first()
    shipped = Configuration.objects.get(name=Configuration.SHIPPED)
    confirm = {"post": "yes"}
    assert "holds" in administrator.post(f"/assignment/person/{holder.pk}/delete/", confirm).text
    assert (
        administrator.post(f"/engine/configuration/{shipped.pk}/delete/", confirm).status_code
        == 403
    )

    chosen = {"action": "delete_rows", "_selected_action": Record.objects.first().pk}
    assert "Delete 1 record?" in administrator.post("/records/record/", chosen).text
    administrator.post("/records/record/", {**chosen, "confirmed": ""})
    assert Record.objects.count() == 2
    administrator.post(f"/records/objecttype/{ObjectType.objects.get().pk}/delete/", confirm)
    assert not Record.objects.exists()
    assert_invariants()


def test_the_screens_pass_djangos_checks():
    """The command `check` may come to them before the URLs have loaded them."""
    assert admin.site.is_registered(Run) and admin.site.check(None) == []

"""What every list and form promises, checked on all of them with hostile names."""

import pytest
from auditlog.models import LogEntry
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils.html import escape

from splitter.assignment.models import Person
from splitter.engine.models import Configuration, Run, Server
from splitter.records.models import ObjectType, Record
from tests.splitter.assignment.support import assign, rule, set_up
from tests.support.work import add_items, add_one, add_server, assert_invariants, configure

MARKUP = "=<img src=x onerror=alert(1)>"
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


@pytest.mark.parametrize("screen", SCREENS.values(), ids=SCREENS)
def test_a_list_searches_sorts_exports_and_keeps_text_as_text(screen, administrator):
    def show(address):
        response = administrator.get(address, follow=True)
        assert response.status_code == 200 and b"<img src=x" not in response.getvalue()
        return response

    def queries():
        with CaptureQueriesContext(connection) as captured:
            show(url(screen, "changelist"))
        return len(captured)

    if not screen.model.objects.exists():
        assert escape(screen.when_empty) in show(url(screen, "changelist")).text
    fill(2)
    few = queries()
    fill(5)
    assert queries() == few
    for place in range(len(screen.list_display) + 1):
        assert not show(url(screen, "changelist") + f"?o=-{place}").redirect_chain
    show(url(screen, "changelist") + "?_facets=True")
    assert administrator.get(url(screen, "changelist") + "?q=%00").status_code == 400
    assert "Nothing matches" in show(url(screen, "changelist") + "?q=nothing'%25").text
    lines = administrator.get(url(screen, "export") + "?format=csv").getvalue().splitlines()
    assert len(lines) > min(screen.model.objects.count(), 1) and b",=" not in b"".join(lines)
    assert administrator.get(url(screen, "export") + "?format=xlsx").getvalue()[:2] == b"PK"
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
    assert lines[1:] == [f"'{MARKUP}2,,".encode()]


def test_an_empty_installation_shows_first_steps(administrator):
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

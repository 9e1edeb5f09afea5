"""Walks the admin's registry and the pages' links, so that a new screen is covered by itself.

These tests share one filled database, and each rolls its changes back.
"""

import json
import re

import pytest
from auditlog.models import LogEntry
from django.contrib import admin
from django.contrib.admin.utils import flatten
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, transaction
from django.test import Client
from django.urls import reverse
from django.utils.html import conditional_escape

from console.kit import outbox
from sla import changes
from sla.models import Assignment, ServiceLevel
from splitter.assignment.models import Rule
from splitter.engine.models import Chain, Job, Run
from splitter.engine.routines import schedules
from splitter.engine.runs import control
from splitter.engine.start import undo_run
from splitter.history.models import SyncCriteria
from splitter.records.models import ObjectType, Record
from tests.console.site import hostile
from tests.console.site.test_permissions import ACCESS
from tests.console.site.walks.test_audit_log import exported_log
from tests.console.site.walks.test_stale_forms import STALE
from tests.splitter.assignment.support import assign, rule, set_up
from tests.support import access
from tests.support.browsing import form_in, forms_in, text_of
from tests.support.crawl import crawl, view_of
from tests.support.snapshot import Snapshot
from tests.support.work import (
    add_one,
    work,
)

JSON = re.compile(r"""[{\[] ?["']\w+["']: """)
TIME_WITHOUT_A_ZONE = re.compile(r"\d\d:\d\d:\d\d(?! [A-Z+-]|\.\d|\+)")


@pytest.fixture(scope="module")
def filled(django_db_setup, django_db_blocker):
    """Gives every list a row."""
    with pytest.MonkeyPatch.context() as patch:
        with django_db_blocker.unblock():
            before = Snapshot()
            user = hostile.fill(patch)
        yield user
    with django_db_blocker.unblock():
        before.restore()


@pytest.fixture(scope="module")
def edit_pages(filled, django_db_blocker):
    """The page of a stored object of each kind that an administrator can edit, by its address."""
    with django_db_blocker.unblock():
        User.objects.create_user("plain")  # The form would refuse the other's name.
        addresses = [reverse("edit_job", args=[job.pk]) for job in Job.objects.all()]
        for model in admin.site._registry:
            name = f"admin:{model._meta.app_label}_{model._meta.model_name}_change"
            addresses.append(reverse(name, args=[model.objects.order_by("pk").last().pk]))
        client = Client()
        client.force_login(filled, "django.contrib.auth.backends.ModelBackend")
        pages = {address: client.get(address) for address in addresses}
    return {
        address: page
        for address, page in pages.items()
        if 'name="_save"' in page.text or 'name="save"' in page.text
    }


def test_every_edit_form_notices_a_change_and_keeps_what_was_typed(edit_pages, administrator):
    assert len(edit_pages) > 20
    for address, page in edit_pages.items():
        form = form_in(page)
        name = next(each for each in ("first_name", "name") if each in form.kinds)
        with transaction.atomic():
            logged = LogEntry.objects.count()
            renaming = {name: "theirs", "accepted": f"rename {form[name]}"}
            theirs = form.submit(administrator, renaming, save="")
            if theirs.status_code == 200:  # What others know by its name keeps that name.
                assert STALE not in theirs.text, address
                assert page.context["original"]._meta.app_label == "planning", text_of(theirs)
                type(page.context["original"]).objects.update(name="theirs")
            else:
                assert LogEntry.objects.count() > logged, address
            refused = form.submit(administrator, {name: "mine"}, save="")
            assert "mine theirs Yours" in text_of(refused), address
            assert len(refused.context["edit"].differences) == 1, address
            again = form_in(refused)
            assert again[name] == "mine", address
            assert STALE not in again.submit(administrator, save="").text, address
            transaction.set_rollback(True)


def test_saving_a_job_keeps_a_pause_and_another_editors_parameters(filled, administrator):
    job = Job.objects.get(component="table")
    form = form_in(administrator.get(reverse("edit_job", args=[job.pk])))
    job.parameters["set"] = {"id": "id + 1"}
    job.save()
    schedules.set_paused(job, True)
    refused = form.submit(administrator, rate_limit="7", save="")
    assert "Schedule paused No Yes What is stored" in text_of(refused)
    assert form_in(refused).submit(administrator, save="").status_code == 302
    job.refresh_from_db()
    assert (job.schedule_paused, job.rate_limit) == (True, 7)
    assert job.parameters["set"] == {"id": "id + 1"}

    job.delete()
    assert "Rate limit7" in text_of(form.submit(administrator, rate_limit="7", save=""))


def test_the_small_forms_on_other_pages(filled, administrator):
    run = add_one()
    form = form_in(administrator.get(run.get_absolute_url()))
    control.tune(run.pk, rate_limit=50)
    form = form_in(form.submit(administrator, priority="low"))
    assert form_in(form.submit(administrator, failure_limit="0"))["failure_limit"] == "0"
    form.submit(administrator)
    assert Run.objects.values_list("rate_limit", "priority").get(pk=run.pk) == (50, 4)

    assignment = Assignment.objects.get()
    form = form_in(administrator.get(assignment.get_absolute_url()))
    changes.reassign(assignment.pk, "someone", assignee="bob")
    assert "ann bob Yours" in text_of(form.submit(administrator, assignee="ann", action="reassign"))
    assert Assignment.objects.get().assignee == "bob"


def errors_of(response):
    context = response.context
    if "adminform" in context:
        formsets = [each.formset for each in context["inline_admin_formsets"]]
        shown = [context["adminform"].form, *(row for each in formsets for row in each)]
    else:
        formsets, shown = [], [context["form"], *context["editor"].all_forms]
    lists = [errors for form in shown for errors in form.errors.values()]
    return [
        error for each in [*lists, *(one.non_form_errors() for one in formsets)] for error in each
    ]


def test_every_form_shows_each_of_its_errors(edit_pages, administrator):
    """Blanking a row's choices or values gives errors that belong to no single field."""
    seen = set()
    for address, page in edit_pages.items():
        form = form_in(page)
        typed = [name for name, kind in form.kinds.items() if kind in ("text", "textarea")]
        mistakes = [dict.fromkeys(typed, "?: ?" * 80)]
        if rows := [name for name in form.kinds if name.endswith(("-function", "-any_of"))]:
            mistakes.append(dict.fromkeys(rows, ""))
        for mistake in mistakes:
            response = form.submit(administrator, mistake, save="")
            for error in errors_of(response) if response.status_code == 200 else []:
                assert conditional_escape(error) in response.text, address
                seen.add(error)
    assert any(error.startswith("Give values to compare with") for error in seen)
    assert not any("component is missing" in error for error in seen)


def test_every_field_of_names_offers_them_and_points_out_another(edit_pages, administrator):
    checked = set()
    for address, page in edit_pages.items():
        form = form_in(page)
        names = [name for name in form.kinds if name.endswith(("server", "source", "channels"))]
        names = [name for name in names if form.kinds[name] not in ("hidden", "checkbox")]
        names += {"user"} & form.kinds.keys()
        for name in names:
            assert form.kinds[name] == "select" or json.loads(form.offers[name]), (address, name)
        if names:
            refused = form.submit(administrator, dict.fromkeys(names, "shpo"), save="")
            assert text_of(refused).count("“shpo”. ") == len(names), address
            checked.update(name.rpartition("-")[2] for name in names)
    assert checked >= {"server", "source", "channels", "goal_channels", "user"}


def test_every_deletion_works_or_names_what_is_in_the_way(filled, administrator):
    deleted = set()
    for model in admin.site._registry:
        row = model.objects.order_by("pk").first()
        address = reverse(
            f"admin:{model._meta.label_lower.replace('.', '_')}_delete", args=[row.pk]
        )
        page = administrator.get(address)
        if page.status_code == 403:
            continue
        assert not page.context["perms_lacking"], address
        if not page.context["protected"]:
            with transaction.atomic():
                assert form_in(page, "post").submit(administrator).status_code == 302, address
                assert not model.objects.filter(pk=row.pk).exists(), address
                connection.check_constraints()
                transaction.set_rollback(True)
            deleted.add(model)
    assert deleted >= {User, Record, ObjectType, Rule}


@pytest.mark.parametrize(
    ("model", "job"),
    [
        (
            SyncCriteria,
            lambda name: {"component": "history_mass_sync", "parameters": {"criteria": name}},
        ),
        (
            ServiceLevel,
            lambda name: {"component": "sla_recompute", "parameters": {"service_level": name}},
        ),
        (ObjectType, lambda name: {"component": "assignment", "object_types": [{"name": name}]}),
    ],
)
def test_what_a_job_knows_by_name_is_renamed_only_on_request(model, job, filled, administrator):
    row = model.objects.order_by("pk").last()
    Job.objects.create(name="!", **job(row.name))
    address = f"/{model._meta.label_lower.replace('.', '/')}/{row.pk}"
    warning = re.compile("The job “!”.* would no longer find")
    assert warning.search(str(administrator.get(f"{address}/delete/").context["deleted_objects"]))
    asked = form_in(administrator.get(f"{address}/change/")).submit(administrator, name="New")
    assert warning.search(text_of(asked)) and not model.objects.filter(name="New").exists()
    form_in(asked).submit(administrator, accepted=f"rename {row.name}")
    assert model.objects.get(pk=row.pk).name == "New"


def test_saving_a_job_as_it_is_counts_as_no_edit(filled, administrator):
    job = Job.objects.get(component="table")
    form = form_in(administrator.get(reverse("edit_job", args=[job.pk])))
    assert form.submit(administrator, notify="always", save="").status_code == 302
    saved = Job.objects.get(pk=job.pk)
    assert (saved.notify, saved.revision) == ("always", job.revision)


def test_an_undone_run_says_so_and_offers_no_undo(filled, administrator, capsys):
    def shown(run):
        page = administrator.get(run.get_absolute_url()).text
        listed = administrator.get(f"/engine/run/?id={run.pk}").text
        assert (">Undone<" in listed) == ("has undone it." in page)
        return "has undone it." in page, ">Undo</a>" in page

    control.cancel(Run.objects.get(state="paused", component_name="planning").pk)
    set_up("id\n1", rule("R", "ann"))
    done = Run.objects.filter(state="succeeded")
    for run in [*(done.filter(component_name=name)[0] for name in ("table", "planning")), assign()]:
        assert shown(run) == (False, True), run.title
        undo = work(undo_run(run))
        assert shown(run) == (True, False), run.title
    call_command("runs", "list")
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert "succeeded, undone" in lines[str(run.pk)] and ", undone" not in lines[str(undo.pk)]
    work(undo_run(undo))
    assert shown(run) == (False, True)


@pytest.mark.long
@pytest.mark.parametrize("role", ["Operator", "Viewer"])
def test_every_page_that_the_role_reaches(role, filled, client_in):
    client, level = client_in(role), getattr(access, role.upper())

    def fetch(address):
        if "format=" in address:  # A list's own exports take the list's permission.
            return ""
        response = client.get(address, follow=True)
        content = response.getvalue()  # An export holds the connection until it is read.
        assert content and response.status_code != 403, address
        if response.streaming:
            return ""
        for action in {each for form in forms_in(response) for each in form.buttons}:
            if action != response.wsgi_request.get_full_path():
                assert max(flatten([ACCESS[view_of(action)]])) <= level, (address, action)
        text = text_of(response)
        assert not TIME_WITHOUT_A_ZONE.search(text), address
        assert not JSON.search(text_of(response, folded=False)), address
        return response.text

    runs = [run.get_absolute_url() for run in Run.objects.all()]
    # What an operator may do differs from run to run.
    by_run = ("run", "run_again", "undo_table") if role == "Operator" else ()
    starts = [reverse("admin:index"), *runs[: None if by_run else 1], *menu_of(client)]
    crawl(fetch, starts, lambda to: to if view_of(to) in by_run else view_of(to))


def menu_of(client):
    return re.findall(r'<a href="([^"]+)" data-icon', client.get("/").text)


def test_a_reader_sees_each_value_that_an_editor_sees(edit_pages, client_in):
    operator = client_in("Operator")
    for address, page in edit_pages.items():
        response = operator.get(address)
        if response.status_code == 403 or 'name="_save"' in response.text:
            continue
        text, (form,) = text_of(response), [f for f in forms_in(page) if "opened" in f.kinds]
        for name, kind in form.kinds.items():
            for line in form[name].splitlines() if kind in ("text", "textarea") else []:
                assert line in text, (address, name)


def test_requests_and_schedules_are_shown_in_words(filled, client_in):
    viewer = client_in("Viewer")
    run = Run.objects.filter(component_name="assignment").last()
    page = viewer.get(run.get_absolute_url()).text.partition("<details><summary>The request")[0]
    assert "<dt>Rule group</dt>" in page and "name = " in page
    job = Job.objects.get(component="statement")
    assert "<dt>Selection</dt>" in viewer.get(job.get_absolute_url()).text

    Job.objects.create(name="J", component="add_one", schedule="@daily", schedule_paused=True)
    for address in ("/engine/job/", Job.objects.get(name="J").get_absolute_url()):
        assert "@daily At 00:00 every day, in UTC" in text_of(viewer.get(address))
    assert "At 02:00 every day" in viewer.get(Chain.objects.get().get_absolute_url()).text


def test_the_export_has_every_entry(filled, administrator):
    outbox.offer("hook")
    administrator.post(reverse("test_channel", args=["hook"]))
    password = dict.fromkeys(["password1", "password2"], "another long password")
    administrator.post(f"/auth/user/{filled.pk}/password/", password)
    assert User.objects.get(pk=filled.pk).check_password("another long password")

    rows = exported_log(administrator)
    assert [row["action"] for row in rows[:2]] == ["Change the password", "Send a test"]
    assert "pbkdf2" not in str(rows) and "md5$" not in str(rows)
    screen = admin.site.get_model_admin(LogEntry)
    for entry in LogEntry.objects.all():
        assert list(screen.export(LogEntry.objects.filter(pk=entry.pk)).rows), entry

"""A stale or repeated form does no harm, and a button acts on what the user sees."""

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import reverse
from playwright.sync_api import expect

from console.kit.models import Token
from console.kit.preferences import NOTIFICATION_INTERVAL
from loyalty.models import Member
from sla import preferences
from splitter.assignment.models import Person, Rule
from splitter.engine.models import Chain, ChainRun, Configuration, Job, Run
from splitter.planning.facts import loading
from splitter.planning.models import Cube, Sequence, Variant
from splitter.records.models import Record
from tests.splitter.assignment.support import owners, rule, set_up
from tests.splitter.planning import support as planning
from tests.support.browsing import form_in, forms_in
from tests.support.work import add_server, apply, configure, load, work

STALE = "this has changed since you opened it"


def test_rows_that_were_added_changed_and_deleted_meanwhile(administrator):
    for name in "abcdef":
        add_server(name)
    configuration = configure(a=1, b=1, c=1, d=1)
    form = form_in(administrator.get(f"/engine/configuration/{configuration.pk}/change/"))
    configuration.servers.filter(server__in=["a", "b"]).delete()
    configuration.servers.filter(server="c").update(tasks=3)
    configuration.servers.create(server="e", priority=0)
    mine = {"servers-1-tasks": 2, "servers-3-tasks": 4, "servers-TOTAL_FORMS": 5}
    mine |= {"servers-4-server": "f", "servers-4-priority": 9, "servers-4-tasks": 6}
    wrong_too = form.submit(administrator, mine, name=Configuration.SHIPPED)
    assert STALE in wrong_too.text and "already exists" in wrong_too.text
    refused = form.submit(administrator, mine)
    assert len(refused.context["edit"].differences) == 4
    assert form_in(refused).submit(administrator).status_code == 302
    stored = dict(configuration.servers.values_list("server", "tasks"))
    assert stored == {"b": 2, "c": 3, "d": 4, "e": 1, "f": 6}

    form = form_in(administrator.get(f"/engine/configuration/{configuration.pk}/change/"))
    Configuration.objects.filter(pk=configuration.pk).delete()
    assert "has been deleted since" in form.submit(administrator).text


def test_a_file_that_replaces_the_rows_loses_no_edit(administrator):
    def with_score(score):
        criteria = [{"field": "n", "any_of": ["1"], "score": score}]
        return rule("R", "ann", criteria=criteria)

    set_up("id,n\na,1", with_score(1))
    form = form_in(administrator.get(f"/assignment/rule/{Rule.objects.get().pk}/change/"))
    set_up("id,n\na,1", with_score(2))
    refused = form.submit(administrator, {"criteria-0-any_of": "5"})
    assert form_in(refused).submit(administrator).status_code == 302
    stored = Rule.objects.get().criteria.values_list("any_of", "score")
    assert list(stored) == [(["1"], 2), (["5"], 1)]


def test_a_fact_keeps_what_a_run_has_written(administrator):
    apply('cubes = [{name = "C", characteristics = ["r"], key_figures = ["a", "b"]}]')
    load("plan-facts", "cube,r,a,b\nC,x,1,1")
    cube, cell = Cube.objects.get(), {"r": "x"}
    form = form_in(administrator.get(f"{reverse('edit_fact', args=[cube.pk])}?r=x"))
    load("plan-facts", "cube,r,a,b\nC,x,2,1")
    assert STALE in form.submit(administrator, delete="").text
    form = form_in(form.submit(administrator, {"fact-b": "9"}))
    assert loading.stored_fact(cube.shape, cell) == {"a": 2, "b": 1}
    form.submit(administrator)
    assert loading.stored_fact(cube.shape, cell) == {"a": 2, "b": 9}

    form = form_in(administrator.get(form.action))
    loading.edit_fact(cube, cell, {})
    form_in(form.submit(administrator, {"fact-b": "8"})).submit(administrator)
    assert loading.stored_fact(cube.shape, cell) == {"a": 0, "b": 8}


def test_a_preference_is_promoted_as_typed_unless_it_has_changed(administrator):
    def open_form(response):
        return next(each for each in forms_in(response) if each["name"] == "NotificationInterval")

    NOTIFICATION_INTERVAL.override(5)
    form = open_form(administrator.get("/preferences/"))
    NOTIFICATION_INTERVAL.override(6)
    refused = form.submit(administrator, value="7", action="promote")
    assert STALE in refused.text and NOTIFICATION_INTERVAL.get() == 6
    open_form(refused).submit(administrator, action="promote")
    NOTIFICATION_INTERVAL.remove_override()
    assert NOTIFICATION_INTERVAL.get() == 7


def test_the_advisor_applies_what_is_typed(administrator):
    form = form_in(administrator.get(f"{reverse('sla_advisor')}?nodes=1&goal=100"), "goal")
    assert "goal=-1" in form.submit(administrator, goal="-1").url
    form.submit(administrator, goal="700")
    assert preferences.TO_PROCESS.get() == 700


def test_saving_a_record_assigns_the_person_chosen(administrator):
    set_up("id,name\na,Old", rule("R", "ann"))
    form = form_in(administrator.get(f"/records/record/{Record.objects.get().pk}/change/"))
    form.submit(administrator, name="New", person=Person.objects.get().pk)
    assert (Record.objects.get().name, owners()) == ("New", {"a": "ann"})


def test_a_repeated_form_does_nothing_twice_and_a_corrected_one_is_new(administrator):
    form = form_in(administrator.get(reverse("new_token")), "name")
    pages = [form.submit(administrator, name="Script").text for _ in range(2)]
    assert "Copy the token" in pages[0] and "already" in pages[1] and Token.objects.count() == 1

    form = form_in(administrator.get("/distribute/?component=add_one"), "token")
    first = form.submit(administrator).url
    work(Run.objects.get())
    assert form.submit(administrator).url == first
    assert "had been sent before" in administrator.get(first).text
    assert form.submit(administrator, rate_limit="5").url != first


def test_back_and_apply_pays_once(page):
    apply("""
        loyalty_programs = [{ name = "P" }]
        point_blocks = [{ name = "B", program = "P", points = 100 }]
    """)
    page.goto(reverse("new_transaction"))
    for _ in range(2):
        page.get_by_label("Member", exact=True).fill("ann")
        page.get_by_label("Points", exact=True).fill("10")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("#balance")).to_have_text("10")
        page.go_back()
    assert Member.objects.get().balance == 10


def test_run_now_starts_only_the_job_that_was_shown(administrator):
    job = Job.objects.create(name="J", component="add_one")
    form = form_in(administrator.get(job.get_absolute_url()), "revision")
    job.rate_limit = 5
    job.save()
    page = administrator.get(form.submit(administrator, action="run").url)
    assert "has been edited since" in page.text and not Run.objects.exists()
    form_in(page, "revision").submit(administrator, action="run")
    assert Run.objects.get().rate_limit == 5


def test_run_now_starts_only_the_chain_that_was_shown(administrator):
    apply("""
        jobs = [{ name = "J", component = "add_one" }]
        chains = [{ name = "C", processes = [{ job = "J" }] }]
    """)
    form = form_in(administrator.get(Chain.objects.get().get_absolute_url()), "revision")
    apply('jobs = [{ name = "J", rate_limit = 5 }]')
    page = administrator.get(form.submit(administrator, action="run").url)
    assert "has been edited since" in page.text and not ChainRun.objects.exists()
    form_in(page, "revision").submit(administrator, action="run")
    assert Run.objects.get().rate_limit == 5


def test_run_now_starts_only_the_sequence_and_the_variant_that_were_shown(administrator):
    def refused(form):
        page = form.submit(administrator, variant="V")
        assert "has been edited since" in page.text and not Run.objects.exists()
        return form_in(page, "revision")

    planning.set_up("1,1,x,1 1,2,x,1")
    planning.define((planning.DOUBLE, {"filter": {"version": "$v"}}))
    Variant.objects.create(name="V", values={"v": "1"})
    form = form_in(administrator.get(Sequence.objects.get().get_absolute_url()), "revision")
    planning.define(
        ({"type": "revalue", "percent": {"amount": 200}}, {"filter": {"version": "$v"}})
    )
    form = refused(form)
    Variant.objects.update(values={"v": "2"})
    refused(form).submit(administrator, variant="V")
    work(Run.objects.get())
    assert planning.facts() == "1,1,x,1.00 1,2,x,3.00"


def test_a_new_fact_asks_before_it_replaces_one(administrator):
    apply('cubes = [{name = "C", characteristics = ["r"], key_figures = ["a"]}]')
    cube = Cube.objects.get()
    form = form_in(administrator.get(reverse("edit_fact", args=[cube.pk])))
    load("plan-facts", "cube,r,a\nC,x,2")
    asked = form.submit(administrator, {"fact-r": "x", "fact-a": "9"})
    assert "This cell has a fact already (a: 2" in asked.text
    assert loading.stored_fact(cube.shape, {"r": "x"}) == {"a": 2}
    form_in(asked).submit(administrator, accepted="replace a: 2.00")
    assert loading.stored_fact(cube.shape, {"r": "x"}) == {"a": 9}


@pytest.mark.parametrize("checks_the_token", [True, False])
def test_a_form_whose_login_has_ended_shows_what_was_typed(db, checks_the_token):
    def post(referer):
        client = Client(enforce_csrf_checks=checks_the_token, headers={"Referer": referer})
        return client.post("/auth/user/add/", {"username": "typed name", "password1": "secret"})

    page = post("http://testserver/auth/user/add/")
    assert page.status_code == 403 and not User.objects.exists()
    assert "typed name" in page.text and "secret" not in page.text
    assert "typed name" not in post("http://elsewhere.example/").text

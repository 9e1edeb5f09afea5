"""Deleting says what goes, and works."""

from django.contrib.auth.models import Group, User
from django.urls import reverse

from loyalty.models import Program
from splitter.assignment.models import Person, Rule
from splitter.engine.models import Job
from splitter.links.models import Link
from splitter.records.models import ObjectType, Record
from tests.splitter.assignment.support import assign, rule, set_up
from tests.support.browsing import form_in, text_of
from tests.support.work import exported


def test_an_attribute_goes_only_when_unused_and_confirmed(administrator):
    set_up("id,a,b,c\n1,x,x,x\n2,x,x,", rule("R", "ann", criteria=[{"field": "A", "pattern": "*"}]))
    targets = [{"name": "Thing", "where": "b = 'x'"}]
    Job.objects.create(name="J", component="assignment", object_types=targets)
    form = form_in(administrator.get(f"/records/objecttype/{ObjectType.objects.get().pk}/change/"))
    answers = [form.submit(administrator, {f"attributes-{n}-DELETE": "on"}) for n in range(3)]
    assert "used by the rule “R”" in text_of(answers[0])
    assert "used by the job “J”" in text_of(answers[1])
    assert "Deleting “c” erases values from 1 record" in text_of(answers[2])
    assert Record.objects.filter(attributes__has_key="c").exists()
    form_in(answers[2]).submit(administrator, accepted="erase c")
    assert not Record.objects.filter(attributes__has_key="c").exists()


def test_the_last_administrator_stays_one(administrator):
    me, group = User.objects.get(), Group.objects.get(name="Administrator")
    own = form_in(administrator.get(f"/auth/user/{me.pk}/change/"))
    of_group = form_in(administrator.get(f"/auth/group/{group.pk}/change/"))
    for refused in [
        own.submit(administrator, is_active=None),
        own.submit(administrator, groups=None),
        of_group.submit(administrator, permissions=None),
        administrator.post(f"/auth/group/{group.pk}/delete/", {"post": "yes"}),
    ]:
        assert "no active administrator" in refused.text
    assert "Your own account" in administrator.post(f"/auth/user/{me.pk}/delete/", {"post": 1}).text

    User.objects.create_user("second").groups.add(group)
    assert own.submit(administrator, is_active=None).status_code == 302


def test_a_deleted_person_stays_in_old_reports(administrator):
    set_up("id\n1", rule("R", "ann"))
    run = assign()
    Rule.objects.all().delete()
    assign()
    administrator.post(f"/assignment/person/{Person.objects.get().pk}/delete/", {"post": "yes"})
    report = reverse("assignment_report", args=[run.pk])
    for address in (report, f"{report}?q=ann&format=csv", f"/assignment/change/?run={run.pk}"):
        assert b"ann (deleted)" in administrator.get(address).getvalue(), address
    assert [row["person"] for row in exported("assignment-changes", run)] == ["ann (deleted)"]


def test_a_link_is_named_before_its_object_type_or_program_goes(administrator):
    fixed = {"object_type": "thing", "program": "P"}
    Link.objects.bulk_create([Link(name="L", source="shop", table="t", kind="records", set=fixed)])
    for address in (
        f"/records/objecttype/{ObjectType.objects.create(name='Thing').pk}/delete/",
        f"/loyalty/program/{Program.objects.create(name='P').pk}/delete/",
    ):
        assert "The link “L” would no longer find" in administrator.get(address).text


def test_a_job_follows_its_groups_new_name_and_is_named_before_the_group_goes(administrator):
    group = Group.objects.get(name="Operator")
    Job.objects.create(name="J", component="add_one", groups=["Operator", "Viewer"])
    form_in(administrator.get(f"/auth/group/{group.pk}/change/")).submit(administrator, name="Ops")
    assert Job.objects.values_list("groups", "revision").get() == (["Ops", "Viewer"], 1)
    page = administrator.get(f"/auth/group/{group.pk}/delete/").text
    assert "no longer be able to start the job J" in page and "relationship" not in page

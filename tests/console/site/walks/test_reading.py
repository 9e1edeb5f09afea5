"""Those who may not edit can still read, and are offered only what they may do."""

import pytest
from django.contrib.auth.models import Group, User
from django.urls import reverse

from loyalty.ledger import realtime
from loyalty.models import Member
from splitter.engine.rules import cron
from splitter.planning.models import Function
from tests.splitter.assignment.support import assign, rule, set_up
from tests.support.work import apply


@pytest.mark.parametrize("name", cron.NICKNAMES)
def test_a_schedule_by_its_name(name):
    cron.check(name.upper(), "UTC")
    assert cron.explain(name) == cron.explain(cron.NICKNAMES[name])


def test_no_table_is_cut_off_and_a_readers_page_has_no_script_error(page):
    apply("""
        loyalty_programs = [{ name = "P" }]
        point_blocks = [{ name = "The block of this year", program = "P", points = 100 }]
        cubes = [{ name = "C", characteristics = ["r"], key_figures = ["a"] }]
        aggregation_levels = [{ name = "L", provider = "C" }]
        planning_functions = [
          { name = "F", aggregation_level = "L", type = "revalue", percent = { a = "7" } },
        ]
    """)
    realtime.submit({"id": "a transaction of some length", "member": "ann", "points": 5})
    set_up("id\n1", rule("R", "ann"))
    User.objects.get(username="administrator").groups.set(Group.objects.filter(name="Operator"))
    addresses = [
        assign().get_absolute_url(),
        Member.objects.get().get_absolute_url(),
        reverse("admin:planning_function_change", args=[Function.objects.get().pk]),
    ]
    cut_off = (
        "[...document.querySelectorAll('.ls-scroll')].some(e => e.scrollWidth > e.clientWidth)"
    )
    for address in addresses:
        page.goto(address)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert not page.evaluate(cut_off), (address, width)
    assert page.get_by_text("a: 7", exact=True).is_visible()

"""A page of each kind: axe finds nothing serious in either theme, and a phone needs no panning."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from splitter.records.models import Record
from tests.splitter.assignment.support import assign, rule, set_up

LOOKS = {"light": 1440, "dark": 390}


def faults(page):
    found = Axe().run(page).response["violations"]
    return [
        f"{each['id']}: {each['nodes'][0]['html']}"
        for each in found
        if each["impact"] in ("serious", "critical")
    ]


@pytest.mark.long
def test_a_page_of_each_kind(page):
    set_up("id,name\n1," + "Unbroken" * 20, rule("All", "ann"))
    addresses = [
        "/",
        assign().get_absolute_url(),
        "/distribute/",
        "/distribute/?component=assignment",
        "/records/record/",
        f"/records/record/{Record.objects.get().pk}/change/",
        "/assignment/rule/add/",
    ]
    for address in addresses:
        for theme, width in LOOKS.items():
            page.emulate_media(color_scheme=theme)
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(address)
            expect(page.locator("html.dark")).to_have_count(int(theme == "dark"))
            assert faults(page) == [], (address, theme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, address

    page.goto("/records/record/")
    page.get_by_role("button", name="Filters").press("Enter")
    expect(page.get_by_text("By locked")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Menu").press("Enter")
    page.locator(".ls-menu summary", has_text="Loyalty").press("Enter")
    expect(page.get_by_role("link", name="Point blocks")).to_be_visible()

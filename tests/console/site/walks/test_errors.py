"""Every error is seen, and an unknown name is pointed out."""

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from console.kit import outbox
from splitter.engine.models import Configuration, Job
from tests.splitter.assignment.support import rule, set_up
from tests.support.browsing import form_in, forms_in, text_of
from tests.support.work import add_server, apply


def test_a_name_that_is_yet_to_be_set_up_is_kept_on_request(administrator):
    add_server("local")
    outbox.offer("hook")
    form = form_in(administrator.get("/engine/configuration/add/"), "name")
    refused = form.submit(administrator, {"servers-0-server": "Local"}, name="New")
    assert "Unknown server “Local”. Did you mean “local”?" in text_of(refused)
    form_in(refused, "name").submit(administrator, accepted="server Local")
    assert Configuration.objects.get(name="New").servers.get().server == "Local"

    forms = forms_in(administrator.get("/preferences/"))
    form = next(each for each in forms if each["name"] == "NotificationChannels")
    assert "“hokk”. Did you mean “hook”?" in form.submit(administrator, value="hook, hokk").text
    assert form.submit(administrator, value="Hook, all").status_code == 302


@pytest.mark.parametrize(
    ("component", "parameter"),
    [
        ("history_mass_sync", "criteria"),
        ("rebuild_order_index", "enterprise"),
        ("sla_recompute", "service_level"),
        ("assignment", "rule_group"),
    ],
)
def test_a_job_points_out_an_unknown_name_in_its_parameters(component, parameter, administrator):
    set_up("id\n1", rule("R", "ann"))
    form = form_in(administrator.get(f"{reverse('new_job')}?component={component}"), "name")
    typed = {name: "shpo" for name in form.kinds if name.endswith(parameter)}
    typed |= {name: "on" for name in form.kinds if name.endswith("include")}
    refused, what = (
        form.submit(administrator, typed, name="J", save=""),
        parameter.replace("_", " "),
    )
    assert f"Unknown {what} “shpo”" in text_of(refused)
    form_in(refused, "name").submit(administrator, accepted=f"{what} shpo", save="")
    assert Job.objects.get().component == component


def test_a_form_stays_as_typed_when_its_preview_finds_the_login_ended(page):
    page.goto("/engine/chain/add/")
    expect(page.get_by_text("With no schedule")).to_be_visible()
    page.context.clear_cookies()
    page.fill("#id_schedule", "@daily")
    expect(page.get_by_text("Your login has ended")).to_be_visible()
    expect(page.locator("#id_schedule")).to_have_value("@daily")


def test_the_first_error_gets_the_focus(page):
    outbox.offer("hook")
    page.set_viewport_size({"width": 1280, "height": 600})
    page.goto(f"{reverse('new_job')}?component=statement")
    page.get_by_label("Name", exact=True).fill("Job")
    page.get_by_role("button", name="hook").click()
    page.get_by_label("Data source").fill("shop")
    page.get_by_label("Selection", exact=True).fill("DELETE FROM item")
    page.get_by_role("button", name="Save the job").click()
    expect(page.get_by_label("Data source")).to_be_focused()
    expect(page.get_by_text("Unknown data source")).to_be_in_viewport()
    expect(page.get_by_label("Channels")).to_have_value("hook")
    assert "component is missing" not in page.content()

    apply('jobs = [{ name = "a", component = "add_one" }]')
    page.goto("/engine/chain/add/")
    page.fill("#id_name", "Round")
    page.select_option("#id_processes-0-job", str(Job.objects.get().pk))
    page.fill("#id_processes-0-on_success", "a")
    page.locator("[name=_save]").click()
    error = page.locator("div.errornote")
    expect(error).to_be_focused()
    assert 100 < error.bounding_box()["y"] < 450

from playwright.sync_api import expect

from splitter.engine.runs import control
from tests.splitter.assignment.support import assign, rule, set_up, totals
from tests.support.work import add_items, add_one, load

expect.set_options(timeout=30_000)


def menu(page, title):
    link = page.locator(f".ls-menu a:text-is('{title}')")
    if link.is_hidden():
        link.locator("..").locator("summary").click()
    link.click()


def save(page):
    page.locator("[name=_save]").click()
    expect(page.get_by_text("was added successfully")).to_be_visible()


def test_from_an_empty_installation_to_a_finished_run(cluster, page, tmp_path):
    cluster.start(a=1, b=1)

    menu(page, "Configurations")
    page.get_by_role("link", name="Add", exact=True).click()
    page.fill("#id_name", "Align")
    page.fill("#id_servers-0-server", "a")
    page.get_by_text("Add another Server").click()
    page.fill("#id_servers-1-server", "b")
    page.fill("#preview-rows", "1001")
    expect(page.locator("#split-result li")).to_have_text(["500 a", "501 b"])
    save(page)

    file = tmp_path / "Kunden.csv"
    lines = [f"K{n};{'Österreich' if n % 3 else 'France'};{n},50" for n in range(1500)]
    file.write_text("\r\n".join(["Nummer;Land;Umsatz", *lines]), encoding="cp1252")
    menu(page, "Imports")
    page.get_by_role("link", name="Add", exact=True).click()
    page.set_input_files("#id_file", file)
    page.get_by_role("button", name="Upload and preview").click()
    page.get_by_label("Column for id").select_option("Nummer")
    page.get_by_label("One value for object_type").fill("Account")
    page.keyboard.press("Enter")  # It must not start the import.
    expect(page.locator("#first-rows tbody tr").nth(1)).to_contain_text("Österreich1.5")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#state")).to_have_text("Succeeded")

    menu(page, "People")
    page.get_by_role("link", name="Add", exact=True).click()
    page.fill("#id_key", "rep-at")
    save(page)

    menu(page, "Rules")
    page.get_by_role("link", name="Add", exact=True).click()
    page.fill("#id_name", "Austria")
    page.select_option("#id_object_type", label="Account")
    page.fill("#id_criteria-0-field", "Land")
    page.fill("#id_criteria-0-any_of", "Österreich")
    page.locator("#select2-id_candidates-0-person-container").click()
    page.get_by_role("option", name="rep-at").click()
    save(page)

    menu(page, "Distribute Data")
    page.locator(".ls-choices").get_by_role("link", name="Assignment", exact=True).click()
    page.get_by_label("Configuration").select_option("Align")
    page.get_by_label("WHERE clause").fill("Umsatz > 300")
    expect(page.get_by_text("1,200 records match")).to_be_visible()
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#percent")).to_have_text("100%")
    expect(page.locator("#state")).to_have_text("Succeeded")
    expect(page.locator(".ls-lane > span")).to_have_text(["a", "b"])
    assert totals() == {"rep-at": 800}


def test_a_live_page_keeps_input_and_focus_and_says_when_contact_is_lost(cluster, page):
    cluster.start(a=1)
    add_items(100_000)
    run = add_one(sleep=0.05)
    page.goto(run.get_absolute_url())
    page.get_by_label("Rate limit").fill("123")
    page.locator("#pause").focus()
    for _ in range(2):
        page.evaluate("document.getElementById('run').dataset.old = 1")
        expect(page.locator("#run[data-old]")).to_have_count(0)
    expect(page.get_by_label("Rate limit")).to_have_value("123")
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_have_text("Paused")

    page.context.set_offline(True)
    expect(page.locator("#lost-contact")).to_be_visible()
    page.context.set_offline(False)
    control.cancel(run.pk)
    expect(page.locator("#state")).to_have_text("Cancelled")
    expect(page.locator("#lost-contact")).to_have_count(0)
    page.errors[:] = [
        each for each in page.errors if "DISCONNECTED" not in each and "htmx:" not in each
    ]


def test_run_again_counts_a_large_runs_repeats_once_its_page_is_shown(page, monkeypatch):
    monkeypatch.setattr("splitter.engine.views.runs.MOST_COUNTED", 1)
    set_up("id,n\na,1\nb,2\nc,3", rule("R", "a"))
    run = assign(where="n < 9")
    load("records", "id,n\nc,30", set={"object_type": "Thing"})
    assert "Counting them" in page.goto(f"/runs/{run.pk}/again/").text()
    expect(page.locator("#repeats")).to_contain_text("2 of the 3 records")

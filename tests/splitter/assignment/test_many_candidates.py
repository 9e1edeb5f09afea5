from splitter.assignment.models import Candidate, Rule
from tests.splitter.assignment.support import rule, set_up


def test_a_rule_with_many_candidates_is_edited_a_page_at_a_time(page):
    set_up("id\n1", rule("R", *(f"p{n:03}" for n in range(120))), people={"new": {}})
    address = f"/assignment/rule/{Rule.objects.get().pk}/change/"
    assert len(page.goto(address).body()) < 400_000

    def add(person):
        page.locator("#candidates-group .add-row").click()
        page.locator("#id_candidates-25-person + .select2").click()
        page.keyboard.type(person)
        page.get_by_role("option", name=person).and_(page.locator("li")).click()

    def save():
        with page.expect_navigation():
            page.get_by_role("button", name="Save and continue editing").click()

    page.get_by_role("navigation", name="Pages of candidates").get_by_text("2", exact=True).click()
    page.get_by_text("26–50 of 120").wait_for()
    add("p119")
    save()
    page.get_by_text("This person is listed twice.").wait_for()

    page.goto(f"{address}?candidates-page=2")
    Candidate.objects.filter(person__key="p000").delete()  # The page's rows move meanwhile.
    page.locator("#id_candidates-0-score").fill("7")
    add("new")
    save()
    assert [each.person.key for each in Candidate.objects.filter(score=7)] == ["p025"]
    assert Candidate.objects.count() == 120 and Candidate.objects.last().person.key == "new"

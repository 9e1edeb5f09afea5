import pytest
from django.core.management import CommandError

from console.kit.config import config_file
from console.kit.refusal import Refusal
from splitter.engine.models import Job, Run
from splitter.records.models import ObjectType
from tests.splitter.assignment.support import assign, rule, set_up
from tests.support.counting.models import Item
from tests.support.work import add_items, apply, command, configure, load, values, work

pytestmark = pytest.mark.django_db

JOB = """
[[jobs]]
name = "Nightly"
component = "assignment"
configuration = "All servers"
schedule = "30 2 * * *"
run_as = "someone yet to be made"
parameters = { reporting_mode = true }
object_types = [{ name = "Thing", where = "n > 1" }]
"""


def test_a_job_may_be_saved_before_its_data_exists_and_dumps_as_it_was():
    assert apply(JOB)["created"] == 1
    (dumped,) = config_file.dump()["jobs"]
    assert config_file.parse(JOB.encode())["jobs"][0].items() <= dumped.items()
    assert config_file.apply({"jobs": [dumped]})["unchanged"] == 1
    with pytest.raises(CommandError, match="Unknown object type"):
        command("run_job", "Nightly")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"assignment"', '"asignment"', "Did you mean “assignment”"),
        ("All servers", "All", "Unknown configuration"),
        ("reporting_mode", "reporting", "Unknown parameter"),
        ("n > 1", "n >", "not valid SQL"),
        ("where =", "wher =", "Unknown key “wher”"),
        ("30 2 * * *", "30 25 * * *", "is no schedule. Bad hour"),
        ("30 2 * * *", "30 2 * *", "five fields"),
        ("run_as", "time_zone", "Unknown time zone"),
    ],
)
def test_a_job_that_can_never_be_right_is_refused(right, wrong, message):
    with pytest.raises(Refusal, match=message):
        apply(JOB.replace(right, wrong))


def test_run_jobs_exit_status_suits_cron(cluster):
    cluster.start(a=1)
    add_items(10)
    Job.objects.create(name="Add", component="add_one", configuration=configure(a=1))
    assert command("run_job", "Add")["title"] == "Add"
    Item.objects.filter(pk=1).update(ceiling=1)
    with pytest.raises(CommandError, match="is partial"):
        command("run_job", "Add")
    with pytest.raises(CommandError, match="Did you mean “Add”"):
        command("run_job", "Ad")
    assert values() == {1: 1, 2: 9}


def test_a_request_is_saved_as_a_job_which_an_operator_runs_but_cannot_alter(
    administrator, client_in
):
    set_up("id,n\n1,1\n2,2", rule("R", "a"))
    pk = ObjectType.objects.get().pk
    typed = {f"t{pk}-include": "on", f"t{pk}-where": "n > 1", "priority": "low"}
    assert "n &gt; 1</textarea>" in administrator.post("/jobs/new/", typed).text
    saved = administrator.post(
        "/jobs/new/", {**typed, "name": "Mine", "notify": "never", "save": ""}
    )
    operator = client_in("Operator")
    assert "Edit" not in operator.get(saved.url).text
    for _ in range(2):
        operator.post(f"{saved.url}act/", {"action": "run", "token": "t"})
    run = work(Run.objects.get())
    assert (run.job.name, run.user.username, run.priority, run.total) == ("Mine", "operator", 4, 1)
    page = operator.get(saved.url)
    assert [each for each, _ in page.context["trend"]] == [run]


def test_editing_a_job_keeps_a_type_that_is_yet_to_be_imported(administrator):
    apply(JOB)
    job = Job.objects.get()
    data = {"name": "Renamed", "notify": "badly", "priority": "normal", "save": ""}
    administrator.post(f"/jobs/{job.pk}/edit/", data)
    assert Job.objects.get(name="Renamed").request.object_types == job.request.object_types


def test_run_again_first_says_how_many_rows_it_would_repeat(client_in, monkeypatch):
    set_up("id,n\n1,1\n2,2\n3,3", rule("R", "a"))
    run = assign(where="n > 1")
    load("records", "id,n\n1,9\n2,0", set={"object_type": "Thing"})
    operator, url = client_in("Operator"), f"/runs/{run.pk}/again/"
    assert (
        f"1 of the 2 records that run {run.pk} did would be done a second time"
        in operator.get(url).text
    )
    monkeypatch.setattr("splitter.engine.views.runs.MOST_COUNTED", 1)
    assert "Up to that many" in operator.get(url).text
    assert "1 of the 2 records" in operator.get(f"{url}?_count=1").text
    assert Run.objects.count() == 1
    operator.post(url, {"token": "t"}), operator.post(url, {"token": "t"})
    assert [each.request for each in Run.objects.all()] == [run.request] * 2

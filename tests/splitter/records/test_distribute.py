import json
from datetime import timedelta

import pytest
from django.db.models import F

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.engine.request import Request, Target
from splitter.engine.runs.summary import summarise
from splitter.engine.start import distribute_data
from splitter.records.agents import purge_staged_rows
from splitter.records.models import ObjectType, StagedRow
from tests.support.work import apply, command, exported, load, work


@pytest.fixture(autouse=True)
def records(db):
    load(
        "records",
        "object_type,id,n\nAccount,1,1\nAccount,2,2\nAccount,3,3\nContact,1,1\nContact,2,2",
    )
    apply(
        """people = [{ id = "desk" }]
        object_types = [{ name = "Account", default_owner = "desk" },
                        { name = "Contact", default_owner = "desk" }]"""
    )


def distribute(*targets, **request):
    return work(distribute_data(Request("assignment", object_types=list(targets), **request)))


def assigned():
    return sorted(row["object_type"][0] + row["id"] for row in exported("assignments"))


def test_each_object_type_has_its_own_clause(tmp_path):
    file = tmp_path / "request.json"
    types = [{"name": "account", "where": "n > 1"}, {"name": "Contact", "where": "n = 1"}]
    file.write_text(json.dumps({"component": "assignment", "object_types": types}))
    started = command("distribute_data", "--input", file, "--no-wait")
    summary = summarise(work(Run.objects.get(pk=started["id"]))).model_dump()
    assert [(task["step"], task["planned"]) for task in summary["tasks"]] == [(1, 2), (2, 1)]
    assert assigned() == ["A2", "A3", "C1"]


def test_read_mode_counts_duplicates_once_and_reports_unknown_ids():
    load("staged-rows", "request_id,object_type,id\nR,Account,1\nR,Account,404\nOther,Account,3")
    sql.execute(
        """INSERT INTO staged_row (request_id, object_type, id)
           VALUES ('R', 'Account', '1'), ('R', 'contact', '2'), ('R', 'Nothing', '7')"""
    )
    run = distribute(mode="read", request_id="R")
    assert (run.state, run.total, assigned()) == ("succeeded", 2, ["A1", "C2"])
    assert "1 unknown Account id staged: “404”." in summarise(run).model_dump()["notes"]
    assert [row["id"] for row in exported("failures", run)] == ["404", "7"]


def test_write_mode_stages_under_the_request_id_and_must_then_be_explicit():
    distribute(Target("Account", "n < 3"), Target("Contact"), request_id="R")
    assert len(exported("staged-rows", request_id="R")) == 4
    with pytest.raises(Refusal, match="already staged"):
        distribute(Target("Account"), request_id="R")
    assert distribute(Target("Account"), request_id="R", mode="read").total == 2
    assert distribute(Target("Account", "n = 3"), request_id="R", mode="write").total == 1
    assert exported("staged-rows") == [{"request_id": "R", "object_type": "Account", "id": "3"}]


def test_staged_rows_go_with_the_last_run_that_used_them():
    load("staged-rows", "request_id,object_type,id\nused,Account,1\nwaiting,Account,1")
    distribute(mode="read", request_id="used")
    StagedRow.objects.update(staged_at=F("staged_at") - timedelta(days=99))
    purge_staged_rows("local")
    assert StagedRow.objects.count() == 2
    Run.objects.update(purged=True)
    purge_staged_rows("local")
    assert StagedRow.objects.get().request_id == "waiting"


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ([], {}, "at least one object type"),
        ([Target("Acount")], {}, "Did you mean “Account”"),
        ([Target("Account"), Target("account")], {}, "listed twice"),
        ([Target("Account", "m = 1")], {}, "no field “m”"),
        ([Target("Account", parameters={"AsgnKey": "x"})], {}, "Unknown parameter “AsgnKey”"),
        ([Target("Account", parameters={"rule_group": "x"})], {}, "Unknown rule group"),
        ([Target("Account")], {"mode": "read"}, "needs the request id"),
    ],
)
def test_a_wrong_request_is_refused(targets, options, message):
    with pytest.raises(Refusal, match=message):
        distribute(*targets, **options)


def test_the_form_previews_then_starts_one_run_for_two_clicks(client_in):
    operator = client_in("Operator")
    pk = ObjectType.objects.get(name="Account").pk
    data = {f"t{pk}-include": "on", f"t{pk}-where": "n > 1", "priority": "high", "token": "t"}
    assert "2 records match" in operator.post(f"/distribute/matches/{pk}/", data).text
    wrong = {**data, f"t{pk}-where": "nam = 1"}
    assert "Did you mean “name”" in operator.post(f"/distribute/matches/{pk}/", wrong).text
    assert "Did you mean “name”" in operator.post("/distribute/", wrong).text
    assert operator.post("/distribute/", data).url == operator.post("/distribute/", data).url
    run = work(Run.objects.get())
    assert (run.user.username, run.priority, assigned()) == ("operator", 2, ["A2", "A3"])
    assert "n &gt; 1</textarea>" in operator.get(f"/distribute/?like={run.pk}").text


def test_in_read_mode_the_form_counts_the_staged_records(administrator):
    load("staged-rows", "request_id,object_type,id\nR,account,1\nR,Account,2\nR,Contact,3")
    account = ObjectType.objects.get(name="Account").pk

    def counted(**posted):
        data = {f"t{account}-where": "n > 1", **posted}
        return administrator.post(f"/distribute/matches/{account}/", data).text

    assert "2 records match" in counted(mode="write", request_id="R")
    assert "1 record staged under “R” matches" in counted(mode="read", request_id="R")
    assert "needs the request id" in counted(mode="read")

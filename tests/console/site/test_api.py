import json

import pytest
from auditlog.models import LogEntry
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from console.kit.models import Token
from splitter.engine.models import Job, Run, Server
from splitter.engine.start import run_job
from tests.support.counting.models import Item
from tests.support.work import add_items, add_one, add_server, command, work

JSON = {"content_type": "application/json"}


@pytest.fixture
def api(user_in):
    token = command("create_token", user_in("Operator").username)["token"]
    return Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token}"})


def test_a_token_is_shown_once_hashed_and_revocable(client_in):
    viewer, operator = client_in("Viewer"), client_in("Operator")
    secret = viewer.post("/tokens/new/", {"name": "Mine"}).context["secret"]
    stored = [*Token.objects.values(), *LogEntry.objects.values(), viewer.get("/kit/token/").text]
    assert secret not in str(stored)
    caller, revoke = (
        Client(headers={"Authorization": f"Bearer {secret}"}),
        f"/tokens/{Token.objects.get().pk}/revoke/",
    )
    assert (
        operator.post(revoke).status_code == 404 and "Mine" not in operator.get("/kit/token/").text
    )
    assert caller.get("/api/runs").status_code == 200
    viewer.post(revoke)
    assert (caller.get("/api/runs").status_code, viewer.get("/api/runs").status_code) == (401, 401)


def test_an_idempotency_key_starts_one_run(api):
    key = {"headers": {"Idempotency-Key": "k"}, **JSON}
    first, second = (api.post("/api/runs", {"component": "add_one"}, **key) for _ in range(2))
    assert (first.status_code, first.json()["id"]) == (201, second.json()["id"])
    other = api.post("/api/runs", {"component": "add_one", "priority": "low"}, **key)
    assert other.json()["errors"][0]["field"] == "Idempotency-Key"
    Job.objects.create(name="a/b", component="add_one", parameters={"below": 5})
    assert len({api.post("/api/jobs/a/b/runs", **key).json()["id"] for _ in range(2)}) == 1
    assert Run.objects.count() == 2
    assert {each.actor.username for each in LogEntry.objects.filter(changes_text="Start")} == {
        "operator"
    }


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "component"),
        ({"component": "nothing"}, "component"),
        ({"component": "add_one", "priorty": "low"}, "priorty"),
        ({"component": "add_one", "chunk_size": 0}, "chunk_size"),
        ({"component": "add_one", "parameters": {"sleep": "long"}}, "sleep"),
        ({"component": "assignment", "object_types": [{"where": ""}]}, "object_types.0.name"),
        ({"component": "assignment", "object_types": [{"name": "None"}]}, "object_types"),
    ],
)
def test_an_error_names_the_field(api, body, field):
    response = api.post("/api/runs", body, **JSON)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"component": ""}, "component is missing."),
        ({"request_id": "x" * 101}, "request_id is longer than the limit of 100."),
        ({"chunk_size": 0}, "chunk_size must be from 1 to 100,000."),
        ({"priorty": "low"}, "Unknown key “priorty”. Did you mean “priority”?"),
        ({"parameters": {"a": "\0"}}, "parameters holds a NUL, or bytes that are not UTF-8."),
    ],
)
def test_an_error_in_a_request_is_worded_as_everywhere_else(api, wrong, message):
    response = api.post("/api/runs", {"component": "add_one", **wrong}, **JSON)
    assert response.json()["errors"] == [{"field": next(iter(wrong)), "message": message}]


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "words"),
    [
        ("GET", "/api/nothing", {}, 404, "no operation at “/api/nothing”"),
        ("POST", "/api/runs/", {}, 404, "no operation at"),
        ("GET", "/api/", {}, 404, "no operation at"),
        ("DELETE", "/api/servers", {}, 405, "takes GET"),
        ("GET", "/api/runs?state=%00", {}, 400, "NUL"),
        ("GET", "/api/runs", {"headers": {"Host": "other.example"}}, 400, "LOADSPLITTER_HOSTS"),
        ("GET", "/api/runs?" + "a&" * 10_001, {}, 400, "number of GET/POST parameters"),
        ("POST", "/api/runs", {"data": " " * 3_000_000, **JSON}, 413, "2,621,440 bytes"),
        ("POST", "/api/imports/records", {"CONTENT_LENGTH": "300000000"}, 413, "260 MB"),
        ("POST", "/api/runs", {"headers": {"Transfer-Encoding": "chunked"}}, 422, "in chunks"),
        (
            "POST",
            "/api/imports/records",
            {"data": "x", "content_type": "multipart/form-data"},
            400,
            "boundary",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_error_has_the_one_shape(api, method, path, options, status, words):
    response = api.generic(method, path, **options)
    (error,) = response.json()["errors"]
    assert response.status_code == status and words in error["message"]


def test_a_failure_of_our_own_has_it_too(api, monkeypatch):
    monkeypatch.setattr(Server.objects, "with_status", lambda: 1 / 0)
    api.raise_request_exception = False
    response = api.get("/api/servers")
    assert response.status_code == 500 and "log says why" in response.json()["errors"][0]["message"]


def test_a_number_may_stand_in_quotes(api):
    response = api.post("/api/runs", {"component": "add_one", "chunk_size": "9"}, **JSON)
    assert (response.status_code, Run.objects.get().request.chunk_size) == (201, 9)


def test_acting_on_runs_and_servers(api):
    add_server("a")
    url = f"/api/runs/{add_one().pk}"
    assert api.post(f"{url}/pause").json()["state"] == "paused"
    assert api.post(f"{url}/pause").status_code == 409
    assert api.patch(url, {"rate_limit": 5}, **JSON).status_code == 200
    assert (Run.objects.get().rate_limit, Run.objects.get().priority) == (5, 3)
    assert [each["state"] for each in api.get("/api/runs?state=paused").json()] == ["paused"]
    assert api.post("/api/servers/a/drain").json() == api.get("/api/servers").json()[0]
    assert api.get("/api/servers").json()[0]["state"] == "draining"
    assert api.get("/api/runs/0").status_code == 404


def test_importing_and_exporting(api):
    def post(kind, options):
        data = {"file": SimpleUploadedFile("a.csv", b"No,x\n7,1"), "options": json.dumps(options)}
        return api.post(f"/api/imports/{kind}", data, headers={"Idempotency-Key": "k"})

    assert post("people", {}).status_code == 403
    assert post("records", {"mapp": {}}).json()["errors"][0]["field"] == "mapp"
    for _ in range(2):
        post("records", {"map": {"id": "No"}, "set": {"object_type": "T"}})
    assert work(Run.objects.get()).counters()["created"] == 1
    assert json.loads(api.get("/api/exports/records?format=json").getvalue())[0]["id"] == "7"


def test_metrics(api):
    add_items(61)
    job = Job.objects.create(name='Say "hi"', component="add_one", schedule="0 0 * * *")
    good = work(run_job(job))
    Item.objects.filter(pk__lte=2).update(ceiling=1)
    work(run_job(job)), add_one()
    families = text_string_to_metric_families(api.get("/metrics").text)
    found = {
        (sample.name.removeprefix("loadsplitter_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert {
        ("rows_per_second",): 2,
        ("rows_done_total", "add_one"): 120,
        ("rows_failed", "add_one"): 2,
        ("runs", "partial"): 1,
        ("tasks_waiting",): 1,
        ("servers", "online"): 1,
    }.items() <= found.items()
    last = found["schedule_last_success_timestamp_seconds", "job", job.name]
    assert last == pytest.approx(good.ended_at.timestamp(), abs=0.001)


def test_the_reference_page_needs_nothing_from_outside(page, live_server):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto("/api/docs")
    page.get_by_text("Distribute Data").wait_for()
    assert all(url.startswith((live_server.url, "data:")) for url in asked)


@pytest.mark.parametrize(
    ("address", "options", "refusal"),
    [
        ("", {"data": {"parameters": {"customer": 77}}, **JSON}, (422, "parameters")),
        ("", {"data": {"inputs": {"customer": 77}}, **JSON}, (422, "inputs")),
        (
            "",
            {"data": "customer=77", "content_type": "application/x-www-form-urlencoded"},
            (400, None),
        ),
        ("", {"data": {"customer": 77}}, (400, None)),
        ("", {"data": "", "headers": {"Transfer-Encoding": "chunked"}, **JSON}, (422, "body")),
        (
            "",
            {"data": '{"customer": 77}', "content_type": "multipart/form-data; boundary=x"},
            (422, "customer"),
        ),
        ("?customer=77", {}, (422, "customer")),
    ],
)
def test_a_jobs_start_refuses_what_it_would_ignore(api, address, options, refusal):
    Job.objects.create(name="J", component="add_one")
    answer = api.post(f"/api/jobs/J/runs{address}", **options)
    assert (answer.status_code, answer.json()["errors"][0]["field"]) == refusal
    assert not Run.objects.exists()
    assert api.post("/api/jobs/J/runs", {}, **JSON).status_code == 201


def test_every_operation_refuses_an_unknown_query_parameter(user_in):
    token = command("create_token", user_in("Administrator").username)["token"]
    caller = Client(headers={"Authorization": f"Bearer {token}"})
    paths = caller.get("/api/openapi.json").json()["paths"]
    for path, method, operation in [(p, m, o) for p in paths for m, o in paths[p].items()]:
        address, query = path.replace("{kind}", "people"), {"zzz": 1}
        for each in operation["parameters"]:
            value = each["schema"].get("enum", ["1"])[0]
            address = address.replace(f"{{{each['name']}}}", value)
            if each["in"] == "query" and each["required"]:
                query[each["name"]] = value
        answer = caller.generic(method.upper(), address, query_params=query)
        # A body that is missing is refused before the query is looked at.
        assert answer.status_code in (409, 422), path
        assert "zzz" in answer.text or "requestBody" in operation, path

"""A night's work, from a file's arrival to a restart through the API."""

from django.test import Client
from django.utils import timezone

from console.kit.models import Token
from splitter.engine.models import Chain, Run
from tests.splitter.assignment.support import totals
from tests.support.cluster import caught_in, eventually
from tests.support.counting.models import Item
from tests.support.webhook import webhook
from tests.support.work import add_items, apply, assert_invariants, values

NIGHT = """
preferences = { NotificationInterval = 1 }
people = [{ id = "desk" }]
object_types = [{ name = "Order", default_owner = "desk" }]

[[jobs]]
name = "Import"
component = "import_folder"
[jobs.parameters]
folder = "inbox"
kind = "records"
set = { object_type = "Order" }
quiet_seconds = 1

[[jobs]]
name = "Assign"
component = "assignment"
object_types = ["Order"]

[[jobs]]
name = "Count"
component = "add_one"
parameters = { sleep = 0.1 }

[[chains]]
name = "Night"
schedule = "30 2 * * *"
run_as = "operator"
processes = [
  { job = "Import" },
  { job = "Assign", on_success = ["Import"] },
  { job = "Count", on_success = ["Assign"] },
]
"""


def test_a_scheduled_chain_fails_tells_and_is_restarted(cluster, user_in, tmp_path):
    token = Token.objects.issue(user_in("Operator"), "Test")
    api = Client(headers={"Authorization": f"Bearer {token}"})
    apply(NIGHT)
    add_items(200)
    Item.objects.filter(pk=170).update(ceiling=0)
    with webhook() as hook:
        env = {"LOADSPLITTER_FOLDER_INBOX": str(tmp_path), "LOADSPLITTER_CHANNEL_OPS": hook.url}
        workers = dict(zip("ab", cluster.start(a=1, b=1, env=env), strict=True))
        (tmp_path / "orders.csv").write_text("id\n" + "\n".join(map(str, range(1500))))
        Chain.objects.update(next_at=timezone.now())
        workers[caught_in("working").server].kill()
        eventually(
            lambda: any("The chain Night has failed" in each["message"] for each in hook.received)
        )

    (chain_run,) = api.get("/api/chain-runs").json()
    assert [each["state"] for each in chain_run["processes"]] == [
        "succeeded",
        "succeeded",
        "failed",
    ]
    assert (totals(), values()) == ({"desk": 1500}, {0: 1, 1: 199})

    Item.objects.update(ceiling=9)
    url = f"/api/chain-runs/{chain_run['id']}"
    assert api.post(f"{url}/restart").status_code == 200
    eventually(lambda: api.get(url).json()["state"] == "succeeded")
    assert (values(), Run.objects.count()) == ({1: 200}, 3)
    assert_invariants()

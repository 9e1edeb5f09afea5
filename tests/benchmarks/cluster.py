"""Three hosts in network namespaces run one job. One is cut off mid-run, and healed.

It needs root and iproute2. The network exists only inside a namespace of this process's own.
"""

import ctypes
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from django.conf import settings
from django.db import connection

from console.site.stack import postgres, redis
from splitter.engine.models import Attempt, Task
from splitter.engine.runs.summary import find_run
from tests.benchmarks.measure import report, timed
from tests.support.cluster import caught_in, eventually, wait_for
from tests.support.counting.models import Item
from tests.support.work import add_items, add_one, assert_invariants, configure

CLONE_NEWNET = 0x40000000
HUB = "192.0.2.1"
ROWS = 1_000_000


def ip(arguments, prefix=()):
    subprocess.run([*prefix, "ip", *arguments.split()], check=True)


def build_hub(services):
    """Moves this process to an empty network, and restarts both servers listening on it."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        raise SystemExit("Network namespaces need root.")
    for step in ("link add hub type bridge", f"address add {HUB}/24 dev hub", "link set hub up"):
        ip(step)
    connection.close()
    services.stop("postgres"), services.stop("redis")
    with (settings.HOME.path / "postgres/pg_hba.conf").open("a") as rules:
        rules.write(f"host all all {HUB}/24 trust\n")
    postgres.SETTINGS["listen_addresses"] = HUB
    queue = redis.service(settings.HOME)
    queue.command += ["--port", "6379", "--bind", HUB, "--protected-mode", "no"]
    services.start(postgres.service(settings.HOME), queue)


def add_host(name, number, stack):
    """Returns the words that run a command on it."""
    holder = stack.enter_context(
        subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
    )
    own = Path("/proc/self/ns/net").readlink()
    eventually(lambda: Path(f"/proc/{holder.pid}/ns/net").readlink() != own)
    inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
    ip(f"link add to-{name} type veth peer name eth0 netns {holder.pid}")
    ip(f"link set to-{name} master hub up")
    ip(f"address add 192.0.2.{number}/24 dev eth0", inside), ip("link set eth0 up", inside)
    return inside


def main(cluster, services):
    build_hub(services)
    env = {
        "DATABASE_URL": f"postgresql://loadsplitter@{HUB}/loadsplitter",
        "REDIS_URL": f"redis://{HUB}",
    }
    with ExitStack() as stack:
        for number, name in enumerate("abc", start=2):
            cluster.start(env, add_host(name, number, stack), **{name: 1})
        configure(a=1, b=1, c=1)
        add_items(ROWS)
        run = add_one({"chunk_size": 2500}, sleep=0.4)
        eventually(lambda: find_run(run.pk).done > ROWS / 10, every=0.2)
        attempt = caught_in("working", "b")
        with timed() as moved:
            ip("link set to-b nomaster")  # Its packets vanish, and neither side is told.
            eventually(Task.objects.filter(server="b", state="moved").exists, every=0.1)
        time.sleep(10)
        with timed() as back:
            ip("link set to-b master hub")
            eventually(Attempt.objects.filter(server="b", pk__gt=attempt.pk).exists, every=0.1)
        run = wait_for(run, 600, every=0.5)
    missed, repeated = (
        Item.objects.filter(**{test: 1}).count() for test in ("value__lt", "value__gt")
    )
    report(
        "from the cut until its work had moved",
        f"{moved.seconds:.1f} s",
        "20 s",
        moved.seconds <= 20,
    )
    report("from the healing until it worked again", f"{back.seconds:.1f} s")
    report(
        f"of {ROWS:,} rows, missed and repeated",
        f"{missed} and {repeated}",
        "0",
        not missed + repeated,
    )
    assert (run.state, missed, repeated) == ("succeeded", 0, 0)
    assert_invariants()

"""A statement that is sent into a cut network ends in an error. Part of `./run check-integration`.

It needs root and iproute2. The network exists only in a namespace of the child process's own.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from console.site.stack import postgres

# Without tcp_user_timeout, Linux would go on sending for a quarter of an hour.
PATIENCE_SECONDS = 90


def test_on_a_source_and_on_the_consoles_database():
    if os.geteuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Network namespaces need root.")
    command = ["unshare", "--net", sys.executable, "-m", __name__]
    env = {**os.environ, "DJANGO_SETTINGS_MODULE": "tests.settings"}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.stdout.split() == ["OperationalError"] * 2, result.stderr


def send_into_a_cut_network():
    import django

    django.setup()
    from django.db import connection

    from splitter.sources import connections
    from tests.splitter.sources.support import second_cluster

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    postgres.SETTINGS["listen_addresses"] = "127.0.0.1"
    with second_cluster():
        os.environ["LOADSPLITTER_SOURCE_SHOP"] = "postgresql://shop@127.0.0.1/shop"
        connection.settings_dict |= {"HOST": "127.0.0.1", "NAME": "shop", "USER": "shop"}
        connection.ensure_connection()
        clients = [connections.connect("shop"), connection.connection]
        subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
        pool = ThreadPoolExecutor()
        for sent in [pool.submit(client.execute, "SELECT 1") for client in clients]:
            try:
                print(type(sent.exception(PATIENCE_SECONDS)).__name__, flush=True)
            except TimeoutError:
                print("Blocked", flush=True)
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


if __name__ == "__main__":
    send_into_a_cut_network()

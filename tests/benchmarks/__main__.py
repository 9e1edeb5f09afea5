"""`./run bench [NAME]`: each module here with a `main` is a benchmark, on throw-away servers."""

import os
import pkgutil
import platform
import subprocess
import sys
from importlib import import_module
from pathlib import Path

HELPERS = {"__main__", "alternatives", "measure"}
NAMES = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)])]
NAMES = [name for name in NAMES if name not in HELPERS]


def run(name, arguments):
    os.environ.setdefault("TEST_HEARTBEAT_SECONDS", "2")  # The product's own intervals.
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection

    from console.site.stack.embedded import embedded_servers
    from tests.support.cluster import Cluster

    with embedded_servers(settings.HOME) as services, settings.HOME.log("workers").open("w") as log:
        call_command("migrate", verbosity=0)
        print(
            f"\n{name}: {os.cpu_count()} cores ({platform.machine()}), Python "
            f"{platform.python_version()}, PostgreSQL {connection.pg_version // 10000}"
        )
        cluster = Cluster(log)
        try:
            import_module(f"tests.benchmarks.{name}").main(cluster, services, *arguments)
        finally:
            cluster.close()
            connection.close()


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [None]
    if name is None:
        sys.exit(max(subprocess.call([sys.executable, "-m", __package__, each]) for each in NAMES))
    if name not in NAMES:
        sys.exit(f"There is no benchmark {name}. Choose from: {', '.join(NAMES)}.")
    run(name, arguments)

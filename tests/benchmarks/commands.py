"""Commands that do little, beside a command of a new Django project on the same database."""

import os
import subprocess
import sys
from statistics import median

from django.conf import settings

from console.kit.config import config_file
from tests.benchmarks.measure import report, timed
from tests.support.cluster import MANAGE

REPEATS, TARGET = 9, 2
JOB = {"name": "Expire", "component": "loyalty_expiry"}
COMMANDS = [
    ["servers", "list"],
    ["runs", "list"],
    ["dump_config"],
    ["export_data", "people"],
    ["run_job", "Expire"],
]
ONE_QUERY = """
from django.contrib.auth.models import User
from django.core.management.base import BaseCommand


class Command(BaseCommand):
    requires_system_checks = []

    def handle(self, **options):
        print(User.objects.count())
"""


def main(cluster, services):
    config_file.apply({"jobs": [JOB]})
    cluster.start(local=1)
    bare = seconds(bare_command(), DJANGO_SETTINGS_MODULE="bare.settings")
    report("a new Django project's command, with one query", f"{bare:.2f} s")
    for arguments in COMMANDS:
        ours = seconds([*MANAGE, *arguments])
        figure = f"{ours:.2f} s, {ours / bare:.1f}×"
        report(" ".join(arguments), figure, f"{TARGET}×", ours <= TARGET * bare)


def bare_command():
    project = settings.HOME.path / "bare"
    project.mkdir()
    subprocess.run([sys.executable, "-m", "django", "startproject", "bare", project], check=True)
    with (project / "bare/settings.py").open("a") as file:
        file.write(f"DATABASES = {settings.DATABASES!r}\nINSTALLED_APPS += ['bare']\n")
    commands = project / "bare/management/commands"
    commands.mkdir(parents=True)
    (commands / "count.py").write_text(ONE_QUERY)
    return [sys.executable, project / "manage.py", "count"]


def seconds(command, **variables):
    times = []
    for _ in range(REPEATS):
        with timed() as clock:
            subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
        times.append(clock.seconds)
    return median(times)

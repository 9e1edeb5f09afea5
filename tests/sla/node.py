"""`sla_agent` in a process of its own, forked with Django loaded, and with the tests' actions."""

from django.core.management import call_command

import tests.sla.actions  # noqa: F401


def serve(name, output):
    with output.open("w") as stdout:
        call_command("sla_agent", "--json", "--node", name, stdout=stdout)

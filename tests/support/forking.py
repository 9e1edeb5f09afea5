"""Starts commands from a process that has loaded Django already, which saves over a second each.

They are real processes, with their own signals and exit status.
"""

import multiprocessing
import os
import sys

import django
import psutil
from django.urls import get_resolver

from console.site import cli

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload([__name__])

django.setup()
get_resolver().reverse_dict  # noqa: B018 (loads every view)


class Forked(psutil.Process):
    """As `psutil.Popen`. The settings are the tests' own, whatever the environment says."""

    def __init__(self, arguments, env):
        self.child = context.Process(target=_main, args=[arguments, env])
        self.child.start()
        super().__init__(self.child.pid)

    def poll(self):
        return self.child.exitcode

    def wait(self, timeout=None):
        self.child.join(timeout)
        return self.poll()


def _main(arguments, env):
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["manage.py", *arguments]
    cli.main()

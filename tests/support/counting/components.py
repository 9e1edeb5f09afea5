import ctypes
import os
import signal

from django import forms

from console.kit import sql
from splitter.engine.component import Component, Result, Selection, register
from splitter.engine.models import Attempt
from tests.support.counting.models import Item


class Parameters(forms.Form):
    name = forms.CharField(required=False, help_text="Lets two runs overlap, as other work.")
    steps = forms.IntegerField(initial=1)
    below = forms.IntegerField(required=False)
    only_zero = forms.BooleanField(required=False)
    sleep = forms.FloatField(initial=0)
    slow_server = forms.CharField(required=False)
    staging_sleep = forms.FloatField(initial=0)
    hog = forms.IntegerField(initial=0)
    poison = forms.IntegerField(required=False)
    broken = forms.BooleanField(required=False)


@register
class AddOne(Component):
    """Adds 1 to each row, so that a miss or a repeat shows."""

    name = "add_one"
    form = Parameters
    chunk_size = 50
    listed = False

    def next_step(self, run):
        if run.steps.count() >= run.frozen["steps"]:
            return None
        sql.execute("SELECT pg_sleep(%s) /* staging */", [run.frozen["staging_sleep"]])
        items = Item.objects.filter(pk__lt=run.frozen["below"] or 2**62)
        items = items.filter(value=0) if run.frozen["only_zero"] else items
        return Selection(f"Pass {run.steps.count() + 1}", items.values("pk"))

    def process(self, step, keys):
        options = step.run.frozen
        column = "no_such_column" if options["broken"] else "value"
        changed = sql.execute(
            f"UPDATE counting_item SET value = {column} + 1 WHERE id = ANY(%s::bigint[])",
            [keys.literal],
        )
        if options["poison"] and options["poison"] in keys:
            os.kill(os.getpid(), signal.SIGKILL)
        if options["hog"]:
            _hold_the_interpreter(options["hog"])
        if options["sleep"] and options["slow_server"] in ("", _server()):
            sql.execute("SELECT pg_sleep(%s) /* working */", [options["sleep"]])
        return Result({"changed": changed})


def _server():
    return Attempt.objects.filter(pid=os.getpid()).latest("pk").server


def _hold_the_interpreter(seconds):
    """As a C extension may: no other thread of this process gets to run."""
    ctypes.PyDLL(None).sleep(seconds)

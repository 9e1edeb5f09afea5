import ctypes
import os
import signal

from django import forms

from console.kit import sql
from splitter.engine.component import Component, Result, Selection, register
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

    def next_step(self, context):
        run, options = context.run, context.settings
        if run.steps.count() >= options.steps:
            return None
        sql.execute("SELECT pg_sleep(%s) /* staging */", [options.staging_sleep])
        items = Item.objects.filter(pk__lt=options.below or 2**62)
        items = items.filter(value=0) if options.only_zero else items
        return Selection(f"Pass {run.steps.count() + 1}", items.values("pk"))

    def process(self, context, keys):
        options = context.settings
        column = "no_such_column" if options.broken else "value"
        changed = sql.execute(
            f"UPDATE counting_item SET value = {column} + 1 WHERE id = ANY(%s::bigint[])",
            [keys.literal],
        )
        if options.poison and options.poison in keys:
            os.kill(os.getpid(), signal.SIGKILL)
        if options.hog:
            _hold_the_interpreter(options.hog)
        if options.sleep and options.slow_server in ("", context.attempt.server):
            sql.execute("SELECT pg_sleep(%s) /* working */", [options.sleep])
        return Result({"changed": changed})


def _hold_the_interpreter(seconds):
    """As a C extension may: no other thread of this process gets to run."""
    ctypes.PyDLL(None).sleep(seconds)

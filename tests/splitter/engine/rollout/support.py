from datetime import timedelta
from unittest.mock import patch

from django.utils import timezone

from console.kit.config import config_file
from splitter.engine.models import Job
from splitter.engine.runs import window

NIGHTS = {"mon-sun": ["22:00-05:00"]}


def save(name="J", component="add_one", **keys):
    config_file.apply({"jobs": [{"name": name, "component": component, **keys}]})
    return Job.objects.get(name=name)


def on_items(where, **keys):
    """A table job that adds one to the shop's items."""
    given = {"source": "shop", "table": "item", "action": "update", "undo_days": 1}
    given |= {"where": where, "set": {"value": "value + 1"}}
    return save(component="table", parameters=given, **keys)


def at(moment):
    """Lets the windows see another time."""
    return patch.object(window, "now", return_value=moment)


def window_from(start, end):
    """The hours from so many minutes from now until so many."""
    first, last = (timezone.now() + timedelta(minutes=each) for each in (start, end))
    return {"mon-sun": [f"{first:%H:%M}-{last:%H:%M}"]}

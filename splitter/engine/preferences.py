from django import forms

from console.kit.config.system_preference import Preference

FAILURE_LIMIT = Preference(
    "RunFailureLimit",
    "Runs",
    forms.IntegerField(min_value=1, max_value=10**9),
    default=100,
    help="A run stops when this many rows have failed, unless its request sets another limit.",
)
RETENTION_DAYS = Preference(
    "RunRetentionDays",
    "Runs",
    forms.IntegerField(min_value=1, max_value=36500),
    default=30,
    help="Days for which an ended run keeps its keys, log and undo data. A run that can still be "
    "resumed or retried keeps them until it is dismissed.",
)
NOTIFY = Preference(
    "NotifyWhenRunsEnd",
    "Notifications",
    forms.ChoiceField(choices=[(each, each) for each in ("badly", "always", "never")]),
    default="badly",
    help="For runs that belong to no job. A job or chain has a setting of its own.",
)

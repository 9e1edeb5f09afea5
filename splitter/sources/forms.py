from typing import Any

from django import forms

from console.kit.forms import ListField

LONGEST = 7 * 86400


def _seconds(label: str, default: int, help_text: str, least: float = 0.01) -> forms.FloatField:
    return forms.FloatField(
        label=label,
        required=False,
        initial=default,
        min_value=least,
        max_value=LONGEST,
        help_text=f"{help_text} Default: {default:,} s.",
    )


class Limits(forms.Form):
    """The time-outs and limits that protect a source from any work on it."""

    lock_timeout = _seconds(
        "Lock time-out", 5, "A chunk that waits longer for a lock lets go, and tries again later."
    )
    statement_timeout = _seconds(
        "Statement time-out",
        60,
        "A chunk that takes longer is halved. A single key that does is a failed row.",
    )
    select_timeout = _seconds("Selection time-out", 3600, "For finding all the keys.")
    max_replica_lag = _seconds(
        "Replica lag limit", 30, "The run holds while a replica is further behind. 0: never.", 0
    )
    max_active_connections = forms.IntegerField(
        label="Active connections limit",
        required=False,
        min_value=0,
        max_value=10**6,
        help_text="The run holds while more than this are active, not counting its own. "
        "Default: no limit.",
    )
    ignore_replicas = ListField(
        label="Replicas to leave out",
        required=False,
        initial=[],
        help_text="Such as one that is delayed on purpose: its slot, application name or address, "
        "one to a line. Default: none.",
    )

    def clean(self) -> dict[str, Any]:
        super().clean()
        for name, field in Limits.base_fields.items():
            if self.cleaned_data.get(name) is None:
                self.cleaned_data[name] = field.initial
        return self.cleaned_data

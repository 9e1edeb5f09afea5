from collections.abc import Callable
from typing import Any

from django import forms

from console.kit.forms import ListField, as_validation_error
from console.kit.names import NameField
from console.kit.refusal import Refusal
from splitter.sources.receipts import own_tables
from splitter.sources.sql.text import Sql

LONGEST = 7 * 86400
LONGEST_SQL = 100_000


def sql_field(
    label: str, read: Callable[[str], object], example: str, help_text: str, required: bool = True
) -> forms.Field:
    def validate(value: str) -> None:
        with as_validation_error():
            read(value)

    return forms.CharField(
        label=label,
        required=required,
        max_length=LONGEST_SQL,
        validators=[validate],
        widget=forms.Textarea({"rows": 3, "spellcheck": "false", "placeholder": example}),
        help_text=help_text,
    )


class SourceField(forms.RegexField, NameField):
    def __init__(self, label: str, help_text: str, required: bool = True) -> None:
        super().__init__(
            r"^[\w.-]+\Z",
            label=label,
            required=required,
            max_length=100,
            strip=True,
            widget=forms.TextInput({"list": "sources", "autocomplete": "off"}),
            help_text=help_text,
            error_messages={
                "invalid": "Give the source's name. Its URL belongs in the environment."
            },
        )

    def to_python(self, value: object) -> str:
        return str(super().to_python(value)).lower()


def read_expression(text: str) -> None:
    read = Sql.read(text)
    if not read.essence:
        raise Refusal("It holds no SQL.")
    if read.verb == "WHERE":
        raise Refusal("Leave out the word WHERE.")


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


def users_schema(name: str) -> str:
    if name == own_tables.SCHEMA:
        raise forms.ValidationError("That schema is Loadsplitter's own. Name another.")
    return name

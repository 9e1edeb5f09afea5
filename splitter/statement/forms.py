from collections.abc import Callable

from django import forms

from console.kit.forms import as_validation_error
from console.kit.names import NameField
from splitter.sources import connections
from splitter.sources.forms import Limits
from splitter.sources.sql import text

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


class SourceParameters(Limits):
    source = SourceField("Data source", "One of the databases that Data sources lists.")

    def known_sources(self) -> list[str]:
        return connections.known()


class StatementParameters(SourceParameters):
    select = sql_field(
        "Selection",
        text.selection,
        "SELECT id FROM item WHERE version = 0",
        "The key's column or columns. A row that comes to match later is not done.",
    )
    statement = sql_field(
        "Statement",
        text.statement,
        "UPDATE item SET version = version + 1 WHERE id = ANY(:ids)",
        "Run once for each chunk, with its keys as :ids. Several columns: (a, b) = ANY(:ids).",
    )
    recheck = forms.BooleanField(
        label="Check each row again",
        required=False,
        initial=True,
        help_text="Each chunk locks its rows, and leaves alone those that no longer match the "
        "selection. Default: on.",
    )
    allow_more_rows = forms.BooleanField(
        label="Allow more rows than keys",
        required=False,
        help_text="For a key that stands for several rows. Default: off, and a chunk that "
        "changes more is rolled back and stops the run.",
    )
    safe_to_repeat = forms.BooleanField(
        label="Safe to repeat",
        required=False,
        help_text="Keeps no receipts on the source, so after a fault a chunk may run twice. "
        "Default: off.",
    )

    field_order = ["source", "select", "statement", "recheck", "allow_more_rows", "safe_to_repeat"]

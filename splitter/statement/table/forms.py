import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, get_args

from django import forms

from console.kit.files.export import plain
from console.kit.forms import ListField, PairsField, as_validation_error
from console.kit.refusal import quote
from splitter.sources.forms import (
    LONGEST_SQL,
    SourceField,
    read_expression,
    sql_field,
    users_schema,
)
from splitter.sources.tables.frozen import Action
from splitter.statement.forms import SourceParameters
from splitter.statement.table.picker import Picker

ACTIONS = get_args(Action)
# The parameters that only some actions take.
ONLY_FOR = {
    "set": ("update",),
    "children": ("delete", "archive"),
    "to_schema": ("archive",),
    "to_source": ("archive",),
}
# PostgreSQL cuts a longer name short.
LONGEST_NAME = 63
MOST_TABLES = 1000
BARE_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}($|[ T])")


class Names(ListField):
    """Names that a page gives as ticked boxes, or as lines."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.widget = forms.MultipleHiddenInput()

    def to_python(self, value: Any) -> list[str]:
        lines = [line for text in super().to_python(value) for line in text.splitlines()]
        if len(names := list(dict.fromkeys(super().to_python(lines)))) > MOST_TABLES:
            raise forms.ValidationError(f"Give at most {MOST_TABLES:,}.")
        return names


class AssignmentRows(forms.Widget):
    def as_posted(self, name: str, rows: list[tuple[str, str]]) -> dict[str, list[str]]:
        """Tells `Edit` what the page posts for these rows."""
        return {
            f"{name}-column": [column for column, _ in rows],
            f"{name}-value": [value for _, value in rows],
        }

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        """Gives a page's rows as pairs if they repeat a column, so that the field can say so."""
        if not hasattr(data, "getlist") or name in data:
            return data.get(name)
        rows = zip(data.getlist(f"{name}-column"), data.getlist(f"{name}-value"), strict=False)
        pairs = [(column, value) for column, value in rows if column or value.strip()]
        return dict(pairs) if len(dict(pairs)) == len(pairs) else pairs


class Assignments(PairsField):
    """Columns, each with an SQL expression."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)
        self.widget = AssignmentRows()

    def prepare_value(self, value: Any) -> list[tuple[str, str]]:
        """Gives the rows of a page."""
        if isinstance(value, str):  # As a command line gives them.
            return [line.partition(":")[::2] for line in value.splitlines() if line.strip()]
        pairs = value.items() if isinstance(value, dict) else value or []
        return [(column, plain(text)) for column, text in pairs]

    def to_python(self, value: Any) -> dict[str, str]:
        if isinstance(value, list) and all(isinstance(each, tuple) for each in value) and value:
            raise forms.ValidationError("A column is set twice.")
        for column, text in value.items() if isinstance(value, dict) else []:
            if not column.strip():
                raise forms.ValidationError(f"Choose the column for {quote(text)}.")
            if isinstance(text, list | dict) or not plain(text).strip():
                raise forms.ValidationError(
                    f"Give {column} an SQL expression, such as NULL, 0 or 'a text'."
                )
        try:
            pairs = super().to_python(value or None)
        except forms.ValidationError:
            message = 'Give each column its SQL, as in { a = "b + 1" } or “a: b + 1”.'
            raise forms.ValidationError(message) from None
        for column, text in pairs.items():
            if BARE_DATE.match(text):
                raise forms.ValidationError(
                    f"SQL would read {text} as a subtraction. Write {column}'s value as '{text}'."
                )
        if sum(map(len, pairs.values())) > LONGEST_SQL:
            raise forms.ValidationError(f"They are longer than the limit of {LONGEST_SQL:,}.")
        with as_validation_error():
            for text in pairs.values():
                read_expression(text)
        return pairs


class TableParameters(SourceParameters):
    table = forms.CharField(max_length=300, help_text="Such as orders, or sales.orders.")
    action = forms.ChoiceField(
        choices=[(each, each.capitalize()) for each in ACTIONS],
        help_text="Archive moves the rows to tables of the same names in another schema.",
        error_messages={"invalid_choice": "It must be update, delete or archive."},
    )
    where = sql_field(
        "Where",
        read_expression,
        "status = 'done' AND created < now() - interval '2 years'",
        "An SQL condition on the table's rows. Default for an update: every row.",
        required=False,
    )
    set = Assignments(help_text="Each value is SQL, such as upper(country), NULL or 'a text'.")
    children = Names(help_text="Their rows that refer to these go with them. All must be ticked.")
    to_schema = forms.CharField(
        label="To schema",
        required=False,
        max_length=LONGEST_NAME,
        help_text="Its tables are created if need be. Default: archive.",
    )
    to_source = SourceField("To source", "Default: the same source.", required=False)
    key = Names(help_text="The columns that identify a row. Default: the primary key.")
    undo_days = forms.IntegerField(
        label="Days to undo",
        required=False,
        min_value=0,
        max_value=3650,
        help_text="How long the old values are kept on the source. 0: it cannot be undone.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Back would restore these values into a page that is laid out for no table.
        for field in self.fields.values():
            field.widget.attrs["autocomplete"] = "off"
        self.fields["where"].widget.attrs["hx-preserve"] = "true"

    @cached_property
    def picker(self) -> Picker:
        return Picker({name: self[name].value() for name in self.fields})

    def clean_to_schema(self) -> str:
        return users_schema(self.cleaned_data["to_schema"])

    def clean(self) -> dict[str, Any]:
        values = super().clean()
        if action := values.get("action"):
            self._check_for(action, values)
        if action == "archive":
            values["to_schema"] = values.get("to_schema") or "archive"
        if values.get("to_source") == values.get("source"):
            values["to_source"] = ""
        values["undo_days"] = values.get("undo_days") or 0
        return values

    def _check_for(self, action: str, values: Mapping[str, Any]) -> None:
        for name, actions in ONLY_FOR.items():
            if values.get(name) and action not in actions:
                self.add_error(name, f"It is only for {' and '.join(actions)}.")
        if action == "update" and values.get("set") == {}:
            self.add_error("set", "Give at least one column, and its new value.")
        if action != "update" and values.get("where") == "":
            self.add_error("where", f"Say which rows to {action}. For all of them, write: true")

from typing import Any

from django import forms

from console.kit.forms import ListField, PairsField
from console.kit.hours.lengths import parse_length
from console.kit.refusal import Refusal, quote
from splitter.imports import kind_registry
from splitter.imports.forms import ChecksTimeZone
from splitter.links.frozen import Definition
from splitter.links.models import Link
from splitter.links.tables.mapping import linkage_of
from splitter.sources.forms import Limits, SourceField, read_expression, sql_field, users_schema
from splitter.sources.sql.text import Sql

ONLY_IN = ("map", "set", "leave_out", "columns", "where", "write_back", "time_zone")
# The keys that only a link of one kind takes.
ONLY_FOR = {
    "record_overdue": "sla-assignments",
    **dict.fromkeys(["to_schema", "to_source", "children"], "history-orders"),
}


def _read_where(text: str) -> None:
    read_expression(text)
    if names := sorted(Sql.read(text).variables):
        raise Refusal(f"A link has no inputs, so :{names[0]} has no value.")


class LinkForm(forms.ModelForm[Link], Limits, ChecksTimeZone):
    """Checks all that does not need the source, which may be reached only by the workers."""

    source = SourceField("Data source", "One of the databases that Data sources lists.")
    kind = forms.CharField(label="Its rows are", help_text="The kind of data, as in an import.")
    map = PairsField(required=False, help_text="“field: column”, one to a line. Default: by name.")
    set = PairsField(required=False, help_text="“field: value” for every row. Default: none.")
    leave_out = ListField(
        required=False, help_text="Columns that are named like a field, but do not give it."
    )
    columns = ListField(required=False, help_text="Further columns to take. No others are read.")
    where = sql_field(
        "Where",
        _read_where,
        "country <> 'test'",
        "An SQL condition. A row that stops matching counts as gone. Default: every row.",
        required=False,
    )
    write_back = PairsField(required=False, help_text="“field: column”. Default: nothing.")
    to_source = SourceField("To source", "Default: the same source.", required=False)
    children = ListField(
        required=False, help_text="The tables whose rows are archived with an order, one to a line."
    )
    only = PairsField(
        required=False, help_text="“field: value”, one to a line. Default: the whole export."
    )

    class Meta:
        model = Link
        fields = [
            *("name", "source", "table", "kind", "direction", *ONLY_IN),
            *("every", "only", *ONLY_FOR),
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial = {**self.instance.limits, **self.initial}
        for name in Limits.base_fields:
            self.fields[name].initial = None

    def clean_every(self) -> str:
        if every := self.cleaned_data["every"]:
            try:
                parse_length(every)
            except ValueError as error:
                raise forms.ValidationError(str(error)) from None
        return every

    def clean_to_schema(self) -> str:
        return users_schema(self.cleaned_data["to_schema"])

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        self.instance.limits = {
            name: values[name] for name in Limits.base_fields if values.get(name) not in (None, [])
        }
        if self.errors.keys() - {"name"}:
            return values
        try:
            self._check(values)
        except Refusal as refusal:
            self.add_error(refusal.field if refusal.field in self.fields else None, str(refusal))
        return values

    def _check(self, values: dict[str, Any]) -> None:
        is_out = values["direction"] == Link.Direction.OUT
        kind = kind_registry.find(values["kind"], importing=not is_out)
        for name in (*ONLY_IN, *ONLY_FOR) if is_out else ["only"]:
            if values[name]:
                other = "in" if is_out else "out"
                raise Refusal(f'It is only for a link with direction = "{other}".', name)
        for name, only_kind in ONLY_FOR.items():
            if values[name] and kind.name != only_kind:
                raise Refusal(f"It is only for the kind {only_kind}.", name)
        if not is_out:
            linkage_of(Definition(**{name: values[name] for name in Definition.model_fields}))
        elif not kind.is_stored:
            raise Refusal(
                f"{quote(kind.name)} is an export of one run, not of stored data.", "kind"
            )
        else:
            try:
                kind.export(None, values["only"])
            except Refusal as refusal:
                raise Refusal(str(refusal), "only") from refusal

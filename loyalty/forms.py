from typing import Any

from django import forms
from django.conf import settings

from loyalty.kinds import Transactions
from loyalty.models import Partner, Program, Transaction
from loyalty.rules.batching import Workload

HELP = {field.name: field.help for field in Transactions.fields}


class TransactionForm(forms.Form):
    """It only reads the values. What makes a transaction valid is in `intake`."""

    id = forms.CharField(max_length=255, widget=forms.TextInput({"data-once": True}))
    member = forms.CharField(max_length=255)
    type = forms.ChoiceField(
        required=False, choices=[("", "Accrual, or return if negative"), *Transaction.Type.choices]
    )
    points = forms.IntegerField(required=False)
    amount = forms.DecimalField(required=False, max_digits=30)
    partner = forms.ModelChoiceField(
        Partner.objects.all(), required=False, to_field_name="name", empty_label="None: the host"
    )
    date = forms.DateTimeField(
        required=False, widget=forms.DateTimeInput({"type": "datetime-local"})
    )
    reverses = forms.CharField(max_length=255, required=False)
    expires = forms.DateField(required=False, widget=forms.DateInput({"type": "date"}))
    program = forms.ModelChoiceField(
        Program.objects.all(), required=False, to_field_name="name", empty_label="The member's"
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            field.help_text = HELP[name]
        self.fields["date"].help_text += f" In {settings.TIME_ZONE}."
        self.fields[
            "type"
        ].help_text = (
            "A reversal undoes the transaction that it names, and a return the latest accruals."
        )

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        return given | {
            name: given[name].name for name in ("partner", "program") if given.get(name)
        }


class WorkloadForm(forms.Form):
    accruals = forms.IntegerField(
        min_value=1, max_value=10**12, help_text="In one run. Default: those pending, or 10,000."
    )
    points = forms.IntegerField(
        label="Points each",
        min_value=1,
        max_value=10**12,
        help_text="Default: the average of those pending, or 10.",
    )
    block = forms.IntegerField(
        label="Points in the block",
        min_value=1,
        max_value=10**15,
        help_text="Default: the largest active block, or 100,000.",
    )
    processes = forms.IntegerField(
        min_value=1, max_value=10_000, help_text="The run's tasks. Default: 1."
    )

    @property
    def workload(self) -> Workload | None:
        return Workload(**self.cleaned_data) if self.is_valid() else None

from dataclasses import fields

from auditlog.registry import auditlog
from django.contrib.postgres.fields import ArrayField
from django.db import models

from console.kit.forms import as_validation_error
from splitter.planning.models.named import Named
from splitter.planning.models.providers import AggregationLevel
from splitter.planning.rules.definition import PARAMETERS, Definition


def table(help_text: str) -> models.JSONField:
    return models.JSONField(default=dict, blank=True, help_text=help_text)


class Function(Named):
    aggregation_level = models.ForeignKey(
        AggregationLevel, models.PROTECT, help_text="The data that it sees."
    )
    type = models.CharField(
        max_length=10,
        default="copy",
        choices=[(name, name.capitalize()) for name in PARAMETERS],
        help_text="None writes outside its step's filter. Default: copy.",
    )
    to = table("Such as “scenario: 3”, for the same characteristics as From.")
    percent = table("Such as “amount: 3.5” or “amount: $uplift”, one key figure to a line.")
    formula = table(
        "Such as “revenue: IF(quantity > 0, price * quantity, 0)”, one key figure to a line. "
        "Each sees the values from before the function."
    )
    over = models.CharField(
        max_length=100, blank=True, help_text="The characteristic whose values receive shares."
    )
    keys = ArrayField(
        models.TextField(),
        default=list,
        blank=True,
        help_text="Such as “Q1: 30”: a value and its weight, one to a line. Default: none, so that "
        "reference data gives the weights.",
    )
    reference = table(
        "Where the weights are, such as “scenario: 1”. Default: within the step's filter."
    )
    reference_figure = models.CharField(
        max_length=100,
        blank=True,
        help_text="The key figure that holds the weights. Default: the one being distributed.",
    )
    key_figures = ArrayField(
        models.TextField(), default=list, blank=True, help_text="One to a line. Default: all."
    )

    class Meta(Named.Meta):
        verbose_name = "planning function"

    def clean(self) -> None:
        if self.aggregation_level_id:
            with as_validation_error():
                self.definition.check(self.aggregation_level.freeze())

    @property
    def definition(self) -> Definition:
        names = {"source": "from", "target": "to"}
        return Definition(
            **{
                each.name: getattr(self, names.get(each.name, each.name))
                for each in fields(Definition)
            }
        )


# A class body cannot name a field after a keyword.
table(
    "Such as “scenario: 2”. Only a copy's source may lie outside the filter. Default for a "
    "distribution: the unassigned value #."
).contribute_to_class(Function, "from")
auditlog.register(Function)

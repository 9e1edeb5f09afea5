from auditlog.registry import auditlog
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse

from console.kit.forms import as_validation_error
from console.kit.refusal import Refusal, quote
from splitter.planning.models.functions import Function, table
from splitter.planning.models.named import Named
from splitter.planning.rules import notation
from splitter.planning.rules import packaging as packing
from splitter.planning.rules.definition import Definition
from splitter.planning.rules.operation import Operation
from splitter.planning.rules.packaging import Packaging
from splitter.planning.rules.shapes import Level


class Sequence(Named):
    class Meta(Named.Meta):
        verbose_name = "planning sequence"

    def get_absolute_url(self) -> str:
        return reverse("sequence", args=[self.pk])

    def variables(self) -> list[str]:
        return sorted({name for step in self.steps.all() for name in step.variables()})


class SequenceStep(models.Model):
    sequence = models.ForeignKey(Sequence, models.CASCADE, related_name="steps")
    number = models.PositiveIntegerField(help_text="Lowest first. Gaps are kept.")
    function = models.ForeignKey(
        Function, models.PROTECT, null=True, blank=True, help_text="What the step does."
    )
    input_template = models.CharField(
        max_length=100,
        blank=True,
        help_text="In place of a function: the name of a step for manual entry, which runs skip. "
        "Default: none.",
    )
    filter = table(
        "Such as “year: 2024..2026; !2025” or “scenario: $version”, one characteristic to a line. "
        "Default: everything."
    )
    packaging = models.CharField(
        max_length=10,
        default=packing.NONE,
        choices=[
            (packing.NONE, "None: one subjob"),
            (packing.AUTOMATIC, "Automatic: a number of packages"),
            (packing.CONFIGURED, "Configured: values of a characteristic"),
        ],
        help_text="Default: none.",
    )
    packages = models.PositiveIntegerField(
        default=8,
        validators=[MinValueValidator(1), MaxValueValidator(packing.MAX_PACKAGES)],
        help_text="For automatic packaging. Default: 8.",
    )
    characteristic = models.CharField(
        max_length=100, blank=True, help_text="For configured packaging: a permitted one."
    )
    values_per_package = models.PositiveIntegerField(
        default=10,
        validators=[MinValueValidator(1)],
        help_text="For configured packaging. Default: 10.",
    )
    values_from = models.CharField(
        max_length=11,
        default=packing.MASTER_DATA,
        choices=[(packing.MASTER_DATA, "Master data"), (packing.CUBES, "Those in the cubes")],
        help_text="The facts come out the same either way. Default: master data.",
    )

    class Meta:
        verbose_name = "step"
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(
                fields=["sequence", "number"],
                name="step_numbered_once",
                violation_error_message="Two steps have this number.",
            ),
            models.CheckConstraint(
                condition=Q(function=None) ^ Q(input_template=""),
                name="step_has_one_purpose",
                violation_error_message="Give either a function or an input template.",
            ),
        ]

    def __str__(self) -> str:
        return f"Step {self.number}: {self.function or self.input_template}"

    def clean(self) -> None:
        if self.function is None:
            return
        with as_validation_error():
            function, level = self.function.definition, self.function.aggregation_level.freeze()
            level.require_characteristics(self.filter)
            require_permitted(self.packing, function, level)
            if not self.variables():
                Operation(function, level, self.filter, {}).check()

    @property
    def packing(self) -> Packaging:
        sizes = (self.packages, self.characteristic, self.values_per_package)
        return Packaging(self.packaging, *sizes, self.values_from)

    def variables(self) -> set[str]:
        if self.function is None:
            return set()
        return self.function.definition.variables() | notation.variables_in(self.filter)


def require_permitted(packaging: Packaging, function: Definition, level: Level) -> None:
    if packaging.type != packing.CONFIGURED:
        return
    obstacles = function.obstacles(level)
    name = packaging.characteristic
    if obstacle := obstacles.get(name, "the aggregation level lacks it"):
        permitted = ", ".join(each for each, why in obstacles.items() if not why) or "none"
        problem = f"It cannot be packaged by {quote(name)}: {obstacle}."
        raise Refusal(f"{problem if name else 'Name a characteristic.'} Permitted: {permitted}.")


class Variant(Named):
    # A name, so that a dump applies to an installation whose users are yet to be made.
    user = models.CharField(
        max_length=150,
        blank=True,
        help_text="The only user who may run it. Default: none, so that it is global.",
    )
    values = table("Such as “uplift: 3.5” or “years: 2024..2026”, one variable to a line.")

    def clean(self) -> None:
        with as_validation_error():
            require_values(self.values)
        if not all(notation.VARIABLE.fullmatch(f"${name}") for name in self.values):
            raise ValidationError(
                "A variable's name has letters, digits and underscores, and no $."
            )


def require_values(values: notation.Written) -> None:
    if name := next(iter(notation.variables_in(values)), None):
        raise Refusal(f"A variable cannot hold another, such as ${name}.")


auditlog.register(Sequence)
auditlog.register(SequenceStep)
auditlog.register(Variant)

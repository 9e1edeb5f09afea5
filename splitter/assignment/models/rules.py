from auditlog.registry import auditlog
from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from console.kit.files.text import fold
from console.kit.forms import as_validation_error
from console.kit.refusal import Refusal, quote
from splitter.assignment.models.people import PRESENCE, Person, skills_of_everyone
from splitter.assignment.rules.criteria import Comparison
from splitter.assignment.rules.decision import Filter
from splitter.assignment.rules.specs import CriterionSpec
from splitter.records.models import Attribute, ObjectType


def points(help_text: str) -> "models.IntegerField[int, int]":
    bounds = [MinValueValidator(-(10**6)), MaxValueValidator(10**6)]
    return models.IntegerField(default=0, validators=bounds, help_text=f"{help_text} Default: 0.")


class Rule(models.Model):
    name = models.CharField(max_length=200, unique=True, help_text="Shown with what it assigns.")
    object_type = models.ForeignKey(
        ObjectType, models.CASCADE, related_name="rules", help_text="The records that it looks at."
    )
    group = models.CharField(
        max_length=100, blank=True, help_text="A run can use one group alone. Default: none."
    )
    sequence = models.IntegerField(default=100, help_text="Lowest first. Default: 100.")
    active_from = models.DateField(
        null=True, blank=True, help_text="Its first day. Default: always."
    )
    active_to = models.DateField(null=True, blank=True, help_text="Its last day. Default: always.")
    exclusive = models.BooleanField(
        default=False, help_text="The first exclusive rule to pass counts alone. Default: off."
    )
    score = points("Every candidate starts from it.")
    minimum_score = points("A candidate must reach it.")
    assignee_filter = models.CharField(
        max_length=20,
        default=Filter.ALL.value,
        choices=[
            (Filter.ALL.value, "All who reach the minimum"),
            (Filter.AT_LEAST_BEST.value, "All who reach the minimum, or else the best"),
            (Filter.ONE_BEST.value, "One: the best"),
            (Filter.ONE_RANDOM.value, "One: at random"),
        ],
        help_text="Which candidates get the record. Default: all who reach the minimum.",
    )
    everyone = models.BooleanField(
        "everyone is a candidate",
        default=False,
        help_text="Default: off, so that only the people listed below are.",
    )
    workload_weight = models.DecimalField(
        max_digits=10,
        decimal_places=4,
        default=0,
        validators=[MinValueValidator(0)],
        help_text="When the best is chosen, each record that a candidate already holds costs this "
        "many points. An assignee who still qualifies stays. Default: 0.",
    )

    class Meta:
        verbose_name = "assignment rule"
        ordering = ["sequence", "name"]
        constraints = [
            models.CheckConstraint(
                condition=Q(active_to__gte=F("active_from"))
                | Q(active_to=None)
                | Q(active_from=None),
                name="rule_ends_after_it_starts",
                violation_error_message="The rule's last day is before its first.",
            )
        ]

    def __str__(self) -> str:
        return self.name


class Criterion(models.Model):
    rule = models.ForeignKey(Rule, models.CASCADE, related_name="criteria")
    field = models.CharField(max_length=210, blank=True, help_text="A field of the record.")
    skill = models.CharField(
        max_length=210,
        blank=True,
        help_text="A skill of the person. With a field, the record's value must be among theirs.",
    )
    any_of = ArrayField(models.TextField(), default=list, blank=True, help_text="One to a line.")
    none_of = ArrayField(models.TextField(), default=list, blank=True, help_text="One to a line.")
    min = models.CharField("at least", max_length=100, blank=True, help_text="Inclusive.")
    max = models.CharField("at most", max_length=100, blank=True, help_text="Inclusive.")
    pattern = models.CharField(
        max_length=200, blank=True, help_text="* is any text, and ? any one character."
    )
    required = models.BooleanField(default=True, help_text="Off: it only adds score. Default: on.")
    score = points("Added when it is met.")

    class Meta:
        verbose_name_plural = "criteria"
        ordering = ["pk"]

    def __str__(self) -> str:
        if self.field and self.skill:
            return f"{self.field} is among the person's {self.skill}"
        tests = {
            "is any of": ", ".join(map(quote, self.any_of)),
            "is none of": ", ".join(map(quote, self.none_of)),
            "is at least": self.min,
            "is at most": self.max,
            "is like": self.pattern,
        }
        said = " and ".join(f"{test} {value}" for test, value in tests.items() if value)
        return f"{self.field or f'The person’s {self.skill}'} {said}"

    def clean(self) -> None:
        compares = any([self.any_of, self.none_of, self.min, self.max, self.pattern])
        if not (self.field or self.skill):
            raise ValidationError("Name a field, a skill, or both.")
        if compares == bool(self.field and self.skill):
            raise ValidationError(
                "A field and a skill are compared with each other, so leave the values empty."
                if compares
                else "Give values to compare with: any of, none of, a range or a pattern."
            )
        if (field := PRESENCE.get(fold(self.skill))) and not skills_of_everyone(self.skill):
            raise ValidationError(
                f"Nobody has the skill {quote(self.skill)}: {field} is a field of a person, which "
                "every rule heeds by itself. Remove this criterion."
            )
        object_type = getattr(getattr(self, "rule", None), "object_type", None)
        # Rules may come before the first import, and are then checked when a run starts.
        known = object_type.fields() if object_type and object_type.attributes.exists() else None
        with as_validation_error():
            self.freeze(known)

    def freeze(self, fields: dict[str, Attribute] | None) -> CriterionSpec:
        names = ["skill", "any_of", "none_of", "min", "max", "pattern", "required", "score"]
        key, type = fold(self.field), ""
        if self.field and fields is not None:
            type = (fields.get(key) or self.rule.object_type.find_field(self.field)).type
        own = {name: getattr(self, name) for name in names}
        spec = CriterionSpec(key=key, text=str(self), type=type, **own)
        try:
            test = Comparison(spec, timezone.get_default_timezone())
        except ValueError as error:
            raise Refusal(f"{self.field}: {error}.") from error
        typed = spec.type or not self.field
        if typed and test.low is not None and test.high is not None and test.low > test.high:
            raise Refusal(f"{self.field or self.skill}: {self.min} is above {self.max}.")
        return spec


class Candidate(models.Model):
    rule = models.ForeignKey(Rule, models.CASCADE, related_name="candidates")
    person = models.ForeignKey(Person, models.PROTECT, help_text="Who may get the records.")
    score = points("Added to this person's score.")

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["rule", "person"],
                name="candidate_listed_once",
                violation_error_message="This person is listed twice.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.person} for {self.rule}"


auditlog.register(Rule)
auditlog.register(Criterion)
auditlog.register(Candidate)

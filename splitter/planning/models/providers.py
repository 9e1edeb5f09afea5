from dataclasses import replace
from typing import Any

from auditlog.registry import auditlog
from django.contrib.postgres.fields import ArrayField
from django.db import models, transaction
from django.db.models import Q
from django.db.models.signals import post_delete
from django.dispatch import receiver

from console.kit.forms import as_validation_error
from console.kit.refusal import Refusal, quote, require_known, unknown
from splitter.planning import storage
from splitter.planning.models.characteristics import Characteristic, require_name
from splitter.planning.models.locks import Lock
from splitter.planning.models.named import Named
from splitter.planning.rules.notation import UNASSIGNED
from splitter.planning.rules.shapes import CUBE, Level, Shape

MAX_CHARACTERISTICS = 16
MAX_FIGURES = 30
MAX_DECIMALS = 8


class Cube(Named):
    real_time = models.BooleanField(
        "real-time",
        default=True,
        help_text="Off: it is read-only, so only imports change its facts. Default: on.",
    )
    characteristics = ArrayField(
        models.TextField(),
        help_text=f"One to a line, at most {MAX_CHARACTERISTICS}. New ones are created.",
    )
    lock_relevant = ArrayField(
        models.TextField(),
        verbose_name="lock-relevant",
        default=list,
        blank=True,
        help_text="The characteristics that tell locks, and so packages, apart. Default: all.",
    )
    key_figures = models.JSONField(
        help_text=f"“amount: 2” has two decimals, of at most {MAX_DECIMALS}. One to a line. "
        "Default: two decimals."
    )

    class Meta(Named.Meta):
        permissions = [("change_facts", "Can edit facts")]

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        before = self._stored()
        super().save(*args, **kwargs)
        storage.reshape(self.shape, before)
        for name in self.characteristics:
            characteristic = Characteristic.objects.get_or_create(name=name)[0]
            if before and name not in before.characteristics and storage.has_facts(before):
                characteristic.add([UNASSIGNED])

    def clean(self) -> None:
        if self.characteristics and self.key_figures:
            with as_validation_error():
                self._check_names()
                self._check_change()

    @property
    def shape(self) -> Shape:
        decimals = {each["name"]: each["decimals"] for each in self.key_figures}
        relevant = self.lock_relevant or self.characteristics
        return Shape(self.pk, self.name, self.real_time, self.characteristics, relevant, decimals)

    @property
    def level(self) -> Level:
        return Level.whole([self.shape], several=False)

    def _stored(self) -> Shape | None:
        return next((each.shape for each in Cube.objects.filter(pk=self.pk)), None)

    def _check_names(self) -> None:
        figures = [each["name"] for each in self.key_figures]
        if len(self.characteristics) > MAX_CHARACTERISTICS or len(figures) > MAX_FIGURES:
            raise Refusal(
                f"A cube has at most {MAX_CHARACTERISTICS} characteristics and {MAX_FIGURES} key "
                "figures."
            )
        if Multiprovider.objects.filter(name=self.name).exists():
            raise Refusal("A multiprovider has this name.")
        known, elsewhere = set(Characteristic.names()), set(figure_names(but=self.pk or 0))
        own = [*self.characteristics, *figures]
        for place, name in enumerate(own):
            alike, unlike = (known, elsewhere)[:: 1 if place < len(self.characteristics) else -1]
            require_name(name, [*own[:place], *unlike, *alike - {name}])
        require_known(
            "lock-relevant characteristic", self.lock_relevant or (), self.characteristics
        )

    def _check_change(self) -> None:
        before, after = self._stored(), self.shape
        if before is None or before == after:
            return
        storage.guard([self.pk])
        if locks := Lock.objects.on(self.pk):
            raise Refusal(f"The cube cannot change while {locks[0]} holds a lock on it.")
        lost = after.losses_since(before)
        if lost and storage.has_facts(before):
            raise Refusal(
                f"The cube holds facts, so {quote(lost[0])} can neither go nor lose decimals."
            )


def figure_names(but: int = 0) -> list[str]:
    return [name for cube in Cube.objects.exclude(pk=but) for name in cube.shape.decimals]


@receiver(post_delete, sender=Cube)
def drop_facts(instance: Cube, **_: Any) -> None:
    storage.drop(instance.shape)


class Multiprovider(Named):
    def clean(self) -> None:
        if Cube.objects.filter(name=self.name).exists():
            with as_validation_error():
                raise Refusal("A cube has this name.")

    @property
    def cubes(self) -> list[str]:
        return [part.cube.name for part in self.parts.all()] if self.pk else []

    @property
    def level(self) -> Level:
        return united([part.cube for part in self.parts.select_related("cube")])


def united(cubes: list[Cube]) -> Level:
    level = Level.whole([cube.shape for cube in cubes], several=True)
    for name, places in (pair for cube in level.cubes for pair in cube.decimals.items()):
        if places != level.decimals[name]:
            raise Refusal(
                f"{quote(name)} must have the same decimals in each of the cubes. A configuration "
                "file can change them together."
            )
    return level


class Part(models.Model):
    multiprovider = models.ForeignKey(Multiprovider, models.CASCADE, related_name="parts")
    cube = models.ForeignKey(Cube, models.PROTECT, related_name="+")

    class Meta:
        verbose_name = "part of a multiprovider"
        ordering = ["pk"]
        default_permissions = []

    def __str__(self) -> str:
        return f"{self.cube} in {self.multiprovider}"


def provider_names() -> list[str]:
    return [*Cube.names(), *Multiprovider.names()]


def find_provider(name: str) -> Cube | Multiprovider:
    if name not in provider_names():
        raise unknown("provider", name, provider_names(), "provider")
    return Cube.objects.filter(name=name).first() or Multiprovider.find(name)


class AggregationLevel(Named):
    cube = models.ForeignKey(Cube, models.PROTECT, null=True, editable=False, related_name="+")
    multiprovider = models.ForeignKey(
        Multiprovider, models.PROTECT, null=True, editable=False, related_name="+"
    )
    characteristics = ArrayField(
        models.TextField(),
        default=list,
        blank=True,
        help_text="One to a line. Over those left out it reads sums, and writes its differences "
        "to #. Default: all of the provider's.",
    )

    class Meta(Named.Meta):
        constraints = [
            models.CheckConstraint(
                condition=Q(cube=None) ^ Q(multiprovider=None), name="level_has_one_provider"
            )
        ]

    def clean(self) -> None:
        if self.provider:
            with as_validation_error():
                self.freeze()

    @property
    def provider(self) -> Cube | Multiprovider | None:
        return self.cube or self.multiprovider

    def freeze(self) -> Level:
        assert self.provider
        whole = self.provider.level
        whole.require_characteristics(self.characteristics)
        names = [name for name in self.characteristics or whole.characteristics if name != CUBE]
        if self.multiprovider:
            names.append(CUBE)
        return replace(whole, characteristics=list(dict.fromkeys(names)))


auditlog.register(Cube)
auditlog.register(Multiprovider)
auditlog.register(Part)
auditlog.register(AggregationLevel)

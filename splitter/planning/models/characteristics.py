import re
from collections.abc import Iterable

from auditlog.registry import auditlog
from django.db import models

from console.kit import sql
from console.kit.files.text import fold
from console.kit.refusal import Refusal, quote
from splitter.planning.models.named import Named
from splitter.planning.rules.notation import MAX_VALUE, in_order
from splitter.planning.rules.packaging import MAX_VALUES
from splitter.planning.rules.shapes import CUBE

# An import keeps a file's line numbers and other columns under the last two.
RESERVED = re.compile(rf"{CUBE}|line|other[0-9]+")


def require_name(name: str, taken: Iterable[str]) -> None:
    """Checks the name of a characteristic or key figure.

    A file's heading must match no more than one.
    """
    if not re.fullmatch(r"[^\W\d_][\w -]*", name) or len(name.encode()) > 60:
        raise Refusal(
            f"{quote(name)} must begin with a letter, and have at most 60 letters, digits, spaces, "
            "hyphens and underscores."
        )
    if RESERVED.fullmatch(fold(name)):
        raise Refusal(f"The name {quote(name)} is reserved.")
    if alike := [each for each in taken if fold(each) == fold(name)]:
        raise Refusal(f"{quote(name)} cannot be told from {quote(alike[0])}, which is in use.")


class Characteristic(Named):
    @property
    def values(self) -> list[str]:
        return in_order(self.master_data.values_list("value", flat=True)) if self.pk else []

    def add(self, values: Iterable[str]) -> None:
        added = sql.execute(
            """INSERT INTO planning_value (characteristic_id, value)
               SELECT %s, unnest(%s::text[]) ON CONFLICT DO NOTHING""",
            [self.pk, sorted(values)],
        )
        if added and self.master_data.count() > MAX_VALUES:
            raise Refusal(f"{self} would have more than the limit of {MAX_VALUES:,} values.")


class ValueManager(models.Manager["Value"]):
    def of(self, name: str) -> list[str]:
        return list(self.filter(characteristic__name=name).values_list("value", flat=True))


class Value(models.Model):
    """Master data. It holds every value that a fact has, `#` included: filters rely on that."""

    characteristic = models.ForeignKey(
        Characteristic, models.CASCADE, related_name="master_data", db_index=False
    )
    value = models.CharField(max_length=MAX_VALUE, db_collation="C")

    objects = ValueManager()

    class Meta:
        default_permissions = []
        constraints = [
            models.UniqueConstraint(fields=["characteristic", "value"], name="value_listed_once")
        ]

    def __str__(self) -> str:
        return self.value


auditlog.register(Characteristic)

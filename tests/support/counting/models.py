from django.db import models
from django.db.models import F, Q


class Item(models.Model):
    """A row to add 1 to. With a ceiling of 0, doing so breaks a constraint."""

    value = models.IntegerField(default=0, db_default=0)
    ceiling = models.IntegerField(default=1000, db_default=1000)

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(value__lte=F("ceiling")), name="ceiling")]

    def __str__(self):
        return str(self.pk)

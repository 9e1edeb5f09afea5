from typing import Self

from django.db import models

from console.kit.refusal import unknown


class Named(models.Model):
    name = models.CharField(max_length=100, unique=True, help_text="Files and commands use it.")

    class Meta:
        abstract = True
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def names(cls) -> list[str]:
        return list(cls._default_manager.values_list("name", flat=True))

    @classmethod
    def find(cls, name: str, field: str = "") -> Self:
        if found := cls._default_manager.filter(name=name.replace("\0", "")).first():
            return found
        raise unknown(str(cls._meta.verbose_name), name, cls.names(), field)

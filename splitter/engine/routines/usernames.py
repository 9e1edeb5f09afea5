"""Jobs and chains know users by name, as configuration files do. This keeps those names true."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import Model
from django.db.models.signals import pre_save
from django.dispatch import receiver

from splitter.engine.models import Chain, ChainRun, Job

REFERENCES: list[tuple[type[Model], str]] = [
    (Job, "run_as"),
    (Job, "edited_by"),
    (Chain, "run_as"),
    (Chain, "edited_by"),
    (ChainRun, "run_as"),
]


def is_referred_to(name: str) -> bool:
    """Says whether a new user of this name would inherit what a deleted one has left."""
    return any(
        model._default_manager.filter(**{field: name}).exists() for model, field in REFERENCES
    )


@receiver(pre_save, sender=User)
def follow_renaming(instance: User, **_: Any) -> None:
    renamed = User.objects.filter(pk=instance.pk).exclude(username=instance.username)
    if old := renamed.values_list("username", flat=True).first():
        for model, field in REFERENCES:
            model._default_manager.filter(**{field: old}).update(**{field: instance.username})

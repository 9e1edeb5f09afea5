"""Jobs and chains know users and groups by name, as configuration files do. This follows them."""

from typing import Any

from django.contrib.auth.models import Group, User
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
"""The fields that hold a user's name. An area adds its own."""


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


@receiver(pre_save, sender=Group)
def follow_a_groups_renaming(instance: Group, **_: Any) -> None:
    renamed = Group.objects.filter(pk=instance.pk).exclude(name=instance.name)
    if old := renamed.values_list("name", flat=True).first():
        for pk, groups in Job.objects.filter(groups__contains=[old]).values_list("pk", "groups"):
            names = [instance.name if each == old else each for each in groups]
            Job.objects.filter(pk=pk).update(groups=names)

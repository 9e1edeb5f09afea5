"""The three standard groups.

An app lists what operators may do in its config's `operator_permissions`.
"""

from typing import Any

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission
from django.db import transaction


@transaction.atomic
def maintain_groups(**_: Any) -> None:
    """Grants only what is new, so that an administrator's changes to a group survive."""
    former = set(Permission.objects.values_list("pk", flat=True))
    configs = list(apps.get_app_configs())
    for config in configs:
        create_permissions(config, verbosity=0)
    ours = [each.label for each in configs if each.name.partition(".")[0] != "django"]
    ours = [label for label in ours if label not in ("auditlog", "axes")]
    named = {name for each in configs for name in getattr(each, "operator_permissions", [])}
    everything = Permission.objects.select_related("content_type")
    viewing = everything.filter(content_type__app_label__in=ours, codename__startswith="view_")
    operating = [
        each for each in everything if f"{each.content_type.app_label}.{each.codename}" in named
    ]
    grants = {"Viewer": viewing, "Operator": [*viewing, *operating], "Administrator": everything}
    for name, permissions in grants.items():
        group, is_new = Group.objects.get_or_create(name=name)
        group.permissions.add(*(each for each in permissions if is_new or each.pk not in former))

from typing import Any

from django.db import migrations


def fill_in_subjects(apps: Any, _: Any) -> None:
    # Today's code on purpose: a stored step must get the subject that its successor would.
    from splitter.planning.frozen import Packages

    steps = apps.get_model("engine", "Step").objects
    for step in steps.filter(run__component_name="planning", run__purged=False).iterator(100):
        subject = Packages.model_validate(step.context).subject(step.label)
        steps.filter(pk=step.pk).update(subject=subject)


class Migration(migrations.Migration):
    dependencies = [("planning", "0001_initial"), ("engine", "0004_fill_in_earlier_runs")]

    operations = [migrations.RunPython(fill_in_subjects)]

from typing import Any

from django.db import migrations

FILL_IN = """
    UPDATE engine_step SET subject = label;
    UPDATE engine_chainrun SET run_as = username FROM auth_user WHERE auth_user.id = user_id;
    UPDATE engine_task SET blamed = failed.count
    FROM (SELECT task_id, count(*) FROM engine_failure JOIN engine_chunk chunk ON chunk.id = chunk_id
          WHERE kind = 'row' AND round = 0 GROUP BY task_id) AS failed
    WHERE failed.task_id = engine_task.id
"""


def fill_in_subjects(apps: Any, _: Any) -> None:
    # Today's code on purpose: a stored run must get the subjects that a new run of it would.
    from splitter.engine import component
    from splitter.engine.runs import overlap

    runs = apps.get_model("engine", "Run").objects
    for run in runs.order_by("pk").iterator(100):
        subjects = [overlap.job_subject(run.job_id)] if run.job_id else []
        if not run.purged and (work := component.registry.get(run.component_name)):
            subjects = overlap.subjects_of(work.name, work.settings_type.of(run), run.job_id)
        if run.takes_over_id:
            subjects += runs.values_list("subjects", flat=True).get(pk=run.takes_over_id)
        runs.filter(pk=run.pk).update(subjects=sorted(set(subjects)))


class Migration(migrations.Migration):
    dependencies = [("engine", "0003_overlapping_runs")]

    operations = [migrations.RunSQL(FILL_IN), migrations.RunPython(fill_in_subjects)]

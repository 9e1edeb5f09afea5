from django.db import migrations

BY_OBJECT_TYPE = """
    UPDATE engine_step step
    SET subject = 'object type ' || (run.frozen #>> ARRAY['targets', step.context ->> 'target', 'id'])
    FROM engine_run run WHERE run.id = step.run_id AND run.frozen ? 'targets'
      AND jsonb_typeof(step.context -> 'target') = 'number'
"""


class Migration(migrations.Migration):
    dependencies = [("records", "0001_initial"), ("engine", "0004_fill_in_earlier_runs")]

    operations = [migrations.RunSQL(BY_OBJECT_TYPE)]

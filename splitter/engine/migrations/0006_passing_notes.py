from django.db import migrations

# These are now worked out from the present, and only the log keeps them.
TO_THE_LOG = """
    UPDATE engine_event SET level = 'warning'
    WHERE level = 'note'
      AND (message LIKE 'Server % and is left out.' OR message LIKE 'It cannot be halted yet, %')
"""


class Migration(migrations.Migration):
    dependencies = [("engine", "0005_rollout")]

    operations = [migrations.RunSQL(TO_THE_LOG, migrations.RunSQL.noop)]

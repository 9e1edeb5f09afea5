from django.db import migrations

# Compressing a chunk's records took a tenth of an undo's time in the database.
STORAGE = "ALTER TABLE assignment_outcome ALTER records SET STORAGE EXTERNAL"


class Migration(migrations.Migration):
    dependencies = [("assignment", "0008_saving_changes_no_owner")]
    operations = [migrations.RunSQL(STORAGE, migrations.RunSQL.noop)]

from django.db import migrations


class Migration(migrations.Migration):
    """Compressing a chunk's keys takes several times as long as selecting them."""

    dependencies = [("engine", "0001_initial")]
    operations = [
        migrations.RunSQL(
            "ALTER TABLE engine_chunk ALTER literal SET STORAGE EXTERNAL", migrations.RunSQL.noop
        )
    ]

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("links", "0004_notes_for_copies")]
    operations = [migrations.AddField("cell", "is_written", models.BooleanField(db_default=False))]

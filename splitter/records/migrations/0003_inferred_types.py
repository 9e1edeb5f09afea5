import django.db.models.deletion
from django.db import migrations, models

# Text whose values all look like numbers, dates or truth values must have been chosen to be text.
MARK_INFERRED = r"""
    UPDATE records_attribute attribute SET inferred = true WHERE type = 'text' AND EXISTS (
        SELECT FROM records_record WHERE object_type_id = attribute.object_type_id
           AND attributes ->> attribute.key !~ '^(-?[0-9.]+|\d{4}-\d\d-\d\d(T.*)?|true|false)$')
"""


class Migration(migrations.Migration):
    dependencies = [
        ("records", "0002_subjects_of_steps"),
    ]

    operations = [
        migrations.AddField(
            model_name="attribute",
            name="inferred",
            field=models.BooleanField(
                default=False, editable=False, help_text="Nobody has chosen its type."
            ),
        ),
        migrations.AlterField(
            model_name="record",
            name="object_type",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="records",
                to="records.objecttype",
            ),
        ),
        migrations.RunSQL([MARK_INFERRED], migrations.RunSQL.noop),
    ]

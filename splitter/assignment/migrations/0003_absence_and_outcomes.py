import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assignment", "0002_keep_loads"),
        ("engine", "0005_rollout"),
    ]

    operations = [
        migrations.CreateModel(
            name="Outcome",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "counters",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), size=None
                    ),
                ),
                (
                    "records",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), size=None
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.AddField(
            model_name="person",
            name="active",
            field=models.BooleanField(
                default=True,
                help_text="Off: they have left, and the next run moves their records. Default: on.",
            ),
        ),
        migrations.AddField(
            model_name="person",
            name="away_from",
            field=models.DateField(
                blank=True,
                help_text="The first day of an absence, during which they keep their records and get no new ones. Default: none.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="person",
            name="away_to",
            field=models.DateField(
                blank=True, help_text="Its last day. Default: until further notice.", null=True
            ),
        ),
        migrations.AddConstraint(
            model_name="person",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("away_to__gte", models.F("away_from")),
                    ("away_to", None),
                    ("away_from", None),
                    _connector="OR",
                ),
                name="absence_ends_after_it_starts",
                violation_error_message="The absence's last day is before its first.",
            ),
        ),
        migrations.AddField(
            model_name="outcome",
            name="run",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="engine.run",
            ),
        ),
    ]

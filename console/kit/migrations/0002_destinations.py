import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kit", "0001_initial"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="channel",
            name="next_at",
        ),
        migrations.AddField(
            model_name="delivery",
            name="taken_by",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(),
                db_default=[],
                help_text="The keys of the destinations that have it.",
                size=None,
            ),
        ),
        migrations.CreateModel(
            name="Destination",
            fields=[
                (
                    "key",
                    models.CharField(
                        help_text="A hash of the URL.",
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "next_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        verbose_name="next attempt",
                    ),
                ),
                (
                    "failures",
                    models.PositiveIntegerField(default=0, verbose_name="failures in a row"),
                ),
                ("error", models.TextField(blank=True)),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="destinations",
                        to="kit.channel",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
    ]

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0005_rollout"),
        ("sources", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Footprint",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="engine.run",
                    ),
                ),
                ("epoch", models.PositiveIntegerField()),
                ("looked_at", models.DateTimeField()),
                (
                    "position",
                    models.BigIntegerField(
                        help_text="Of the source's WAL, when it was last looked at."
                    ),
                ),
                ("wal_bytes", models.BigIntegerField(default=0)),
                (
                    "bytes_before",
                    models.BigIntegerField(help_text="Of the changed tables, with their indexes."),
                ),
                ("bytes_now", models.BigIntegerField()),
            ],
            options={
                "default_permissions": [],
            },
        ),
    ]

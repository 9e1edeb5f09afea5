import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("engine", "0005_rollout"),
    ]

    operations = [
        migrations.CreateModel(
            name="Link",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(help_text="Commands use it.", max_length=100, unique=True),
                ),
                ("source", models.CharField(max_length=100, verbose_name="data source")),
                (
                    "table",
                    models.CharField(
                        help_text="Such as account, or sales.account.", max_length=300
                    ),
                ),
                ("kind", models.CharField(max_length=50)),
                (
                    "direction",
                    models.CharField(
                        choices=[
                            ("in", "In: the table is the application's"),
                            ("out", "Out: the table is a copy of an export"),
                        ],
                        default="in",
                        help_text="Default: in.",
                        max_length=3,
                    ),
                ),
                ("map", models.JSONField(blank=True, default=dict)),
                ("set", models.JSONField(blank=True, default=dict)),
                ("leave_out", models.JSONField(blank=True, default=list)),
                ("columns", models.JSONField(blank=True, default=list)),
                ("where", models.TextField(blank=True)),
                ("write_back", models.JSONField(blank=True, default=dict)),
                (
                    "time_zone",
                    models.CharField(
                        blank=True,
                        help_text="Of times that name none. Default: the console's.",
                        max_length=64,
                    ),
                ),
                (
                    "every",
                    models.CharField(
                        blank=True,
                        help_text="Such as 30s or 1h: it keeps in step by itself. Default: only when asked.",
                        max_length=30,
                    ),
                ),
                (
                    "record_overdue",
                    models.BooleanField(
                        default=False,
                        help_text="At the first sync only. They raise urgency, but notify nobody, reassign nothing and call no action. Default: the agent fires them.",
                        verbose_name="record overdue SLA events without acting",
                    ),
                ),
                (
                    "to_schema",
                    models.CharField(
                        blank=True,
                        help_text="Archiving moves the real rows to this schema. Default: it leaves them.",
                        max_length=63,
                    ),
                ),
                ("to_source", models.CharField(blank=True, max_length=100)),
                ("children", models.JSONField(blank=True, default=list)),
                ("only", models.JSONField(blank=True, default=dict)),
                (
                    "limits",
                    models.JSONField(
                        default=dict, help_text="The time-outs and holds that are given."
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "permissions": [("settle_conflict", "Can settle a link's conflicts")],
            },
        ),
        migrations.CreateModel(
            name="Standing",
            fields=[
                (
                    "link",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="links.link",
                    ),
                ),
                (
                    "origin",
                    models.JSONField(
                        default=list, help_text="The table and columns that gave its keys."
                    ),
                ),
                (
                    "key_fields",
                    models.JSONField(default=list, help_text="What those keys stand for."),
                ),
                (
                    "written",
                    models.JSONField(
                        default=dict, help_text="The columns that its cells are about."
                    ),
                ),
                (
                    "generation",
                    models.PositiveIntegerField(default=1, help_text="Goes up when those change."),
                ),
                (
                    "contents",
                    models.JSONField(
                        default=list, help_text="What a table of ours may hold by now."
                    ),
                ),
                ("in_step_at", models.DateTimeField(null=True)),
                ("next_sync_at", models.DateTimeField(null=True)),
                (
                    "resting_until",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="No agent looks before.",
                    ),
                ),
                (
                    "problem",
                    models.TextField(
                        blank=True, help_text="Why the last look at the source failed."
                    ),
                ),
                (
                    "away_until",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="No row is read again before.",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "is_deletion",
                    models.BooleanField(help_text="A deletion is noted twice: also as a change."),
                ),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "link",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="links.link",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Sent",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("field", models.TextField()),
                (
                    "writes",
                    models.JSONField(
                        help_text="By key: our value, the table's, and that one's hash."
                    ),
                ),
                (
                    "link",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="links.link",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Sync",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="link_sync",
                        serialize=False,
                        to="engine.run",
                    ),
                ),
                ("takes_in", models.BooleanField()),
                (
                    "link",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="syncs",
                        to="links.link",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="Cell",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "link",
                        "field",
                        "key",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("field", models.TextField(db_collation="C")),
                ("key", models.TextField(db_collation="C")),
                ("bucket", models.IntegerField()),
                ("hash", models.BigIntegerField()),
                ("theirs", models.TextField(null=True)),
                ("agreed", models.TextField(null=True)),
                ("ours", models.TextField(null=True)),
                ("state", models.TextField()),
                ("reason", models.TextField()),
                ("is_initial", models.BooleanField()),
                (
                    "link",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="links.link",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
                "indexes": [
                    models.Index(
                        models.F("link"),
                        models.F("key"),
                        condition=models.Q(("state", "agreed"), _negated=True),
                        name="links_open_cell",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Row",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "link", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("key", models.TextField(db_collation="C")),
                ("bucket", models.IntegerField()),
                (
                    "hash",
                    models.BigIntegerField(
                        help_text="Of its rows, without its cells' parts. Null while it has no rows.",
                        null=True,
                    ),
                ),
                (
                    "generation",
                    models.IntegerField(
                        help_text="The link's, when it was last taken in.", null=True
                    ),
                ),
                ("problem", models.TextField(db_default="")),
                (
                    "missed_by",
                    models.BigIntegerField(help_text="The run that may remove it.", null=True),
                ),
                (
                    "is_withdrawn",
                    models.BooleanField(db_default=False, help_text="Until its rows are back."),
                ),
                (
                    "link",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="links.link",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
                "indexes": [
                    models.Index(
                        models.F("link"),
                        condition=models.Q(("problem", ""), _negated=True),
                        name="links_bad_row",
                    )
                ],
            },
        ),
    ]

import django.contrib.postgres.fields
import django.core.serializers.json
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0004_fill_in_earlier_runs"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="run",
            options={
                "default_permissions": ["view"],
                "ordering": ["-pk"],
                "permissions": [
                    ("start_run", "Can start runs"),
                    ("control_run", "Can pause, resume, cancel, retry and limit runs"),
                    ("approve_run", "Can approve and reject runs that others have started"),
                ],
            },
        ),
        migrations.AddField(
            model_name="chain",
            name="edited_by",
            field=models.CharField(blank=True, editable=False, max_length=150),
        ),
        migrations.AddField(
            model_name="chainrun",
            name="is_scheduled",
            field=models.BooleanField(default=False, help_text="Until a person restarts it."),
        ),
        migrations.AddField(
            model_name="job",
            name="approval",
            field=models.BooleanField(
                default=False,
                help_text="Each start waits for a second person. The schedule needs one approval, and another after each edit. Default: off.",
                verbose_name="needs approval",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="edited_by",
            field=models.CharField(blank=True, editable=False, max_length=150),
        ),
        migrations.AddField(
            model_name="job",
            name="groups",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=150),
                blank=True,
                default=list,
                help_text="Who may start it, beside administrators, one group to a line. Default: whoever may start runs.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="inputs",
            field=models.JSONField(
                blank=True,
                default=dict,
                help_text="What each start asks for, such as “customer: integer”, one to a line. SQL uses it as :customer. The types are integer, decimal, text, date, timestamp, boolean and uuid, and each with [] for a list. Default: none.",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="max_keys",
            field=models.PositiveBigIntegerField(
                blank=True,
                help_text="A run that selects more pauses before it changes anything. Default: no limit.",
                null=True,
                verbose_name="most keys",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="pause_after",
            field=models.CharField(
                blank=True,
                help_text="A trial: it pauses once, after so many keys, or a share such as 1%. Default: never.",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="revision",
            field=models.PositiveIntegerField(default=1, editable=False),
        ),
        migrations.AddField(
            model_name="job",
            name="schedule_inputs",
            field=models.JSONField(
                blank=True,
                default=dict,
                encoder=django.core.serializers.json.DjangoJSONEncoder,
                help_text="The values that the schedule gives them, such as “customer: 77”.",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="window",
            field=models.JSONField(
                blank=True,
                default=dict,
                help_text="When it may work, in its time zone, such as “mon-fri: 22:00-05:00”. A line for each day or range of days. Default: always.",
            ),
        ),
        migrations.AddField(
            model_name="process",
            name="inputs",
            field=models.JSONField(
                blank=True,
                default=dict,
                encoder=django.core.serializers.json.DjangoJSONEncoder,
                help_text="A value for each of the job's inputs, such as “customer: 77”, one to a line.",
            ),
        ),
        migrations.AddField(
            model_name="processrun",
            name="inputs",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="run",
            name="approval",
            field=models.TextField(
                blank=True,
                help_text="If it needs one, what that is given for. A schedule's runs share it.",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="approved_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="approved_by",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="run",
            name="is_past_max_keys",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="max_keys",
            field=models.BigIntegerField(help_text="Until it is resumed past them.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="pause_after",
            field=models.CharField(blank=True, help_text="Until it has paused.", max_length=20),
        ),
        migrations.AddField(
            model_name="run",
            name="rehearsal",
            field=models.ForeignKey(
                help_text="For whoever approves it.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="engine.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="time_zone",
            field=models.CharField(blank=True, help_text="Of the window.", max_length=64),
        ),
        migrations.AddField(
            model_name="run",
            name="undoes",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="undos",
                to="engine.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="window",
            field=models.JSONField(default=dict, help_text="When it may work. Empty: always."),
        ),
        migrations.AddField(
            model_name="step",
            name="pause_at",
            field=models.BigIntegerField(
                help_text="The position at which a trial ends.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="state",
            field=models.CharField(
                choices=[
                    ("awaiting_approval", "Awaiting approval"),
                    ("planning", "Planning"),
                    ("queued", "Queued"),
                    ("running", "Running"),
                    ("pausing", "Pausing"),
                    ("paused", "Paused"),
                    ("cancelling", "Cancelling"),
                    ("cancelled", "Cancelled"),
                    ("succeeded", "Succeeded"),
                    ("partial", "Partial"),
                    ("failed", "Failed"),
                ],
                default="planning",
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="Look",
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
                ("revision", models.PositiveIntegerField()),
                (
                    "start_key",
                    models.CharField(
                        help_text="A count and the rehearsals that follow it start one run.",
                        max_length=50,
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="engine.job",
                    ),
                ),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.CreateModel(
            name="RunInput",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=60)),
                ("type", models.CharField(max_length=12)),
                (
                    "texts",
                    models.JSONField(
                        help_text="A long list is removed when its run is purged.", null=True
                    ),
                ),
                ("shown", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stored_inputs",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "default_permissions": [],
                "constraints": [
                    models.UniqueConstraint(fields=("run", "name"), name="one_value_an_input")
                ],
            },
        ),
    ]

import django.db.models.deletion
from django.db import migrations, models

import sla.models.calendar


class Migration(migrations.Migration):
    dependencies = [
        ("sla", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="assignment",
            name="former_deadlines",
            field=models.PositiveIntegerField(
                db_default=0, help_text="How many fired, and were then moved later."
            ),
        ),
        migrations.AddField(
            model_name="assignment",
            name="former_lates",
            field=models.PositiveIntegerField(db_default=0, help_text="That followed those."),
        ),
        migrations.AddField(
            model_name="assignment",
            name="given_resolved",
            field=models.DateTimeField(help_text="What a file last gave.", null=True),
        ),
        migrations.AddField(
            model_name="assignment",
            name="fired_until",
            field=models.DateTimeField(
                help_text="When the last deadline or late event that has fired was due.", null=True
            ),
        ),
        migrations.AddField(
            model_name="assignment",
            name="overridden_deadline",
            field=models.DateTimeField(
                help_text="The rule's, while it is resolved and has its own.", null=True
            ),
        ),
        migrations.AddField(
            model_name="assignment",
            name="reopened",
            field=models.DateTimeField(help_text="When a person last reopened it.", null=True),
        ),
        migrations.AlterField(
            model_name="assignment",
            name="service_level",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="assignments",
                to="sla.servicelevel",
            ),
        ),
        migrations.AlterField(
            model_name="calendar",
            name="country",
            field=models.CharField(
                blank=True,
                help_text="Adds the public holidays of a country or region, such as US or DE-BY, and its working weekend days. GB means England. Default: none.",
                max_length=40,
                validators=[sla.models.calendar.validate_country],
            ),
        ),
    ]

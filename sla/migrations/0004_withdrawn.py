from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sla", "0003_levels_in_use_and_given_times"),
    ]

    operations = [
        migrations.AddField(
            model_name="assignment",
            name="withdrawn",
            field=models.DateTimeField(
                help_text="Since when its linked row is gone. It is paused meanwhile.", null=True
            ),
        ),
    ]

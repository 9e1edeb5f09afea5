import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("loyalty", "0002_append_only_ledger"),
    ]

    operations = [
        migrations.CreateModel(
            name="Loan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "position",
                    models.PositiveIntegerField(
                        help_text="The member's entries before the refund."
                    ),
                ),
                (
                    "borrower",
                    models.DateField(help_text="The last day of the refunded accrual.", null=True),
                ),
                (
                    "lender",
                    models.DateField(help_text="The last day of the points that paid.", null=True),
                ),
                ("points", models.PositiveBigIntegerField()),
            ],
            options={
                "default_permissions": [],
            },
        ),
        migrations.RemoveConstraint(
            model_name="transaction",
            name="reversed_once",
        ),
        migrations.AddField(
            model_name="member",
            name="registered",
            field=models.BooleanField(db_default=False, help_text="A file of members named them."),
        ),
        migrations.AddField(
            model_name="transaction",
            name="amount_left",
            field=models.DecimalField(decimal_places=6, max_digits=25, null=True),
        ),
        migrations.AddField(
            model_name="transaction",
            name="points_left",
            field=models.PositiveBigIntegerField(help_text="Once some is refunded.", null=True),
        ),
        migrations.AddField(
            model_name="transaction",
            name="rate",
            field=models.DecimalField(
                decimal_places=6,
                help_text="The program's, when it was received.",
                max_digits=12,
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="entry",
            name="type",
            field=models.CharField(
                choices=[
                    ("accrual", "Accrual"),
                    ("redemption", "Redemption"),
                    ("reversal", "Reversal"),
                    ("return", "Return"),
                    ("expiry", "Expiry"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="transaction",
            name="type",
            field=models.CharField(
                choices=[
                    ("accrual", "Accrual"),
                    ("redemption", "Redemption"),
                    ("reversal", "Reversal"),
                    ("return", "Return"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="loan",
            name="member",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="loyalty.member",
            ),
        ),
    ]

import django.db.models.deletion
from django.db import migrations, models

# It waits for the locks that senders hold, and so sees all that they have stored.
KEEP_IN_USE = """
CREATE FUNCTION loyalty_keep_in_use() RETURNS trigger AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('loyalty import', 0));
    PERFORM pg_advisory_xact_lock(hashtextextended('loyalty senders', 0));
    IF TG_TABLE_NAME = 'loyalty_program' THEN
        PERFORM FROM loyalty_member WHERE program_id = OLD.id LIMIT 1;
    ELSE
        PERFORM FROM loyalty_transaction WHERE partner_id = OLD.id LIMIT 1;
    END IF;
    IF FOUND THEN
        RAISE foreign_key_violation USING MESSAGE = OLD.name || ' is in use';
    END IF;
    RETURN OLD;
END
$$ LANGUAGE plpgsql;

CREATE TRIGGER keep_in_use BEFORE DELETE ON loyalty_program
FOR EACH ROW EXECUTE FUNCTION loyalty_keep_in_use();
CREATE TRIGGER keep_in_use BEFORE DELETE ON loyalty_partner
FOR EACH ROW EXECUTE FUNCTION loyalty_keep_in_use();
"""


class Migration(migrations.Migration):
    dependencies = [
        ("loyalty", "0004_earlier_refunds"),
    ]

    operations = [
        migrations.AlterField(
            model_name="member",
            name="key",
            field=models.CharField(max_length=255, verbose_name="id"),
        ),
        migrations.AlterField(
            model_name="member",
            name="program",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="members",
                to="loyalty.program",
            ),
        ),
        migrations.AlterField(
            model_name="transaction",
            name="partner",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="transactions",
                to="loyalty.partner",
            ),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(fields=("key",), name="one_member_an_id"),
        ),
        migrations.RunSQL([KEEP_IN_USE], "DROP FUNCTION loyalty_keep_in_use CASCADE"),
    ]

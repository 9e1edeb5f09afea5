from django.db import migrations

KINDS = {
    "loyalty_member": "'loyalty-members'",
    "loyalty_transaction": "'loyalty-transactions'",
    "loyalty_pointblock": "'point-blocks'",
}
CREATE = """CREATE TRIGGER links_note_change AFTER INSERT OR UPDATE OR DELETE ON {}
            EXECUTE FUNCTION links_note_change({})"""


class Migration(migrations.Migration):
    dependencies = [("loyalty", "0005_cheaper_imports"), ("links", "0002_note_changes")]
    operations = [
        migrations.RunSQL(CREATE.format(table, kinds), f"DROP TRIGGER links_note_change ON {table}")
        for table, kinds in KINDS.items()
    ]

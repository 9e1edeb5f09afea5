from django.db import migrations

KINDS = {"sla_assignment": "'sla-assignments', 'sla-events'"}
CREATE = """CREATE TRIGGER links_note_change AFTER INSERT OR UPDATE OR DELETE ON {}
            EXECUTE FUNCTION links_note_change({})"""


class Migration(migrations.Migration):
    dependencies = [("sla", "0004_withdrawn"), ("links", "0002_note_changes")]
    operations = [
        migrations.RunSQL(CREATE.format(table, kinds), f"DROP TRIGGER links_note_change ON {table}")
        for table, kinds in KINDS.items()
    ]

from django.db import migrations

KINDS = {
    "records_record": "'records'",
    "assignment_person": "'people', 'records', 'assignments'",
    "assignment_assignment": "'assignments', 'records'",
}
CREATE = """CREATE TRIGGER links_note_change AFTER INSERT OR UPDATE OR DELETE ON {}
            EXECUTE FUNCTION links_note_change({})"""


class Migration(migrations.Migration):
    dependencies = [("assignment", "0006_former_people"), ("links", "0002_note_changes")]
    operations = [
        migrations.RunSQL(CREATE.format(table, kinds), f"DROP TRIGGER links_note_change ON {table}")
        for table, kinds in KINDS.items()
    ]

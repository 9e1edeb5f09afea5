from django.db import migrations

# Adding or changing a record changes no owner, so a link need not look for one to write back.
TRIGGERS = """
    CREATE OR REPLACE TRIGGER links_note_change AFTER DELETE ON records_record
    EXECUTE FUNCTION links_note_change('records');
    CREATE TRIGGER links_note_saving AFTER INSERT OR UPDATE ON records_record
    EXECUTE FUNCTION links_note_change('records out')
"""
UNDO = """
    DROP TRIGGER links_note_saving ON records_record;
    CREATE OR REPLACE TRIGGER links_note_change AFTER INSERT OR UPDATE OR DELETE ON records_record
    EXECUTE FUNCTION links_note_change('records')
"""


class Migration(migrations.Migration):
    dependencies = [("assignment", "0007_tell_links"), ("links", "0004_notes_for_copies")]
    operations = [migrations.RunSQL([TRIGGERS], [UNDO])]

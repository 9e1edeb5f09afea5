from django.db import migrations

# An argument such as 'records out' leaves a note only for the tables of ours, where the statement
# can change an export but no value that is written back.
NOTE_CHANGE = """
CREATE OR REPLACE FUNCTION links_note_change() RETURNS trigger AS $$
BEGIN
    INSERT INTO links_change (link_id, is_deletion)
    SELECT id, is_deletion FROM links_link, unnest(ARRAY[false, true]) AS is_deletion
    WHERE (kind = ANY(TG_ARGV) OR kind || ' ' || direction = ANY(TG_ARGV))
      AND (NOT is_deletion OR TG_OP = 'DELETE' AND kind = TG_ARGV[0]);
    RETURN NULL;
END
$$ LANGUAGE plpgsql
"""


class Migration(migrations.Migration):
    dependencies = [("links", "0003_edits_and_doubts")]
    operations = [migrations.RunSQL([NOTE_CHANGE], migrations.RunSQL.noop)]

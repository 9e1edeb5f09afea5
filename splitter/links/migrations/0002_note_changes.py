from django.db import migrations

# The areas' triggers call it once for each statement. Its arguments are the kinds whose exports
# read the table, and the first is the kind whose rows the table holds.
NOTE_CHANGE = """
CREATE FUNCTION links_note_change() RETURNS trigger AS $$
BEGIN
    INSERT INTO links_change (link_id, is_deletion)
    SELECT id, is_deletion FROM links_link, unnest(ARRAY[false, true]) AS is_deletion
    WHERE kind = ANY(TG_ARGV) AND (NOT is_deletion OR TG_OP = 'DELETE' AND kind = TG_ARGV[0]);
    RETURN NULL;
END
$$ LANGUAGE plpgsql
"""


class Migration(migrations.Migration):
    dependencies = [("links", "0001_initial")]
    operations = [migrations.RunSQL([NOTE_CHANGE], "DROP FUNCTION links_note_change CASCADE")]

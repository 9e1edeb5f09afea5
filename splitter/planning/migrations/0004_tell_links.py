from django.db import migrations

# A cube that is made later gets its trigger with its table.
ON_EACH_CUBE = """
DO $$ DECLARE facts regclass; BEGIN
    FOR facts IN SELECT to_regclass('planning_facts_' || id) FROM planning_cube LOOP
        EXECUTE format({}, facts);
    END LOOP;
END $$
"""
CREATE = """'CREATE TRIGGER links_note_change AFTER INSERT OR UPDATE OR DELETE ON %s
             EXECUTE FUNCTION links_note_change(''plan-facts'')'"""
DROP = "'DROP TRIGGER links_note_change ON %s'"


class Migration(migrations.Migration):
    dependencies = [("planning", "0003_changes"), ("links", "0002_note_changes")]
    operations = [migrations.RunSQL([ON_EACH_CUBE.format(CREATE)], [ON_EACH_CUBE.format(DROP)])]

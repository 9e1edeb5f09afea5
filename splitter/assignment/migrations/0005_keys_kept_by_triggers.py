import django.db.models.deletion
from django.db import migrations, models

# A writer holds the record's lock, and the first trigger takes the person's. So a deletion either
# comes first, and the writer notices, or waits, and its trigger then sees the new assignments.
KEEP_KEYS = """
CREATE OR REPLACE FUNCTION assignment_hold_people() RETURNS trigger AS $$
DECLARE
    people bigint[] := ARRAY(SELECT DISTINCT person_id FROM added);
    held bigint[] := ARRAY(
        SELECT id FROM assignment_person WHERE id = ANY(people) ORDER BY id FOR KEY SHARE);
BEGIN
    IF cardinality(held) < cardinality(people) THEN
        RAISE foreign_key_violation USING MESSAGE = 'An assignee has been deleted.';
    END IF;
    RETURN NULL;
END
$$ LANGUAGE plpgsql;

CREATE OR REPLACE FUNCTION assignment_follow_deletion() RETURNS trigger AS $$
BEGIN
    EXECUTE format(
        'DELETE FROM assignment_assignment WHERE %I IN (SELECT id FROM deleted)', TG_ARGV[0]);
    RETURN NULL;
END
$$ LANGUAGE plpgsql;

CREATE TRIGGER hold_people AFTER INSERT ON assignment_assignment
REFERENCING NEW TABLE AS added EXECUTE FUNCTION assignment_hold_people();

CREATE TRIGGER delete_assignments AFTER DELETE ON assignment_person
REFERENCING OLD TABLE AS deleted EXECUTE FUNCTION assignment_follow_deletion('person_id');

CREATE TRIGGER delete_assignments AFTER DELETE ON records_record
REFERENCING OLD TABLE AS deleted EXECUTE FUNCTION assignment_follow_deletion('record_id');
"""
UNDO = "DROP FUNCTION assignment_hold_people, assignment_follow_deletion CASCADE"


class Migration(migrations.Migration):
    dependencies = [("assignment", "0004_skills_that_became_fields")]

    operations = [
        migrations.AlterField(
            model_name="assignment",
            name="person",
            field=models.ForeignKey(
                db_constraint=False,
                help_text="Who gets the record.",
                on_delete=django.db.models.deletion.CASCADE,
                related_name="assignments",
                to="assignment.person",
            ),
        ),
        migrations.AlterField(
            model_name="assignment",
            name="record",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="assignments",
                to="records.record",
            ),
        ),
        migrations.RunSQL([KEEP_KEYS], UNDO),
    ]

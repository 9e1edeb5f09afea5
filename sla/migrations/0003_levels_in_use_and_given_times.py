from django.db import migrations

# It runs with the row locked, and so after every transaction that holds the level has ended.
KEEP_LEVELS_IN_USE = """
CREATE FUNCTION sla_keep_level_in_use() RETURNS trigger AS $$
BEGIN
    IF EXISTS (SELECT FROM sla_assignment WHERE service_level_id = OLD.id) THEN
        RAISE foreign_key_violation USING MESSAGE = 'The service level has assignments';
    END IF;
    RETURN OLD;
END
$$ LANGUAGE plpgsql;

CREATE TRIGGER keep_in_use BEFORE DELETE ON sla_servicelevel
FOR EACH ROW EXECUTE FUNCTION sla_keep_level_in_use();
"""
# A person who resolves an assignment, or adds a resolved one, leaves a note. A file does not.
# One that was resolved before it was added may have come so, whatever a file changed later.
GIVEN_RESOLVED = """
    UPDATE sla_assignment a SET given_resolved = resolved
    WHERE resolved IS NOT NULL AND coalesce((
        SELECT text FROM sla_note
        WHERE assignment_id = a.id AND text IN ('Added', 'Resolved', 'Changed')
        ORDER BY text = 'Resolved' DESC, id DESC LIMIT 1), 'Changed') = 'Changed'
      AND NOT EXISTS (
        SELECT FROM sla_note WHERE assignment_id = a.id AND text = 'Added' AND at >= a.resolved)
"""
# With the deadline itself, so that the upgrade makes nothing fire again.
FIRED_UNTIL = """
    UPDATE sla_assignment a SET fired_until = greatest(start, deadline, (
        SELECT max(due) FROM sla_event WHERE assignment_id = a.id AND type <> 'goal'))
    WHERE deadline_fired
"""
# These calendars have gained holidays or working weekend days.
OUTDATED = """
    UPDATE sla_servicelevel level SET outdated = true FROM sla_calendar calendar
    WHERE calendar.id = calendar_id
      AND (country = 'GB' OR left(country, 2) IN (
           'AM', 'AZ', 'BY', 'CN', 'HU', 'KG', 'KZ', 'LV', 'MM', 'RU', 'TW', 'UA', 'UZ', 'VN'))
      AND EXISTS (SELECT FROM sla_assignment WHERE service_level_id = level.id AND resolved IS NULL)
"""


class Migration(migrations.Migration):
    dependencies = [("sla", "0002_reopening")]
    operations = [
        migrations.RunSQL([KEEP_LEVELS_IN_USE], "DROP FUNCTION sla_keep_level_in_use CASCADE"),
        migrations.RunSQL([GIVEN_RESOLVED, FIRED_UNTIL, OUTDATED], migrations.RunSQL.noop),
    ]

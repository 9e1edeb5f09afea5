from django.db import migrations

# Adds each statement's effect to assignment_load. It folds in those of the person's earlier rows
# that no other transaction holds, so the table stays small and nobody waits.
KEEP_LOADS = """
CREATE FUNCTION assignment_add_loads(people bigint[], amounts bigint[]) RETURNS void AS $$
    WITH folded AS (
        DELETE FROM assignment_load WHERE id IN (
            SELECT id FROM assignment_load WHERE person_id = ANY(people) FOR UPDATE SKIP LOCKED)
        RETURNING person_id, amount)
    INSERT INTO assignment_load (person_id, amount)
    SELECT person_id, sum(amount)
    FROM (TABLE folded UNION ALL SELECT * FROM unnest(people, amounts)) AS parts
    GROUP BY person_id HAVING sum(amount) <> 0
$$ LANGUAGE sql;

CREATE FUNCTION assignment_keep_loads() RETURNS trigger AS $$
BEGIN
    IF TG_OP <> 'INSERT' THEN
        PERFORM assignment_add_loads(array_agg(person_id), array_agg(-count))
        FROM (SELECT person_id, count(*) FROM removed GROUP BY 1) AS counts;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        PERFORM assignment_add_loads(array_agg(person_id), array_agg(count))
        FROM (SELECT person_id, count(*) FROM added GROUP BY 1) AS counts;
    END IF;
    RETURN NULL;
END
$$ LANGUAGE plpgsql;

CREATE TRIGGER loads_on_insert AFTER INSERT ON assignment_assignment
REFERENCING NEW TABLE AS added EXECUTE FUNCTION assignment_keep_loads();

CREATE TRIGGER loads_on_update AFTER UPDATE ON assignment_assignment
REFERENCING OLD TABLE AS removed NEW TABLE AS added EXECUTE FUNCTION assignment_keep_loads();

CREATE TRIGGER loads_on_delete AFTER DELETE ON assignment_assignment
REFERENCING OLD TABLE AS removed EXECUTE FUNCTION assignment_keep_loads();
"""
UNDO = "DROP FUNCTION assignment_keep_loads, assignment_add_loads CASCADE"


class Migration(migrations.Migration):
    dependencies = [("assignment", "0001_initial")]
    operations = [migrations.RunSQL([KEEP_LOADS], UNDO)]

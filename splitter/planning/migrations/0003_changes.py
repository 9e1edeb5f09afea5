from django.db import migrations

# It has no model, because a model needs a key, and keeping that index would cost more than writing
# the row. A run's rows lie together, which is all that a BRIN index needs.
CREATE = """
CREATE TABLE planning_change (
    number bigint GENERATED ALWAYS AS IDENTITY,
    run_id bigint NOT NULL,
    cube_id bigint NOT NULL,
    cell text[] COLLATE "C" NOT NULL,
    before numeric[],
    after numeric[]
);
CREATE INDEX planning_change_run ON planning_change USING brin (run_id) WITH (autosummarize = on);
"""


class Migration(migrations.Migration):
    dependencies = [("planning", "0002_subjects_of_steps")]
    operations = [migrations.RunSQL(CREATE, "DROP TABLE planning_change")]

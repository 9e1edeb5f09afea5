from django.db import migrations

# Subqueries in place of a join, so that PostgreSQL can page through both tables by their indexes.
CREATE = """
CREATE VIEW history_order AS
SELECT id, key, enterprise, order_date, colony, draft, document, version,
       coalesce((SELECT 'staged' FROM history_staged
                 WHERE order_id = live.id AND version = live.version), 'history') AS state,
       coalesce((SELECT index_name FROM history_staged
                 WHERE order_id = live.id AND version = live.version), '') AS index_name,
       NULL::timestamptz AS archived_at
FROM history_liveorder live
UNION ALL
SELECT id, key, enterprise, order_date, colony, draft, document, version,
       'archived', index_name, archived_at
FROM history_archivedorder
"""


class Migration(migrations.Migration):
    dependencies = [("history", "0001_initial")]
    operations = [migrations.RunSQL(CREATE, "DROP VIEW history_order")]

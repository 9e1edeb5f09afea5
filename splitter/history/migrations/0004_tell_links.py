from django.db import migrations

KINDS = {"history_liveorder": "'history-orders'", "history_staged": "'history-orders'"}
CREATE = """CREATE TRIGGER links_note_change AFTER INSERT OR UPDATE OR DELETE ON {}
            EXECUTE FUNCTION links_note_change({})"""


class Migration(migrations.Migration):
    dependencies = [("history", "0003_words_as_typed"), ("links", "0002_note_changes")]
    operations = [
        migrations.RunSQL(CREATE.format(table, kinds), f"DROP TRIGGER links_note_change ON {table}")
        for table, kinds in KINDS.items()
    ]

from django.db import migrations

APPEND_ONLY = """
CREATE FUNCTION loyalty_refuse_change() RETURNS trigger AS $$
BEGIN
    RAISE EXCEPTION 'The loyalty ledger is append-only. Send a reversal instead';
END
$$ LANGUAGE plpgsql;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON loyalty_entry
FOR EACH ROW EXECUTE FUNCTION loyalty_refuse_change();
"""
UNDO = "DROP FUNCTION loyalty_refuse_change CASCADE"


class Migration(migrations.Migration):
    dependencies = [("loyalty", "0001_initial")]
    operations = [migrations.RunSQL([APPEND_ONLY], UNDO)]

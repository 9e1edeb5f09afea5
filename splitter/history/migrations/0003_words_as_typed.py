from django.db import migrations, models

# Gives the words of a text, separated by spaces: in lower case, without accents, and cut at
# whatever is no letter or digit. Both back ends index these words, and search for them.
WORDS = r"""
CREATE OR REPLACE FUNCTION history_words(words text) RETURNS text AS $$
BEGIN
    IF octet_length(words) = length(words) THEN
        words := regexp_replace(lower(words COLLATE "C"), '[^a-z0-9]+', ' ', 'g');
    ELSE
        -- A soft hyphen and the other invisible joiners stand within a word.
        words := regexp_replace(words, '[\u00ad\u200d\u2060\ufeff]', '', 'g');
        -- A sign such as ™ goes first, or it would be decomposed into letters.
        words := regexp_replace(words, '[\u00a0-\u00bf\u02bc\u2000-\u2bff]', ' ', 'g');
        words := regexp_replace(normalize(words, NFKD), '[\u0300-\u036f]', '', 'g');
        -- The vowel marks of Hebrew and then of Arabic, which few people type.
        words := regexp_replace(words, '[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7]', '', 'g');
        words := regexp_replace(words, '[\u0640\u064b-\u065f\u0670]', '', 'g');
        words := lower(normalize(words, NFC));
        -- The last two are the dotless i and the final sigma.
        words := translate(words, U&'øłđðħ\0131\03c2', U&'olddhi\03c3');
        words := replace(replace(words, 'ß', 'ss'), 'þ', 'th');
        words := replace(replace(words, 'æ', 'ae'), 'œ', 'oe');
        words := regexp_replace(words, '[^[:alnum:]]+', ' ', 'g');
    END IF;
    IF length(words) > 200 THEN
        -- Neither back end takes a word of any length. The last word must stay the last.
        SELECT string_agg(word, ' ' ORDER BY place) INTO words FROM (
            SELECT left(word, 200) COLLATE "C" AS word, max(place) AS place
            FROM unnest(string_to_array(words, ' ')) WITH ORDINALITY AS listed (word, place)
            GROUP BY 1) AS once;
    END IF;
    RETURN words;
END
$$ LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
"""
# A document also has its words without their apostrophes: brien and obrien both find O'Brien.
DOCUMENT_WORDS = r"""
CREATE OR REPLACE FUNCTION history_document_words(words text) RETURNS text AS $$
DECLARE
    joined text := regexp_replace(words, '[''`\u00b4\u02bc\u2018\u2019]', '', 'g');
BEGIN
    RETURN history_words(CASE WHEN joined = words THEN words ELSE words || ' ' || joined END);
END
$$ LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
"""
# An order that has changed since it was indexed keeps its old words until the next sync.
REINDEX = """
UPDATE history_entry entry SET words = history_document_words(CASE
    WHEN entry.version = stored.version THEN concat_ws(' ', key, stored.enterprise, colony,
        (SELECT string_agg(value, ' ') FROM jsonb_each_text(document)))
    ELSE array_to_string(tsvector_to_array(words), ' ') END)::tsvector
FROM history_order stored WHERE stored.id = entry.order_id
"""
# A migration cannot wait for a search server, so an agent rewrites the documents there.
MARK = """
UPDATE history_enterprise SET has_old_documents = true
WHERE code IN (SELECT enterprise FROM history_order WHERE index_name <> '')
"""


class Migration(migrations.Migration):
    dependencies = [("history", "0002_order_view")]

    operations = [
        migrations.AddField(
            model_name="enterprise",
            name="has_old_documents",
            field=models.BooleanField(
                db_default=False,
                help_text="Whether a search server may hold its orders without today's words.",
            ),
        ),
        migrations.RunSQL([WORDS], "DROP FUNCTION history_words"),
        migrations.RunSQL([DOCUMENT_WORDS], "DROP FUNCTION history_document_words"),
        migrations.RunSQL([REINDEX, MARK], migrations.RunSQL.noop),
    ]

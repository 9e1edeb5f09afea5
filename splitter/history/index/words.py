"""The words by which an order is found.

The database's function `history_words` makes them, for the documents and the searches of both back
ends, so that these cannot disagree. A document also has its words without their apostrophes.
"""

from console.kit import sql

WORDS = """history_document_words(concat_ws(' ', key, enterprise, colony,
    (SELECT string_agg(value, ' ') FROM jsonb_each_text(document))))"""
"""SQL for an order's words, separated by spaces."""


def words_of(text: str) -> list[str]:
    """Gives the words to search for. They hold only letters and digits."""
    return sql.fetch("SELECT history_words(%s)", [text])[0][0].split()

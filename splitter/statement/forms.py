from django import forms

from splitter.sources import connections
from splitter.sources.forms import Limits, SourceField, sql_field
from splitter.sources.sql import text


class SourceParameters(Limits):
    source = SourceField("Data source", "One of the databases that Data sources lists.")

    def known_sources(self) -> list[str]:
        return connections.known()


class StatementParameters(SourceParameters):
    select = sql_field(
        "Selection",
        text.selection,
        "SELECT id FROM item WHERE version = 0",
        "The key's column or columns. A row that comes to match later is not done.",
    )
    statement = sql_field(
        "Statement",
        text.statement,
        "UPDATE item SET version = version + 1 WHERE id = ANY(:ids)",
        "Run once for each chunk, with its keys as :ids. Several columns: (a, b) = ANY(:ids).",
    )
    recheck = forms.BooleanField(
        label="Check each row again",
        required=False,
        initial=True,
        help_text="Each chunk locks its rows, and leaves alone those that no longer match the "
        "selection. Default: on.",
    )
    allow_more_rows = forms.BooleanField(
        label="Allow more rows than keys",
        required=False,
        help_text="For a key that stands for several rows. Default: off, and a chunk that "
        "changes more is rolled back and stops the run.",
    )
    safe_to_repeat = forms.BooleanField(
        label="Safe to repeat",
        required=False,
        help_text="Keeps no receipts on the source, so after a fault a chunk may run twice. "
        "Default: off.",
    )

    field_order = ["source", "select", "statement", "recheck", "allow_more_rows", "safe_to_repeat"]

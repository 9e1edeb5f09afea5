from django.contrib import admin
from django.urls import reverse

from console.kit.ui.columns import row_button, status
from console.kit.ui.screens import ReadOnlyScreen
from splitter.statement.models import Contact

COLUMNS = ["source", "server", "status", "finding", "tested_at"]


@admin.register(Contact)
class ContactScreen(ReadOnlyScreen):
    list_display = fields = readonly_fields = COLUMNS
    list_display_links = None
    list_filter = ["source", "server", "state"]
    search_fields = ["source", "server", "finding"]
    list_before_template = "statement/sources_help.html"
    rows_are = "rows: one for each source and server"
    live = True
    button_permission = "statement.test_source"
    status = status()
    when_empty = (
        "No server has a data source. Set LOADSPLITTER_SOURCE_<NAME> to a PostgreSQL URL "
        "for the workers, and start them again."
    )

    @admin.display(description="Action")
    def button(self, contact: Contact) -> str:
        return row_button("Test", reverse("test_source", args=[contact.pk]))

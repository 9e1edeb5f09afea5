from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from console.kit.ui.columns import row_button
from console.kit.ui.known_by_name import KnownByNameScreen
from splitter.engine.models import Job
from splitter.links.models import Link
from splitter.links.sync.status import LinkStatus

WRITE_SQL = "statement.write_sql"


def jobs_that_sync(link: Link) -> QuerySet[Job]:
    return Job.objects.filter(component="link", parameters__link=link.name)


@admin.register(Link)
class LinkScreen(KnownByNameScreen):
    list_display = ["name", "status", "kind", "source", "table", "direction_word", "in_step_at"]
    list_filter = ["source", "kind"]
    list_select_related = ["standing"]
    search_fields = ["name", "table"]
    add_page = "new_link"
    live = True
    button_permission = "engine.start_run"
    when_empty = (
        "A link keeps records, people, tickets, transactions, orders or facts in step with a table "
        "of your own database, and writes the results back. Add one."
    )

    def has_add_permission(self, request: HttpRequest) -> bool:
        return super().has_add_permission(request) and request.user.has_perm(WRITE_SQL)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request) and request.user.has_perm(WRITE_SQL)

    def get_deleted_objects(self, links: Any, request: HttpRequest) -> Any:
        """What a link has brought in stays, and so does its table."""
        names = [f"{each}. What it has brought in stays, and so does its table." for each in links]
        return [*names, *self.effects_of_deleting(links)], {"links": len(names)}, set(), []

    def referrers(self, link: Link) -> QuerySet[Job]:
        return jobs_that_sync(link)

    def page_of(self, link: Link) -> str:
        return link.get_absolute_url()

    @admin.display(description="State")
    def status(self, link: Link) -> str:
        return LinkStatus(link).state.badge

    @admin.display(description="Direction", ordering="direction")
    def direction_word(self, link: Link) -> str:
        return "Out" if link.is_out else "In, and back" if link.write_back else "In"

    @admin.display(description="Last in step", ordering="standing__in_step_at")
    def in_step_at(self, link: Link) -> Any:
        return link.standing.in_step_at

    @admin.display(description="Action")
    def button(self, link: Link) -> str:
        return row_button("Sync", reverse("sync_link", args=[link.pk]), "sync")

from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse

from console.kit.files.export import Export
from console.kit.ui.columns import gauge, number
from console.kit.ui.known_by_name import KnownByNameScreen
from console.kit.ui.screens import Screen
from loyalty.kinds import export_blocks
from loyalty.models import Partner, PointBlock, Program
from loyalty.views import outlook
from splitter.links.models import Link


class SetupScreen(Screen):
    kept_by = ""
    """Rows that stand in the way of a deletion. The admin would list millions of them."""

    def get_deleted_objects(self, rows: Any, request: HttpRequest) -> Any:
        counts = {row: getattr(row, self.kept_by).count() for row in rows}
        if kept := [f"The {n:,} {self.kept_by} of {row}" for row, n in counts.items() if n]:
            return [], {}, set(), kept
        return super().get_deleted_objects(rows, request)


@admin.register(Program)
class ProgramScreen(SetupScreen, KnownByNameScreen):
    list_display = ["name", "rate", "expiry_months"]
    list_filter = [("expiry_months", admin.EmptyFieldListFilter)]
    search_fields = ["name"]
    kept_by = "members"
    when_empty = "There is no program. Add one, then a point block that pays its members."

    def referrers(self, program: Program) -> QuerySet[Link]:
        return Link.objects.filter(set__program=program.name)

    @admin.display(description="Points per unit", ordering="points_per_unit")
    def rate(self, program: Program) -> str:
        return f"{program.points_per_unit.normalize():f}"


@admin.register(Partner)
class PartnerScreen(SetupScreen):
    list_display = ["name", "block_count"]
    list_filter = ["blocks__program"]
    search_fields = ["name"]
    ordering = ["name"]
    kept_by = "transactions"
    when_empty = "There are no partners. Add one for each company that pays from its own blocks."
    block_count = number("block_count", "Point blocks")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Partner]:
        return Partner.objects.annotate(block_count=Count("blocks", distinct=True))


@admin.register(PointBlock)
class BlockScreen(SetupScreen):
    list_display = [
        *("name", "status", "program", "owner", "sequence"),
        *("size", "left", "gauge", "runs_out"),
    ]
    list_filter = ["program", "partner", "active"]
    search_fields = ["name"]
    ordering = ["program__name", "-partner", "sequence", "end_date"]
    actions = None
    live = True
    kept_by = "entries"
    change_form_outer_before_template = "loyalty/block.html"
    when_empty = "There are no point blocks, so accruals are rejected. Add a program, then a block."
    size = number("points", "Points")
    left = number("remaining", "Remaining")

    def get_queryset(self, request: HttpRequest) -> QuerySet[PointBlock]:
        blocks = PointBlock.objects.select_related("program", "partner").with_balance()
        return outlook.with_pace(blocks)

    def export(self, rows: QuerySet[Any]) -> Export:
        return export_blocks(rows)

    def lock_for_editing(self, block: Any) -> None:
        PointBlock.objects.all().lock()

    def get_deleted_objects(self, rows: Any, request: HttpRequest) -> Any:
        if request.method == "POST":
            # Held until the deletion commits, so that no award can come in between.
            PointBlock.objects.all().lock()
        return super().get_deleted_objects(rows, request)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], **options: Any
    ) -> HttpResponse:
        # Read again, because a refused form has left its values on the instance.
        if shown := options.get("obj"):
            stored = self.get_queryset(request).get(pk=shown.pk)
            context |= {"stored": stored, **outlook.describe(stored)}
        return super().render_change_form(request, context, **options)

    @admin.display(description="State")
    def status(self, block: PointBlock) -> str:
        return outlook.state(block).badge

    @admin.display(ordering="partner__name")
    def owner(self, block: PointBlock) -> str:
        return block.partner.name if block.partner else "Host"

    @admin.display(description="Share left")
    def gauge(self, block: PointBlock) -> str:
        percent = block.remaining * 100 // block.points
        return gauge(percent, outlook.state(block).tone, "Points left")

    @admin.display(description="Runs out")
    def runs_out(self, block: PointBlock) -> Any:
        return outlook.run_out(block)

from console.kit.files.export import Export
from splitter.imports.exporting import columns_of
from splitter.imports.kind_registry import Kind, Only, register
from splitter.links.models import Cell, Row
from splitter.links.rules.cells import LISTED


@register
class Conflicts(Kind):
    name = "link-conflicts"
    label = "Conflicts of links"
    export_permission = "links.view_link"
    filters = {"link": "link__name"}

    def export_stored(self, only: Only) -> Export:
        cells = Cell.objects.filter(state__in=LISTED).order_by("link", "key", "field")
        headings = ["link", "id", "field", "theirs", "ours", "reason"]
        return columns_of(self.narrow(cells, only), headings, link="link__name", id="key")


@register
class BadRows(Kind):
    name = "link-bad-rows"
    label = "Bad rows of links"
    export_permission = "links.view_link"
    filters = Conflicts.filters

    def export_stored(self, only: Only) -> Export:
        rows = self.narrow(Row.objects.exclude(problem="").order_by("link", "key"), only)
        return columns_of(rows, ["link", "id", "problem"], link="link__name", id="key")

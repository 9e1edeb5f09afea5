from console.kit.files.export import Export
from splitter.engine.models import Run
from splitter.imports.exporting import columns_of, with_details
from splitter.imports.kind_registry import Kind, Only, register


@register
class Failures(Kind):
    name = "failures"
    label = "Failures"
    export_permission = "engine.view_failure"

    def export_run(self, run: Run, only: Only) -> Export:
        failures = self.narrow(with_details(run).failures.all(), only)
        return columns_of(failures, ["id", "error"], id="label")

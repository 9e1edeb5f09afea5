from collections.abc import Mapping

from console.kit.files.export import Export
from splitter.engine.models import Run
from splitter.imports.kind import Kind, register


@register
class Failures(Kind):
    name = "failures"
    label = "Failures"
    export_permission = "engine.view_failure"

    def export(self, run: Run | None, only: Mapping[str, str]) -> Export:
        failures = self.narrow(self.require_run(run).failures.all(), only)
        return Export(["id", "error"], failures.values_list("label", "error").iterator(5000))

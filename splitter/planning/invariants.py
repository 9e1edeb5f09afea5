from collections.abc import Iterator

from splitter.engine.invariant_registry import holds
from splitter.planning import storage
from splitter.planning.models import Cube, Value


def unlisted_values() -> Iterator[str]:
    for cube in Cube.objects.all():
        for name in cube.characteristics:
            if unlisted := storage.present([cube.shape], name).difference(Value.objects.of(name)):
                yield f"{name} {min(unlisted)} in {cube}"


holds("Master data holds every value that a fact has", unlisted_values)
holds(
    "No ended run holds a master lock",
    """SELECT run_id FROM planning_lock JOIN engine_run run ON run.id = run_id
       WHERE ended_at IS NOT NULL""",
)

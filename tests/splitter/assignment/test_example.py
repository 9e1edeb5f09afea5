from splitter.engine.models import Run
from tests.splitter.assignment import example
from tests.splitter.assignment.support import owners, totals
from tests.support.work import assert_invariants, command, exported, needs_shared


@needs_shared
def test_the_example_split_unsplit_and_reporting(cluster):
    cluster.start(local=2, b=2)
    command("apply_config", example.CONFIG)
    assert command(*example.IMPORT) == {"created": 25_900, "updated": 0, "unchanged": 0}
    fixed, expected = example.expected()
    split = [*example.DISTRIBUTE, "--configuration", "Align"]

    def check(run=None):
        rows = exported("assignments", run)
        assert totals(run, rows) == expected
        assert fixed.items() <= owners(run, rows).items()

    check(Run.objects.get(pk=command(*split, "--param", "reporting_mode=true")["id"]))
    assert exported("assignments") == []

    unsplit = command(*example.DISTRIBUTE, "--configuration", "None")
    assert len(unsplit["tasks"]) == 1
    check()
    assert command("runs", "undo", unsplit["id"])["counters"]["restored"] == 25_900

    run = command(*split)
    assert (run["state"], run["done"], run["counters"]["assigned"]) == ("succeeded", 25_900, 25_900)
    assert [task["server"] for task in run["tasks"]] == ["local"] * 6 + ["b"] * 4
    check()
    assert command(*split)["counters"]["changed"] == 0
    assert_invariants()

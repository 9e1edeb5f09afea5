import pytest
from django.core.management import CommandError, call_command

from console.kit.config import config_file
from splitter.engine.models import Job, Run, Server
from splitter.engine.runs.summary import find_run
from splitter.imports import kind_registry
from splitter.records.models import Record
from tests.splitter.assignment.support import rule, set_up, start
from tests.support.cluster import eventually, wait_for
from tests.support.work import add_items, add_one, assert_invariants, command, exported, values

WITH_RUN = {"failures", "assignment-changes"}


def everything(run):
    exports = {
        name: exported(name, run if name in WITH_RUN else None) for name in kind_registry.registry
    }
    return exports, config_file.dump()


def test_a_restore_brings_back_every_export_and_pauses_what_was_active(cluster, tmp_path):
    worker = cluster.start(a=1)
    set_up("id,n\n1,1.50\n=2,01730", rule("R", "ana"))
    Job.objects.create(name="J", component="add_one", schedule="0 0 1 1 *")
    assigned = wait_for(start())
    add_items(1000)
    active = add_one(sleep=0.2)
    eventually(lambda: find_run(active.pk).done)
    before = everything(assigned)
    command("backup", file := tmp_path / "a backup")
    assert file.stat().st_mode & 0o077 == 0
    wait_for(active)
    Record.objects.all().delete()

    with pytest.raises(CommandError, match="--overwrite"):
        command("restore", file)
    assert command("restore", file, "--overwrite") == {"paused": [active.pk], "held": []}
    assert everything(assigned) == before and Job.objects.get().next_at
    run = wait_for(active)
    assert (run.state, run.done) == ("paused", values()[1]) and run.done < 1000
    assert (command("runs", "resume", run.pk)["state"], values()) == ("succeeded", {1: 1000})
    assert worker.process.poll() is None and Server.objects.accepting().count() == 1
    assert_invariants()


def test_a_damaged_backup_changes_nothing_and_an_unused_installation_needs_no_flag(
    transactional_db, tmp_path
):
    add_items(50_000)
    command("backup", whole := tmp_path / "whole")
    (cut := tmp_path / "cut").write_bytes(whole.read_bytes()[:-5000])
    run = add_one()
    for file in (cut, __file__):
        with pytest.raises(CommandError, match="Nothing was changed"):
            command("restore", file, "--overwrite")
    assert (Run.objects.get(), values()) == (run, {0: 50_000})
    call_command("flush", interactive=False)
    command("restore", whole)
    assert values() == {0: 50_000}

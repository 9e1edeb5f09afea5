import os

import pytest

from console.kit.refusal import Refusal
from splitter.engine.request import Request
from splitter.engine.runs import control
from splitter.engine.runs.summary import notes
from splitter.engine.start import distribute_data
from splitter.imports import folder as module
from tests.support.work import exported, work

PARAMETERS = {"folder": "Inbox", "kind": "records", "set": {"object_type": "T"}, "quiet_seconds": 0}


@pytest.fixture
def folder(db, tmp_path, monkeypatch):
    monkeypatch.setenv("LOADSPLITTER_FOLDER_INBOX", str(tmp_path))
    return tmp_path


def sweep(**more):
    return work(distribute_data(Request("import_folder", parameters=PARAMETERS | more)))


def stored():
    return {row["id"]: row["v"] for row in exported("records")}


def test_files_are_imported_oldest_first_and_none_twice(folder):
    for time, (name, value) in enumerate([("z.csv", "old"), ("a.csv", "new")]):
        (folder / name).write_text(f"id,v\n1,{value}")
        os.utime(folder / name, (time, time))
    assert (sweep().counters()["files"], stored()) == (2, {"1": "new"})
    assert sweep().total == 0
    (folder / "z.csv").rename(folder / "copy.csv")
    assert "imported before, as z.csv" in exported("failures", sweep())[0]["error"]
    (folder / "a.csv").write_text("id,v\n1,newer")
    assert (sweep().total, stored()) == (1, {"1": "newer"})


def test_a_half_written_file_is_left_alone(folder, monkeypatch):
    for name in ("growing.csv", "a.csv.part", ".hidden.csv", "other.txt"):
        (folder / name).write_text("id,v\n1,half")
    (folder / "empty.csv").touch()
    with (folder / "stalled.csv").open("w") as stalled, monkeypatch.context() as patched:
        stalled.write("id,v\n2,half"), stalled.flush()
        patched.setattr(
            module.time, "sleep", lambda _: (folder / "growing.csv").write_text("id,v\n1,whole")
        )
        run = sweep(pattern="*.csv*", quiet_seconds=600)
        stalled.write(" no more")
    assert (run.total, notes(run)[0].count(".csv")) == (0, 3)
    assert (sweep(pattern="*.csv*").total, stored()) == (2, {"1": "whole", "2": "half no more"})


def test_a_bad_file_fails_alone_and_can_be_corrected(folder):
    (folder / "bad.csv").write_text("id,v\n,x")
    (folder / "good.csv").write_text("id,v\n1,x")
    run = sweep()
    assert (run.state, stored()) == ("partial", {"1": "x"})
    assert "Line 2, column “id”" in exported("failures", run)[0]["error"]
    (folder / "bad.csv").write_text("id,v\n2,yy")
    control.retry(run.pk)
    assert (work(run).state, stored(), sweep().total) == ("succeeded", {"1": "x", "2": "yy"}, 0)


def test_only_a_folder_that_the_environment_names_can_be_read(folder):
    with pytest.raises(Refusal, match="Unknown folder “/etc”"):
        sweep(folder="/etc")
    folder.rmdir()
    assert "cannot be read" in sweep().error

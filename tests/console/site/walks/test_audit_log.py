"""The audit log is whole."""

import csv
import io
from datetime import timedelta

from auditlog.models import LogEntry
from django.urls import reverse
from django.utils import timezone

from splitter.engine.agents import start_what_is_due
from splitter.engine.models import Chain, Job, Run
from splitter.engine.start import distribute_data
from tests.support.work import apply, work


def exported_log(client):
    content = client.get("/auditlog/logentry/export/?format=csv").getvalue().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(content)))


def test_an_entrys_page_is_titled_with_its_action(administrator):
    apply('jobs = [{ name = "a", component = "add_one" }]')
    run = distribute_data(Job.objects.get().request)
    entry = LogEntry.objects.get_for_object(run).get()
    page = administrator.get(reverse("admin:auditlog_logentry_change", args=[entry.pk])).text
    assert f"<h1>Start – {run}</h1>" in page and "Updated" not in page


def test_a_chains_processes_are_logged_as_whoever_started_it(transactional_db, administrator):
    def starters():
        rows = exported_log(administrator)
        return [row["who"] for row in rows if row["subject"].startswith("Run")][:2]

    apply("""
        jobs = [{ name = "a", component = "add_one" }]
        [[chains]]
        name = "C"
        schedule = "@daily"
        run_as = "administrator"
        processes = [{ job = "a" }, { job = "a", name = "b", on_success = ["a"] }]
    """)
    administrator.post(reverse("act_on_chain", args=[Chain.objects.get().pk]))
    work(Run.objects.get())
    assert starters() == ["administrator"] * 2

    Chain.objects.update(next_at=timezone.now() - timedelta(minutes=1))
    start_what_is_due("local")
    work(Run.objects.first())
    assert starters() == ["The schedule, as administrator"] * 2

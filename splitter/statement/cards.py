from django.contrib.auth.models import User
from django.urls import reverse

from console.kit.ui.dashboard_card import Card
from splitter.engine.models import Job, Server
from splitter.engine.models.server import LIVE
from splitter.statement.models import Contact


def cards(user: User) -> list[Card]:
    if not user.has_perms(["statement.view_contact", "engine.view_job"]):
        return []
    contacts = list(Contact.objects.filter(server__in=Server.objects.filter(LIVE).values("name")))
    jobs = Job.objects.filter(component__in=["statement", "table"]).count()
    if not (contacts or jobs):
        return []
    failed = [each for each in contacts if each.state == Contact.State.FAILED]
    figures: dict[str, object] = {
        "Jobs": jobs,
        "Data sources": len({each.source for each in contacts}),
        "Not reached": len(failed),
    }
    problems = [
        f"The data source {each.source} failed its last test on server {each.server}."
        for each in failed
    ]
    url = reverse("admin:statement_contact_changelist")
    return [Card("Table and SQL jobs", url, figures, problems)]

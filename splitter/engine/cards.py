from django.contrib.auth.models import User
from django.urls import reverse

from console.kit.ui.dashboard_card import Card
from splitter.engine.models import Chain, ChainRun, Job
from splitter.engine.routines import schedules


def cards(user: User) -> list[Card]:
    if not user.has_perms(["engine.view_job", "engine.view_chain"]):
        return []
    scheduled: list[Job | Chain] = [
        *Job.objects.exclude(schedule=""),
        *Chain.objects.exclude(schedule=""),
    ]
    figures: dict[str, object] = {
        "Active": sum(not each.schedule_paused for each in scheduled),
        "Paused": sum(each.schedule_paused for each in scheduled),
        "Chains running": ChainRun.objects.filter(ended_at=None).count(),
    }
    problems = [
        f"The schedule of {each} did not start it. {problem}"
        for each in scheduled
        if (problem := schedules.problem_of(each))
    ]
    return [Card("Schedules", reverse("admin:engine_job_changelist"), figures, problems)]

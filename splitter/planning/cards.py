from django.contrib.auth.models import User
from django.urls import reverse

from console.kit.ui.dashboard_card import Card
from splitter.engine.states import RunState
from splitter.planning.models import Cube, Lock, Sequence


def cards(user: User) -> list[Card]:
    if not (
        user.has_perms(["planning.view_sequence", "planning.view_lock"]) and Cube.objects.exists()
    ):
        return []
    figures: dict[str, object] = {
        "Sequences": Sequence.objects.count(),
        "Cubes": Cube.objects.count(),
        "Master locks": Lock.objects.count(),
    }
    paused = Lock.objects.filter(run__state=RunState.PAUSED).select_related("run__user")
    problems = [f"While it is paused, {lock} keeps its master lock." for lock in paused]
    return [Card("Planning", reverse("admin:planning_sequence_changelist"), figures, problems)]

from django.contrib.auth.models import User
from django.urls import reverse

from console.kit.ui.dashboard_card import Card
from splitter.assignment import store
from splitter.assignment.models import Person, Rule


def cards(user: User) -> list[Card]:
    if not user.has_perms(["assignment.view_rule", "assignment.view_person"]):
        return []
    if not (rules := Rule.objects.count()):
        return []
    loads = store.read_loads()
    limits = Person.objects.exclude(max_load=None).values_list("pk", "max_load")
    figures: dict[str, object] = {
        "Assignments": loads.total(),
        "Rules": rules,
        "At maximum load": sum(loads[pk] >= (most or 0) for pk, most in limits),
    }
    return [Card("Assignment", reverse("admin:assignment_person_changelist"), figures)]

from django.contrib.auth.models import User
from django.urls import reverse

from console.kit.ui.dashboard_card import Card
from splitter.links.models import Link
from splitter.links.sync.status import LinkStatus


def cards(user: User) -> list[Card]:
    links = [LinkStatus(each) for each in Link.objects.select_related("standing")]
    if not (links and user.has_perm("links.view_link")):
        return []
    figures: dict[str, object] = {
        "Links": len(links),
        "Conflicts": sum(each.conflicts for each in links),
        "Bad rows": sum(each.bad_rows for each in links),
    }
    problems = [
        f"The link {each.link} is not in step. {each.problem}" for each in links if each.problem
    ]
    return [Card("Links", reverse("admin:links_link_changelist"), figures, problems)]

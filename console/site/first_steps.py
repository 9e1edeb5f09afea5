"""What the dashboard suggests until the first work has been started."""

from dataclasses import dataclass

from django.contrib.auth.models import User
from django.urls import reverse

from splitter.assignment.models import Person, Rule
from splitter.engine.runs.summary import listed_runs
from splitter.links.models import Link
from splitter.records.models import Record
from splitter.statement.models import Contact


@dataclass(frozen=True)
class FirstStep:
    title: str
    text: str
    url: str
    is_done: bool = False


def first_steps(user: User) -> dict[str, list[FirstStep]]:
    """Gives the ways to begin that are open to the user, by their titles."""
    has_begun = listed_runs().exclude(component_name__in=["import", "link"]).exists()
    if has_begun or not user.has_perm("engine.start_run"):
        return {}
    own_tables = {"Work on your own tables": _on_tables()}
    ways = own_tables if user.has_perm("statement.write_sql") else {}
    return {**ways, "Assign the records of a file": _on_a_file()}


def _on_tables() -> list[FirstStep]:
    return [
        FirstStep(
            "Add a data source",
            "It is a PostgreSQL database of yours.",
            reverse("admin:statement_contact_changelist"),
            Contact.objects.filter(state=Contact.State.REACHED).exists(),
        ),
        FirstStep(
            "Start a table job",
            "Update, delete or archive rows, with a rehearsal and an undo.",
            reverse("distribute", query={"component": "table"}),
        ),
        FirstStep(
            "Or link a table",
            "Its rows become records, tickets, transactions, orders or facts.",
            reverse("admin:links_link_changelist"),
            Link.objects.exists(),
        ),
    ]


def _on_a_file() -> list[FirstStep]:
    return [
        FirstStep(
            "Import your records",
            "An Excel or CSV file, as it is.",
            reverse("upload"),
            Record.objects.exists(),
        ),
        FirstStep(
            "Add the people",
            "They get the records.",
            reverse("admin:assignment_person_changelist"),
            Person.objects.exists(),
        ),
        FirstStep(
            "Write a rule",
            "It says who gets which.",
            reverse("admin:assignment_rule_changelist"),
            Rule.objects.exists(),
        ),
        FirstStep(
            "Distribute Data",
            "Start the run, and watch.",
            reverse("distribute", query={"component": "assignment"}),
        ),
    ]

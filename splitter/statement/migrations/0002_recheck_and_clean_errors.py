from collections.abc import Callable
from typing import Any

from django.db import migrations
from django.db.models import Q

from console.kit.refusal import Refusal
from splitter.sources.receipts import stored_errors
from splitter.sources.sql import text
from splitter.sources.sql.changes import changes_of
from splitter.sources.sql.obstacles import require_askable
from splitter.sources.sql.question import Question


def can_be_asked_again(parameters: dict[str, Any]) -> bool:
    # Today's code on purpose: a stored job must be exempt exactly if it would now be refused.
    try:
        changes = changes_of(text.statement(parameters["statement"]))
        require_askable(Question(text.selection(parameters["select"]), changes))
    except Refusal:
        return False
    return True


def set_recheck(apps: Any, _: Any) -> None:
    for job in apps.get_model("engine", "Job").objects.filter(component="statement"):
        if not can_be_asked_again(job.parameters):
            job.parameters["recheck"] = False
            job.save(update_fields=["parameters"])
    runs = runs_on_sources(apps).filter(component_name__in=["statement", "rehearsal"])
    for run in runs.iterator(100):
        if not can_be_asked_again(run.frozen):
            run.frozen["recheck"] = run.request_data["parameters"]["recheck"] = False
            run.save(update_fields=["frozen", "request_data"])


def clean_errors(apps: Any, _: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model(name).objects

    runs, clean = runs_on_sources(apps).values("pk"), stored_errors.clean_message
    failed = rows("engine.Failure").filter(kind="row")
    rewrite(failed.filter(run__in=runs), "error", stored_errors.clean_failure)
    # A user's component on the console's own database has leaked rows in the same way.
    rewrite(failed.filter(error__regex=stored_errors.ROW_DETAIL), "error", clean)
    for name, field, on_a_source in [
        ("engine.Run", "error", Q(pk__in=runs)),
        ("engine.Event", "message", Q(run__in=runs)),
        ("engine.Task", "waiting", Q(run__in=runs)),
        ("engine.ProcessRun", "error", Q(run__in=runs)),
        ("kit.Notification", "body", Q(body__contains="The selection failed")),
    ]:
        has_a_row = Q(**{f"{field}__regex": stored_errors.ROW_DETAIL})
        rewrite(rows(name).filter(on_a_source | has_a_row), field, clean)
    for step in rows("engine.Step").filter(run__component_name="rehearsal").iterator(100):
        for place, warning in enumerate(step.context["warnings"]):
            if "The first is " in warning:
                lead, colon, error = warning.partition(": ")
                step.context["warnings"][place] = lead + colon + stored_errors.clean_failure(error)
        step.save(update_fields=["context"])


def runs_on_sources(apps: Any) -> Any:
    runs = apps.get_model("engine", "Run").objects
    return runs.filter(frozen__has_keys=["source", "safe_to_repeat", "max_replica_lag"])


def rewrite(rows: Any, field: str, clean: Callable[[str], str]) -> None:
    for pk, stored in rows.values_list("pk", field).iterator(5000):
        if (cleaned := clean(stored)) != stored:
            rows.model.objects.filter(pk=pk).update(**{field: cleaned})


class Migration(migrations.Migration):
    dependencies = [
        ("statement", "0001_initial"),
        ("engine", "0004_fill_in_earlier_runs"),
        ("kit", "0001_initial"),
    ]

    operations = [migrations.RunPython(set_recheck), migrations.RunPython(clean_errors)]

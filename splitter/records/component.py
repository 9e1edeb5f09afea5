"""The base of components whose keys are records: a step for each object type of the request."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from console.kit import sql
from console.kit.batches import batched
from console.kit.refusal import Refusal, quote, some
from console.kit.section import within
from console.kit.wording import counted
from splitter.engine import ledger, takeover
from splitter.engine.component import Component, Selection
from splitter.engine.models import Run, Step
from splitter.engine.request import Request, Target
from splitter.records import clause, where
from splitter.records.models import ObjectType, Record, StagedRow


class RecordComponent(Component):
    unit = "records"
    takes_object_types = True
    object_type_parameters: Sequence[str] = ()
    """The parameters that Distribute Data asks for once for each object type."""

    def freeze_target(self, object_type: ObjectType, parameters: dict[str, Any]) -> dict[str, Any]:
        """Whatever else the step for this object type must keep from the run's start."""
        return {}

    def check(self, request: Request) -> None:
        if not (request.object_types or request.mode == "read"):
            raise Refusal("Choose at least one object type.", "object_types")
        if request.request_id and not request.mode:
            raise Refusal("A job with a request id needs an explicit mode.", "mode")
        self.parameters(request.parameters)
        for target in request.object_types:
            self.parameters({**request.parameters, **target.parameters})
            clause.parse(target.where, target.name)

    def repeats(self, run: Run) -> int:
        return sum(
            self.selected(run, self.target(step)).filter(pk__in=takeover.done_by(step)).count()
            for step in run.steps.all()
        )

    def freeze(self, request: Request) -> dict[str, Any]:
        staged = StagedRow.objects.filter(request_id=request.request_id)
        if request.request_id and not request.mode and staged.exists():
            raise Refusal(
                f"Rows are already staged under {quote(request.request_id)}. Choose the mode: "
                "read to process them, or write to replace them.",
                "mode",
            )
        reading = request.mode == "read"
        if reading and not request.request_id:
            raise Refusal("Read mode needs the request id of the staged rows.", "request_id")
        if not (request.object_types or reading):
            raise Refusal("Choose at least one object type.", "object_types")
        self.parameters(request.parameters)
        staged_types = ObjectType.objects.filter(
            Exists(staged.filter(object_type__iexact=OuterRef("name")))
        )
        targets = request.object_types or [Target(each.name) for each in staged_types]
        frozen = [self._freeze(target, request) for target in targets]
        if len({target["id"] for target in frozen}) < len(frozen):
            raise Refusal(
                "An object type is listed twice. Join its clauses with OR.", "object_types"
            )
        return {"targets": frozen}

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        names = some([target["name"] for target in frozen["targets"]], 4)
        return f"{self.label or self.name}: {names or request.request_id}"

    def next_step(self, run: Run) -> Selection | None:
        targets, number = run.frozen["targets"], run.steps.count()
        if number == 0 and run.request.mode == "read":
            _report_unknown(run)
        if number >= len(targets):
            return None
        records = self.selected(run, targets[number])
        if run.request.request_id and run.request.mode != "read":
            records = _stage(run, targets[number], records, first=number == 0)
        label = targets[number]["name"]
        return Selection(label, records.values("pk"), {"target": number}, of=len(targets))

    def selected(self, run: Run, target: dict[str, Any]) -> QuerySet[Record]:
        object_type = ObjectType.objects.filter(pk=target["id"]).first()
        if object_type is None:
            return Record.objects.none()
        records = where.select(object_type, target["where"])
        if undone := takeover.left_undone(run, target["name"], "bigint"):
            records = records.filter(pk__in=undone)
        if run.request.mode == "read":
            records = records.filter(key__in=_staged(run, target).values("key"))
        return records

    def target(self, step: Step) -> dict[str, Any]:
        """The step's object type (`id`, `name`), `where` and `parameters`."""
        return step.run.frozen["targets"][step.context["target"]]

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict(Record.objects.filter(pk__in=keys).values_list("pk", "key"))

    def _freeze(self, target: Target, request: Request) -> dict[str, Any]:
        object_type = ObjectType.objects.find(target.name)
        with within(object_type.name):
            where.select(object_type, target.where)
            parameters = self.parameters({**request.parameters, **target.parameters})
            return {
                "id": object_type.pk,
                "name": object_type.name,
                "where": target.where,
                "parameters": parameters,
                **self.freeze_target(object_type, parameters),
            }


def _staged(run: Run, target: dict[str, Any]) -> QuerySet[StagedRow]:
    rows = StagedRow.objects.filter(request_id=run.request.request_id)
    return rows.filter(object_type__iexact=target["name"])


def _stage(
    run: Run, target: dict[str, Any], records: QuerySet[Record], first: bool
) -> QuerySet[Record]:
    """Keeps the selection under the request id, where a later request can read it."""
    request_id = run.request.request_id
    sql.lock(f"staging {request_id}")
    (StagedRow.objects.filter(request_id=request_id) if first else _staged(run, target)).delete()
    if records.query.is_empty():
        return records
    query, parameters = records.values("key").query.sql_with_params()
    sql.execute(
        f"""INSERT INTO staged_row (request_id, object_type, id)
            SELECT %s, %s, * FROM ({query}) AS ids""",
        [request_id, target["name"], *parameters],
    )
    return Record.objects.filter(
        object_type=target["id"], key__in=_staged(run, target).values("key")
    )


def _report_unknown(run: Run) -> None:
    rows = StagedRow.objects.filter(request_id=run.request.request_id)
    if not rows.exists():
        run.note(f"No rows are staged under {quote(run.request.request_id)}.")
    requested = {target["id"] for target in run.frozen["targets"]}
    for name in rows.order_by("object_type").values_list("object_type", flat=True).distinct():
        object_type = ObjectType.objects.filter(name__iexact=name).first()
        if object_type and object_type.pk not in requested:
            run.note(
                f"The staged rows of {object_type} are left out: the request does not list it."
            )
            continue
        known = Record.objects.filter(object_type=object_type, key=OuterRef("key"))
        unknown = rows.filter(~Exists(known), object_type=name).order_by("key")
        keys = unknown.values_list("key", flat=True).distinct().iterator(5000)
        count, examples = 0, list[str]()
        for batch in batched(keys, 5000):
            ledger.list_skipped(run, dict.fromkeys(batch, f"Unknown id: no {name} has it."))
            count, examples = count + len(batch), examples or batch[:10]
        if count:
            listed = ", ".join(map(quote, examples)) + ", …" * (count > len(examples))
            run.note(f"{counted(count, f'unknown {name} id')} staged: {listed}.")

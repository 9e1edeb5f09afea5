"""The base of components whose keys are records: a step for each object type of the request."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from django.db.models import BooleanField, Exists, OuterRef, QuerySet
from django.db.models.expressions import RawSQL

from console.kit import sql
from console.kit.batches import batched
from console.kit.config.section import within
from console.kit.refusal import Refusal, quote
from console.kit.wording import counted
from splitter.engine.chunks import results, takeover
from splitter.engine.component import Component, Context, Selection, cleaned
from splitter.engine.inputs import Inputs
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import OPTIONAL_KEYS, Request, Target
from splitter.records.frozen import FrozenTarget, RecordSettings, TargetStep
from splitter.records.models import ObjectType, Record, StagedRow

S = TypeVar("S", bound=RecordSettings)


class RecordComponent(Component[S]):
    unit = "records"
    request_keys = OPTIONAL_KEYS
    object_type_parameters: Sequence[str] = ()
    """The parameters that Distribute Data asks for once for each object type."""

    def parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Refuses wrong parameters, or returns them as the run keeps them."""
        return cleaned(self.form, given)

    def with_inputs(self, request: Request, inputs: Inputs) -> Request:
        """Those that a WHERE clause names become its values, and the others parameters."""
        from splitter.records import clause

        targets, named = [], set()
        for target in request.object_types:
            where, names = clause.with_inputs(target.where, target.name, inputs)
            own = {name: each for name, each in target.parameters.items() if name not in inputs}
            targets.append(Target(target.name, where, own))
            named |= names
        fields = self.form.base_fields
        if request.take_over:
            named |= inputs.keys()  # The earlier run's clauses hold their values already.
        others = {name: inputs[name] for name in inputs if name in fields or name not in named}
        return super().with_inputs(replace(request, object_types=targets), others)

    def count_keys(self, context: Context[S]) -> int:
        return sum(self.selected(context.run, each).count() for each in context.settings.targets)

    def check(self, request: Request) -> None:
        from splitter.records import clause

        if not (request.object_types or request.mode == "read"):
            raise Refusal("Choose at least one object type.", "object_types")
        if request.request_id and not request.mode:
            raise Refusal("A job with a request id needs an explicit mode.", "mode")
        self.parameters(request.parameters)
        for target in request.object_types:
            self.parameters({**request.parameters, **target.parameters})
            clause.parse(target.where, target.name)

    def repeats(self, run: Run) -> int:
        family, total = run.last_successor().lineage(), 0
        for target in RecordSettings.of(run).targets:
            if done := takeover.done_in(family, target.subject, "bigint"):
                total += _matching(run, target).filter(pk__in=done).count()
        return total

    def freeze_targets(self, request: Request) -> RecordSettings:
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
        if len({target.id for target in frozen}) < len(frozen):
            raise Refusal(
                "An object type is listed twice. Join its clauses with OR.", "object_types"
            )
        return RecordSettings(targets=frozen, staged_under=request.request_id if reading else "")

    def next_step(self, context: Context[S]) -> Selection | None:
        run, targets = context.run, context.settings.targets
        number = run.steps.count()
        if number == 0 and run.request.mode == "read":
            _report_unknown(run, targets)
        if number >= len(targets):
            return None
        records = self.selected(run, targets[number])
        if run.request.request_id and run.request.mode != "read":
            records = _stage(run, targets[number], records, first=number == 0)
        target, keys = targets[number], records.values("pk")
        return Selection(
            target.name, keys, TargetStep(target=number), of=len(targets), subject=target.subject
        )

    def selected(self, run: Run, target: FrozenTarget) -> QuerySet[Record]:
        """Finds the records that the run is to do."""
        records = _matching(run, target)
        if done := takeover.done_before(run, target.subject, "bigint"):
            # NOT IN would read all the done keys again for each record.
            rest = f"SELECT id FROM records_record WHERE object_type_id = %s EXCEPT ({done.sql})"
            records = records.filter(pk__in=RawSQL(rest, [target.id, *done.params]))
        return records

    def unmatched(self, context: Context[S], keys: Keys, lock: bool = True) -> list[str]:
        """Finds the keys of the records that have stopped matching the step's WHERE clause.

        The lock keeps the others from changing until the chunk is saved.
        """
        target = self.target(context)
        object_type = target.where.strip() and ObjectType.objects.filter(pk=target.id).first()
        if not object_type:
            return []
        in_chunk = RawSQL("id = ANY(%s::bigint[])", [keys.literal], BooleanField())
        records = Record.objects.filter(in_chunk).order_by("pk")
        if lock:
            records = records.select_for_update(no_key=True)
        present = list(records.values_list("pk", flat=True))
        matching = _select(object_type, target.where).filter(in_chunk).order_by()
        still = set(matching.values_list("pk", flat=True))
        return [str(pk) for pk in present if pk not in still]

    def target(self, context: Context[S]) -> FrozenTarget:
        return context.settings.targets[context.details(TargetStep).target]

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict(Record.objects.filter(pk__in=keys).values_list("pk", "key"))

    def _freeze(self, target: Target, request: Request) -> FrozenTarget:
        object_type = ObjectType.objects.find(target.name)
        with within(object_type.name):
            _select(object_type, target.where)
            parameters = self.parameters({**request.parameters, **target.parameters})
        return FrozenTarget(
            id=object_type.pk, name=object_type.name, where=target.where, parameters=parameters
        )


def _select(object_type: ObjectType, clause: str) -> QuerySet[Record]:
    from splitter.records import where

    return where.select(object_type, clause)


def _matching(run: Run, target: FrozenTarget) -> QuerySet[Record]:
    object_type = ObjectType.objects.filter(pk=target.id).first()
    if object_type is None:
        return Record.objects.none()
    records = _select(object_type, target.where)
    if run.request.mode == "read":
        rows = staged_rows(run.request.request_id, target.name)
        records = records.filter(key__in=rows.values("key"))
    return records


def staged_rows(request_id: str, object_type: str) -> QuerySet[StagedRow]:
    return StagedRow.objects.filter(request_id=request_id, object_type__iexact=object_type)


def _stage(
    run: Run, target: FrozenTarget, records: QuerySet[Record], first: bool
) -> QuerySet[Record]:
    """Keeps the selection under the request id, where a later request can read it."""
    request_id = run.request.request_id
    sql.lock(f"staging {request_id}")
    own = staged_rows(request_id, target.name)
    (StagedRow.objects.filter(request_id=request_id) if first else own).delete()
    if records.query.is_empty():
        return records
    query, parameters = records.values("key").query.sql_with_params()
    sql.execute(
        f"""INSERT INTO staged_row (request_id, object_type, id)
            SELECT %s, %s, * FROM ({query}) AS ids""",
        [request_id, target.name, *parameters],
    )
    return Record.objects.filter(object_type=target.id, key__in=own.values("key"))


def _report_unknown(run: Run, targets: Sequence[FrozenTarget]) -> None:
    rows = StagedRow.objects.filter(request_id=run.request.request_id)
    if not rows.exists():
        run.note(f"No rows are staged under {quote(run.request.request_id)}.")
    requested = {target.id for target in targets}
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
            results.list_skipped(run, dict.fromkeys(batch, f"Unknown id: no {name} has it."))
            count, examples = count + len(batch), examples or batch[:10]
        if count:
            listed = ", ".join(map(quote, examples))
            if count > len(examples):
                listed += ", …"
            run.note(f"{counted(count, f'unknown {name} id')} staged: {listed}.")

"""The component `table`: updates, deletes or archives the rows of a table that is named."""

from django.contrib.auth.models import User

from console.kit.refusal import Refusal
from splitter.engine.chunks import takeover
from splitter.engine.component import Context, Group, Selection, cleaned
from splitter.engine.inputs import Inputs
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.sources.frozen import SourceStep
from splitter.sources.input_values import require_declared
from splitter.sources.receipts import own_tables
from splitter.sources.schema import catalog
from splitter.sources.selections.selected import Selected
from splitter.sources.session import Session
from splitter.sources.source_component import Examined, require_source
from splitter.sources.tables import examining, kept
from splitter.sources.tables.component import OnTable, create_archive
from splitter.sources.tables.frozen import TableSettings, TableStep
from splitter.sources.tables.removing import Removing
from splitter.sources.tables.updating import Updating
from splitter.sources.work import Work
from splitter.statement.table import undo
from splitter.statement.table.forms import TableParameters


class TableJob(OnTable[TableSettings]):
    name = "table"
    label = "Table job"
    group = Group.ON_A_SOURCE
    summary = "Update, delete or archive the rows of a table, with a rehearsal and an undo."
    form = TableParameters
    settings_type = TableSettings
    chunk_size = 25_000
    sizes_itself = True
    moved_counter = "rows_affected"
    permission = "statement.write_sql"
    panel = "statement/table_panel.html"
    folded_fields = ("configuration", *OnTable.folded_fields)
    proposed = {"action": "update", "undo_days": 7}
    work_panel = "statement/table_work.html"
    fields_panel = "statement/table_fields.html"
    form_panel = "statement/form_panel.html"

    def with_inputs(self, request: Request, inputs: Inputs) -> Request:
        given = cleaned(self.form, request.parameters)
        require_declared([given["where"], *given["set"].values()], inputs, has_ids=False)
        return request

    def freeze(self, request: Request) -> TableSettings:
        settings = super().freeze(request)
        require_source(settings.source)
        if settings.to_source:
            require_source(settings.to_source, "to_source")
        return settings

    def begin(self, run: Run, user: User | None, *, again: bool, confirmed: bool) -> None:
        for each in run.lineage():
            if later := each.undone_by():
                raise takeover.Impossible(
                    f"Run {later.pk} undoes run {each.pk}, so doing only the rest would leave "
                    "rows out. Start a new run."
                )
        action = TableSettings.of(run).action
        for earlier in [] if again else run.lineage()[1:]:
            if TableSettings.of(earlier).action != action and takeover.count_done([earlier]):
                raise takeover.Impossible(f"{earlier} did not {action} its rows.")

    def next_step(self, context: Context[TableSettings]) -> Selection | None:
        selection = super().next_step(context)
        _require_not_undone(context)
        return selection

    def examine(self, context: Context[TableSettings]) -> Examined:
        examined = examining.examine(context)
        assert isinstance(examined.step, TableStep)
        _require_same_keys(context.run, examined.step)
        return examined

    def selection_for(self, context: Context[TableSettings]) -> Selection:
        selection = super().selection_for(context)
        if context.settings.action != "update":
            # What an earlier run has removed is not selected. A row with its key is another row.
            selection.subject = f"Rows removed by {context.run.uuid}"
        return selection

    def prepare_tables(self, context: Context[TableSettings], step: SourceStep) -> None:
        super().prepare_tables(context, step)
        if context.settings.undo_days:
            session = Session.of(context)
            own_tables.prepare(session.connection, session.source, [own_tables.KEPT])

    def prepare_archive(self, context: Context[TableSettings], step: SourceStep) -> None:
        if context.settings.action == "archive":
            create_archive(context)

    def work_for(self, context: Context[TableSettings], step: SourceStep) -> Work:
        assert isinstance(step, TableStep)
        _require_not_undone(context)
        return (Updating if context.settings.action == "update" else Removing)(context, step)

    def selected_again(self, session: Session, seconds: float) -> Selected:
        settings = TableSettings.of(session.run)
        with session.transaction():
            table = catalog.named(session.connection, settings.table)
        return Selected(session, examining.selection_of(table, settings), session.inputs, seconds)

    def purge(self, run: Run) -> None:
        if TableSettings.of(run).undo_days:
            with Session(run) as session:
                if run.uuid in kept.runs(session.connection):
                    kept.remove(session.connection, run.uuid)
        super().purge(run)

    def undo(self, run: Run) -> Request:
        if problem := undo.obstacle(run):
            raise Refusal(problem)
        return undo.request_for(run)


def _require_not_undone(context: Context[TableSettings]) -> None:
    """Asks the source, because a restore makes the console forget an undo."""
    session = Session.of(context)
    for run in [] if context.is_rehearsal else context.run.lineage():
        if TableSettings.of(run).undo_days:
            with session.transaction():
                if kept.count_restored(session.connection, run.uuid):
                    raise Refusal(
                        f"The source shows that run {run.pk} has been undone, so doing only the "
                        "rest would leave rows out. Start a new run."
                    )


def _require_same_keys(run: Run, step: TableStep) -> None:
    """Refuses a take-over whose keys do not mean the same rows as those that are done."""
    for earlier in Step.objects.filter(run__in=run.lineage()[1:], tasks__done__gt=0).distinct():
        before = TableStep.model_validate(earlier.context)
        if (before.table, before.key) != (step.table, step.key):
            raise Refusal(
                f"Run {earlier.run_id} was about {before.table} by {', '.join(before.key)}, and "
                f"this is about {step.table} by {', '.join(step.key)}, so their keys do not mean "
                "the same rows."
            )

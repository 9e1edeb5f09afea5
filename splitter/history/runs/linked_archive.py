"""Archives linked orders together with their real rows, through a table job's archive.

The console commits first. So a row never leaves the table while its order is still in history,
where a sync would take it for deleted. An archived order whose row has stayed is found again by
the next run.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.db.models.expressions import RawSQL

from console.kit import sql
from console.kit.lookups import Among
from console.kit.refusal import Refusal
from splitter.engine.component import Context, Result, Selection
from splitter.engine.keys import Keys
from splitter.engine.models import Step
from splitter.engine.request import Request
from splitter.history import store
from splitter.history.frozen import ArchiveSettings
from splitter.history.models import Order
from splitter.history.runs import archive
from splitter.history.runs.order_component import index_of
from splitter.links.frozen import Definition
from splitter.links.models import Link
from splitter.links.sync.mirror import Mirror
from splitter.links.tables.keys import keys_of
from splitter.links.tables.linked_table import MODULUS, LinkedTable, reading_in_a_run
from splitter.sources.connections import OFFER
from splitter.sources.frozen import SourceStep
from splitter.sources.source_component import require_source
from splitter.sources.tables import examining
from splitter.sources.tables.component import OnTable, create_archive
from splitter.sources.tables.frozen import TableSettings, TableStep
from splitter.sources.tables.removing import Removing
from splitter.sources.tables.table_work import keys_from

CHANGED = (
    "Its rows are not as the index holds them. Sync the link and the index, then archive again."
)


class LinkedArchiveSettings(ArchiveSettings, TableSettings):
    link_id: int
    definition: Definition

    @property
    def needs(self) -> list[str]:
        sources = [OFFER + name for name in (self.source, self.to_source) if name]
        return [*super().needs, *sources]


class ArchiveLinked(OnTable[LinkedArchiveSettings]):
    """It stands in for `archive_orders`. Its keys are orders, which need not all be linked."""

    name = archive.LINKED
    label = archive.Archive.label
    form = archive.ArchiveParameters
    settings_type = LinkedArchiveSettings
    listed = can_be_rehearsed = False
    sizes_itself = True
    unit = "orders"
    moved_counter = "rows_affected"
    panel = archive.Archive.panel

    def freeze(self, request: Request) -> LinkedArchiveSettings:
        own = archive.Archive().freeze(request)
        link = _only_link(own.enterprise)
        to_source = "" if link.to_source == link.source else link.to_source
        for source in filter(None, [link.source, to_source]):
            require_source(source)
        return LinkedArchiveSettings(
            **own.model_dump(),
            **link.all_limits(),
            source=link.source,
            table=link.table,
            action="archive",
            children=link.children,
            to_schema=link.to_schema or "archive",
            to_source=to_source,
            link_id=link.pk,
            definition=link.definition,
        )

    def selection_for(self, context: Context[LinkedArchiveSettings]) -> Selection:
        settings, due = context.settings, archive.checked_and_due(context)
        examined = examining.examine(context)
        for warning in examined.warnings:
            context.run.note(warning)
        table = context.state(_linked_table)
        mirror = Mirror.of(settings.link_id, table)
        still_linked = f"""
            SELECT link_pk FROM ({table.stored.query(only=table.linkage.meant_to_go)}) AS archived
            JOIN links_row USING (key) WHERE {mirror.of_link}""".replace("%", "%%")
        orders = Order.objects.filter(
            Q(pk__in=due.values("pk")) | Q(pk__in=RawSQL(still_linked, [])),
            enterprise=settings.enterprise,
            order_date__lt=settings.before,
        )
        return Selection("Staged orders", orders.values("pk"), examined.step)

    def prepare_archive(self, context: Context[LinkedArchiveSettings], step: SourceStep) -> None:
        create_archive(context)

    def work_for(self, context: Context[LinkedArchiveSettings], step: SourceStep) -> "Moving":
        assert isinstance(step, TableStep)
        return Moving(context, step)

    def describe(self, step: Step, keys: list[Any]) -> Mapping[Any, str]:
        return store.ids_of(keys)


class Moving(Removing):
    def __init__(self, context: Context[LinkedArchiveSettings], step: TableStep) -> None:
        super().__init__(context, step)
        self.linked = context.state(_linked_table)
        self.needs_exact_texts = True
        self._keys: dict[int, str] = {}
        """The link's key of each order that is ready, and linked."""
        self._hashes: dict[str, int] = {}
        self._left: set[int] = set()

    @transaction.atomic
    def do(self, keys: Keys) -> Result:
        self.context.prove()
        ready = self._hold(keys)
        result = super().do(keys)
        done = set(keys[: keys.size - result.left]) - self._left - result.failed.keys()
        archived = sql.execute(archive.MOVE, [sql.array(done & ready), self.settings.before])
        passed = {"no_longer_staged": count} if (count := len(done - ready)) else {}
        return replace(result, counters={**result.counters, "archived": archived, **passed})

    def apply(self, keys: Keys) -> Result:
        """Moves the rows of those orders that are, under their locks, as they were last read."""
        orders = {self._keys[pk]: pk for pk in keys if pk in self._keys}
        if not orders:
            return Result()
        rows, hashes = defaultdict(list), defaultdict[str, int](int)
        for key, row, hash in self.connection.execute(
            f"""SELECT {self.linked.key_text}, {self.key_text}, {self.linked.hash}
                {self.linked.rows(keys_of(list(orders)))} FOR UPDATE"""
        ):
            rows[key].append(row)
            hashes[key] += hash
        same = {key for key in rows if hashes[key] % MODULUS == self._hashes.get(key)}
        self._left |= {pk for key, pk in orders.items() if key not in same}
        changed = store.ids_of([orders[key] for key in rows.keys() - same])
        result = Result(skipped=dict.fromkeys(changed.values(), CHANGED))
        if same:
            result += super().apply(
                keys_from([row for key in same for row in rows[key]], self.key_type)
            )
        return result

    def _hold(self, keys: Keys) -> set[int]:
        """Keeps syncs and imports from changing the orders. Returns those that are ready."""
        mirror = Mirror.of(self.settings.link_id, self.linked)
        mirror.take_up_edits()
        found = sql.fetch(self.linked.stored.query(only=f"link_pk = ANY('{keys.literal}')"))
        known = mirror.lock(link_keys := keys_of([key for key, _ in found]))
        store.hold_imports()
        indexed = store.indexed().filter(Among(keys.literal))
        archive.require_held(index_of(self.settings), indexed)
        ready = set(
            indexed.filter(order_date__lt=self.settings.before).values_list("pk", flat=True)
        )
        self._keys = {pk: key for key, pk in found if pk in ready and key in known}
        # What is stored of a bad row is older than its hash.
        hashes = mirror.hashes(link_keys).items()
        self._hashes = {key: hash for key, hash in hashes if not known[key].problem}
        self._left = set()
        return ready


def _only_link(enterprise: str) -> Link:
    links = archive.links_that_move(enterprise)
    if len(links) != 1:
        names = " and ".join(link.name for link in links) or "no link"
        raise Refusal(
            f"Archiving moves the rows of one link, and {names} would move orders of {enterprise}. "
            "Give each link its enterprise in set, or take the archive out of all but one."
        )
    return links[0]


def _linked_table(context: Context[LinkedArchiveSettings]) -> LinkedTable:
    return LinkedTable(context.settings.definition, partial(reading_in_a_run, context))

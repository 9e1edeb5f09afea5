"""Notes what an upload or a user changes of linked data, so that the next sync reads it again."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db.models import QuerySet
from django.db.models.signals import pre_delete, pre_save
from django.dispatch import receiver

from console.kit import sql
from console.kit.sql import literal
from splitter.imports import kind_registry
from splitter.imports.kind_registry import Kind, about_to_load
from splitter.links.linkage import Linkage, linkages
from splitter.links.models import Change, Link
from splitter.links.tables.keys import Key
from splitter.links.tables.stored import Stored
from splitter.records.models import Attribute, Record

_is_by_a_link = ContextVar("is_by_a_link", default=False)


@contextmanager
def by_a_link() -> Iterator[None]:
    token = _is_by_a_link.set(True)
    try:
        yield
    finally:
        _is_by_a_link.reset(token)


def note(kind: str, ids: str) -> None:
    """Takes SQL for the ids. Call it before they are stored, in the same transaction."""
    for link in taking_in(kind):
        linkage = linkages()[kind](kind_registry.find(kind))
        if not (linkage.restores_edited and link.standing.key_fields[:1] == [kind]):
            continue
        if linkage.restores_deleted and Change.objects.filter(link=link, is_deletion=True).exists():
            # Or one that is added again would pass for the same, and its owner for taken away.
            forget_deleted(link.pk, _stored(link, linkage))
        sql.execute(
            f"INSERT INTO links_edit (link_id, stored_id) SELECT {link.pk}, * FROM ({ids}) AS ids"
        )


def note_one(kind: str, id: str) -> None:
    if not _is_by_a_link.get():
        note(kind, f"SELECT {literal(id)}")


def forget_deleted(link_id: int, stored: Stored) -> None:
    """Forgets the keys whose stored rows someone has deleted, so that they come in as new ones."""
    _forget(
        link_id,
        f"""SELECT key FROM links_row WHERE link_id = {link_id} AND generation IS NOT NULL
            EXCEPT SELECT key FROM ({stored.query()}) AS stored""",
    )


def forget_made_anew(links: Sequence[Link], linkage: Linkage, pks: Collection[int]) -> None:
    """Does the same for rows that another link has added before these could notice a deletion."""
    for link in links:
        has_read = link.standing.key_fields[:1] == [linkage.name]
        if has_read and Change.objects.filter(link=link, is_deletion=True).exists():
            added = _stored(link, linkage).query(only=f"link_pk = ANY('{sql.array(pks)}')")
            _forget(link.pk, f"SELECT key FROM ({added}) AS added")


def taking_in(kind: str) -> QuerySet[Link]:
    return Link.objects.filter(kind=kind, direction=Link.Direction.IN).select_related("standing")


def _stored(link: Link, linkage: Linkage) -> Stored:
    return Stored(Key(linkage, *link.standing.key_fields[1:]), "UTC")


def _forget(link_id: int, keys: str) -> None:
    of_link = f"link_id = {link_id}"
    sql.execute(
        f"""WITH deleted AS (
                DELETE FROM links_row WHERE {of_link} AND key = ANY(ARRAY({keys})) RETURNING key)
            DELETE FROM links_cell WHERE {of_link} AND key IN (TABLE deleted)"""
    )


@receiver(about_to_load)
def _note_an_upload(kind: Kind, **_: Any) -> None:
    note(kind.name, "SELECT id FROM import_rows")


@receiver(pre_save, sender=Record)
def _note_a_record(instance: Record, **_: Any) -> None:
    note_one("records", instance.key)


@receiver(pre_delete, sender=Attribute)
def _note_a_lost_attribute(instance: Attribute, **_: Any) -> None:
    of_its_type = f"object_type_id = {instance.object_type_id}"
    note("records", f"SELECT key FROM records_record WHERE {of_its_type}")

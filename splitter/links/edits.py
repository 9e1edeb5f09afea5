"""Notes what an upload or a user changes of linked data, so that the next sync reads it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db.models.signals import pre_delete, pre_save
from django.dispatch import receiver

from console.kit import sql
from console.kit.sql import literal
from splitter.imports import kind_registry
from splitter.imports.kind_registry import Kind, about_to_load
from splitter.links.linkage import linkages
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
    links = Link.objects.filter(kind=kind, direction=Link.Direction.IN).select_related("standing")
    for link in links:
        linkage = linkages()[kind](kind_registry.find(kind))
        if not (linkage.restores_edited and link.standing.key_fields[:1] == [kind]):
            continue
        if linkage.restores_deleted and Change.objects.filter(link=link, is_deletion=True).exists():
            # Or one that is added again would pass for the same, and its owner for taken away.
            forget_deleted(link.pk, Stored(Key(linkage, *link.standing.key_fields[1:]), "UTC"))
        sql.execute(
            f"INSERT INTO links_edit (link_id, stored_id) SELECT {link.pk}, * FROM ({ids}) AS ids"
        )


def note_one(kind: str, id: str) -> None:
    if not _is_by_a_link.get():
        note(kind, f"SELECT {literal(id)}")


def forget_deleted(link_id: int, stored: Stored) -> None:
    """Forgets the keys whose stored rows someone has deleted, so that they come in as new ones."""
    of_link = f"link_id = {link_id}"
    sql.execute(
        f"""WITH deleted AS (
                DELETE FROM links_row WHERE {of_link} AND key = ANY(ARRAY(
                    SELECT key FROM links_row WHERE {of_link} AND generation IS NOT NULL
                    EXCEPT SELECT key FROM ({stored.query()}) AS stored))
                RETURNING key)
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

"""Applies and dumps the whole configuration as TOML."""

import tomllib
from collections import Counter
from contextlib import ExitStack
from decimal import Decimal
from typing import Any

import tomli_w
from django.db import transaction
from django.utils.module_loading import autodiscover_modules

from console.kit.config import section, system_preference
from console.kit.config.section import Section, require_entries, within
from console.kit.files.text import MEGABYTE, decode, tidy
from console.kit.models import PreferenceValue
from console.kit.refusal import Refusal, quote, require_known

MAX_CONFIG = 10 * MEGABYTE


def parse(data: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(data), parse_float=Decimal)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The file is not valid TOML: {error}.") from error


@transaction.atomic
def apply(document: dict[str, Any], dry_run: bool = False) -> dict[str, int]:
    """Applies all of it, or nothing."""
    sections = _sections()
    known = ["preferences", *(each.name for each in sections)]
    require_known("section", document, known)
    outcomes = Counter(created=0, updated=0, unchanged=0)
    with within("preferences"):
        outcomes.update(_apply_preferences(document.get("preferences", {})))
    with ExitStack() as guarded:
        for guard in section.guards:
            guarded.enter_context(guard())
        for each in sections:
            with within(each.name):
                outcomes.update(_apply_section(each, require_entries(document.get(each.name, []))))
    transaction.set_rollback(dry_run)
    return dict(outcomes)


def apply_new(document: dict[str, Any]) -> None:
    """Applies a document of samples, which must never change or mix with what a user has made."""
    with transaction.atomic():
        outcomes = apply(document)
        if outcomes["updated"] or outcomes["unchanged"]:
            raise Refusal("This installation already uses some of its names.")


def dump() -> dict[str, Any]:
    document = {"preferences": _preferences()} | {each.name: each.dump() for each in _sections()}
    return {name: content for name, content in document.items() if content}


def as_toml(document: dict[str, Any]) -> str:
    """Writes a document as TOML.

    What reading would tidy, such as a no-break space in a job's SQL, is written as an escape.
    """

    def escaped(line: str) -> str:
        return "".join(char if char.isascii() else f"\\U{ord(char):08X}" for char in line)

    lines = tomli_w.dumps(document, multiline_strings=False).split("\n")
    return "\n".join(line if tidy(line) == line else escaped(line) for line in lines)


def _sections() -> list[Section]:
    autodiscover_modules("sections")
    return sorted(section.registry.values(), key=lambda each: each.order)


def _apply_section(each: Section, entries: list[section.Entry]) -> list[str]:
    outcomes: dict[str, str] = {}
    for number, entry in enumerate(entries, start=1):
        identity = str(entry.get(each.key_in_file, "")).strip()
        with within(quote(identity) if identity else f"entry {number}"):
            if identity in outcomes:
                raise Refusal("The file holds it twice.")
            outcomes[identity] = each.apply(entry)
    return list(outcomes.values())


def _apply_preferences(values: object) -> list[str]:
    if not isinstance(values, dict):
        raise Refusal("Expected a table, written [preferences].")
    before = _preferences()
    for name, value in values.items():
        system_preference.find(name).set(value)
    after = _preferences()
    return ["unchanged" if before.get(name) == after.get(name) else "updated" for name in values]


def _preferences() -> dict[str, Any]:
    stored = PreferenceValue.objects.filter(
        name__in=system_preference.registry, application__isnull=False
    )
    return dict(stored.order_by("name").values_list("name", "application"))

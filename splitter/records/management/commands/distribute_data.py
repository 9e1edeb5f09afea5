import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from console.kit.commands import pair, whole_number
from console.kit.files.text import MEGABYTE, decode, read_file
from console.kit.forms import ListField, PairsField
from console.kit.refusal import Refusal
from splitter.engine import component
from splitter.engine.management.base import RunCommand
from splitter.engine.request import MODES, PRIORITIES, RANGES, Request, help_for
from splitter.engine.start import distribute_data

PLAIN_OPTIONS = ["component", "configuration", "mode", "request_id", "priority", *RANGES]


class Command(RunCommand):
    help = "Starts a run, and waits for it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--component", metavar="NAME")
        add("--configuration", metavar="NAME", help="(the default one)")
        add("--object-type", action="append", default=[], metavar="TYPE", help="may be repeated")
        add("--where", default="", metavar="SQL", help="applies to each object type")
        add("--mode", choices=MODES, type=str.lower, help="(write)")
        add("--request-id", metavar="ID", help="the name of the staged rows")
        add("--param", action="append", default=[], type=pair, metavar="KEY=VALUE")
        add("--input", type=Path, metavar="FILE", help="the whole request as JSON")
        add("--priority", choices=PRIORITIES, help="(normal)")
        for name, limits in RANGES.items():
            add(
                "--" + name.replace("_", "-"),
                type=whole_number(*limits),
                metavar="N",
                help=help_for(name),
            )
        add("--confirm", action="store_true", help="take over despite a warning")
        super().add_arguments(parser)

    def handle(self, **options: Any) -> None:
        if not (options["input"] or options["component"]):
            raise CommandError("Give --component, or --input.", returncode=2)
        data = _read(options["input"]) if options["input"] else {}
        data |= {name: options[name] for name in PLAIN_OPTIONS if options[name] is not None}
        if options["where"] and not options["object_type"]:
            raise CommandError("--where needs --object-type.", returncode=2)
        if names := options["object_type"]:
            data["object_types"] = [{"name": name, "where": options["where"]} for name in names]
        request = Request.load(data)
        request.parameters.update(_parameters(request.component, options["param"]))
        run = distribute_data(request, confirmed=options["confirm"])
        self.follow(run.pk, options["no_wait"])


def _parameters(name: str, pairs: list[tuple[str, str]]) -> dict[str, str]:
    """A parameter that takes several lines may be repeated, once for each."""
    fields = component.find(name).form.base_fields
    given: dict[str, str] = {}
    for key, value in pairs:
        adds_a_line = key in given and isinstance(fields.get(key), ListField | PairsField)
        given[key] = f"{given[key]}\n{value}" if adds_a_line else value
    return given


def _read(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(decode(read_file(path, 10 * MEGABYTE)))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(data, dict):
        raise Refusal(f"{path} must hold one JSON object.")
    return data

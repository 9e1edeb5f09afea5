from collections.abc import Iterable

from console.kit.names import Names
from splitter.engine.models import Configuration, Server


def _servers() -> Iterable[str]:
    return Server.objects.values_list("name", flat=True)


Names("server", _servers, fields="server")
Names("server", _servers, fields=r"\w+Servers", keywords=("all",))
Names(
    "configuration",
    lambda: Configuration.objects.values_list("name", flat=True),
    fields=r"\w+Configuration",
)

from typing import Any

from console.kit import commands
from console.kit.config import config_file


class Command(commands.Command):
    help = "Prints the configuration as the TOML that apply_config reads."

    def handle(self, **options: Any) -> None:
        document = config_file.dump()
        self.result(document, config_file.as_toml(document))

from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User

from console.kit import commands
from console.kit.models import Token
from console.kit.refusal import unknown


class Command(commands.Command):
    help = "Prints a new API token, which carries that user's permissions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--name", default="Command line", help="what will use it")

    def handle(self, *, username: str, name: str, **options: Any) -> None:
        users = User.objects.filter(is_active=True)
        if not (user := users.filter(username=username).first()):
            raise unknown("user", username, users.values_list("username", flat=True))
        secret = Token.objects.issue(user, name[:100])
        self.result({"token": secret}, secret)

from argparse import ArgumentParser
from typing import Any

from django.utils.timezone import localtime

from console.kit import commands
from console.kit.forms import bind
from splitter.history import search
from splitter.history.index.base import MAX_RESULTS


class Command(commands.Command):
    help = "Searches the indexed orders, live and archived."

    def add_arguments(self, parser: ArgumentParser) -> None:
        count = commands.whole_number(0, MAX_RESULTS)
        parser.add_argument(
            "text", nargs="?", default="", help="words that must all occur, or an id"
        )
        parser.add_argument("--id", default="", help="the whole id of an order")
        parser.add_argument("--enterprise", default="", metavar="CODE", help="only its orders")
        parser.add_argument("--since", metavar="YYYY-MM-DD", help="the first order date")
        parser.add_argument("--until", metavar="YYYY-MM-DD", help="the last order date")
        parser.add_argument("--oldest-first", action="store_true", help="default: newest first")
        parser.add_argument("--limit", type=count, default=50, help="results to list; default: 50")
        parser.add_argument("--offset", type=count, default=0, help="results to skip; default: 0")

    def handle(self, *, limit: int, offset: int, **options: Any) -> None:
        asked = {name: options[name] for name in search.SearchForm.base_fields}
        found = search.summarise(bind(search.SearchForm, asked).search(offset, limit))
        rows = [
            [
                *(
                    each["id"],
                    each["enterprise"],
                    f"{localtime(each['order_date']):%Y-%m-%d %H:%M}",
                ),
                *(each["state"], search.excerpt(each["document"])),
            ]
            for each in found["results"]
        ]
        table = commands.as_table(["Id", "Enterprise", "Date", "State", "Document"], rows)
        counts = f"{found['count']:,} found, {len(rows):,} listed."
        self.result(found, table + counts if rows else counts)

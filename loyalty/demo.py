"""Three months of a shop's loyalty program, with a hotel partner whose block has run dry."""

import random
from datetime import timedelta
from typing import Any

from django.utils import timezone

from console.kit.config import config_file
from console.kit.sql import csv_line
from console.kit.ui.dashboard_card import Story
from loyalty.ledger.posting import Poster
from loyalty.models import Member
from splitter.imports import kind_registry
from splitter.imports.options import Options
from splitter.imports.reading.pipeline import import_file

STORY = Story(
    "A hotel's block has run dry, so its guests' points are rejected.",
    "Top up Sample stays, then retry them",
    "admin:loyalty_pointblock_changelist",
)
PROGRAM, PARTNER = "Sample club", "Sample hotels"
MEMBERS, DAYS, EACH_DAY = 150, 90, 12
CONFIGURATION: dict[str, Any] = {
    "loyalty_programs": [{"name": PROGRAM, "points_per_unit": 2, "expiry_months": 12}],
    "loyalty_partners": [{"name": PARTNER}],
    "point_blocks": [
        {"name": "Sample launch", "program": PROGRAM, "points": 40_000, "sequence": 1},
        {"name": "Sample base", "program": PROGRAM, "points": 200_000, "sequence": 2},
        {"name": "Sample stays", "program": PROGRAM, "points": 42_500, "partner": PARTNER},
    ],
}


def load(servers: list[str]) -> None:
    config_file.apply_new(CONFIGURATION)
    chance, now = random.Random(0), timezone.now()
    members = Member.objects.filter(program__name=PROGRAM).values_list("pk", flat=True)
    # A week at a time, as the engine would have met them. The last day is left for it to do.
    for days in [*(range(back, max(back - 7, 0), -1) for back in range(DAYS, 0, -7)), [0]]:
        lines = ["id,member,date,type,points,amount,partner"]
        for back in days:
            for n in range(EACH_DAY):
                head = [f"sample-{back}-{n}", f"sample-{chance.randrange(MEMBERS):03}"]
                moment = (now - timedelta(days=back, minutes=n)).isoformat(timespec="seconds")
                lines.append(csv_line([*head, moment, *_content(chance, back, n)]))
        data = "\n".join(lines).encode()
        import_file(
            kind_registry.find("loyalty-transactions"), data, Options(set={"program": PROGRAM})
        )
        if back:
            Poster().post(list(members.all()))


def _content(chance: random.Random, back: int, n: int) -> list[object]:
    if n == 0:
        return ["accrual", 500, None, PARTNER]
    if n == 1 and back < DAYS // 2:
        return ["redemption", 200, None, None]
    if n == 2 and back < DAYS // 2 and back % 3 == 0:
        return [None, None, -round(chance.uniform(2, 20), 2), None]  # A till's return.
    return ["accrual", None, round(chance.uniform(5, 120), 2), None]

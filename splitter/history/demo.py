"""Three years of a shop's orders: one synced, one waiting, and a gap between them."""

from django.utils import timezone

from console.kit.config import config_file
from console.kit.ui.dashboard_card import Story
from splitter.engine.start import distribute_data
from splitter.history.runs import sync
from splitter.imports import kind_registry
from splitter.imports.options import Options
from splitter.imports.reading.pipeline import import_file

STORY = Story(
    "Of three years of orders, the first is indexed, and no criteria take half of the second.",
    "Find the gap",
    "order_coverage",
)
COUNT = 3600
CUSTOMERS = ["Alder Books", "Birch Garden", "Cedar Hotel", "Café Müller", "Maple School"]
PRODUCTS = ["lantern", "teapot", "notebook", "doormat", "candle", "umbrella", "clock"]
COLONIES = ["east", "north", "west"]


def load(servers: list[str]) -> None:
    first = timezone.now().year - 3
    criteria = [
        {
            "name": f"Sample orders {year}",
            "enterprise_code": "SAMPLE",
            "save_index_name": f"sample-orders-{year}",
            "sync_from_year": start,
            "sync_to_year": year,
        }
        for year, start in [(first, first), (first + 2, f"{first + 1}07")]
    ]
    config_file.apply_new({"sync_criteria": criteria})
    lines = ["id,enterprise,order_date,colony,draft,Customer,Product,Amount"]
    for n in range(COUNT):
        year, month = divmod(n * 36 // COUNT, 12)
        lines.append(
            f"SO-{10_001 + n},SAMPLE,{first + year}-{month + 1:02}-{n % 28 + 1:02},"
            f"{COLONIES[n % 3]},{n % 47 == 0},{CUSTOMERS[n % 5]},{PRODUCTS[n % 7]},"
            f"{n * 37 % 900 + 5}.{n % 100:02}"
        )
    import_file(kind_registry.find("history-orders"), "\n".join(lines).encode(), Options())
    distribute_data(sync.request_for(f"Sample orders {first}"))

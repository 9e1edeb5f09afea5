"""A year of sales by region and product, and a sequence that plans the next."""

import random
from itertools import product
from typing import Any

from console.kit.config import config_file
from console.kit.ui.dashboard_card import Story
from splitter.imports import kind_registry
from splitter.imports.options import Options
from splitter.imports.reading.pipeline import import_file

STORY = Story(
    "The sequence Sales plan copies a year of sales and grows it, in parallel packages.",
    "Run it with a variant",
    "admin:planning_sequence_changelist",
)
REGIONS = ["North", "East", "South", "West"]
PRODUCTS = [f"P{number:02}" for number in range(1, 25)]
QUARTERS = ["Q1", "Q2", "Q3", "Q4"]


def load(servers: list[str]) -> None:
    config_file.apply_new(_model())
    chance = random.Random(1)
    lines = ["version,quarter,region,product,revenue,units"]
    for quarter, region, item in product(QUARTERS, REGIONS, PRODUCTS):
        units = chance.randrange(20, 400)
        lines.append(
            f"Actual,{quarter},{region},{item},{units * chance.uniform(9, 14):.2f},{units}"
        )
    options = Options(set={"cube": "Sample sales"})
    import_file(kind_registry.find("plan-facts"), "\n".join(lines).encode(), options)


def _model() -> dict[str, Any]:
    plan = {"version": "Plan"}
    functions = [
        {"name": "Start from actuals", "type": "copy", "from": {"version": "Actual"}, "to": plan},
        {"name": "Grow", "type": "revalue", "percent": {"revenue": "$growth", "units": "$growth"}},
    ]
    steps = [
        {"number": 10, "function": "Start from actuals", "packaging": "automatic", "packages": 4},
        {"number": 20, "input_template": "Review by region"},
        {
            "number": 30,
            "function": "Grow",
            "packaging": "configured",
            "characteristic": "region",
            "values_per_package": 1,
        },
    ]
    return {
        "cubes": [
            {
                "name": "Sample sales",
                "characteristics": ["product", "region", "quarter", "version"],
                "lock_relevant": ["product", "region", "version"],
                "key_figures": [{"name": "revenue"}, {"name": "units", "decimals": 0}],
            }
        ],
        "aggregation_levels": [{"name": "Sample sales", "provider": "Sample sales"}],
        "planning_functions": [{**each, "aggregation_level": "Sample sales"} for each in functions],
        "planning_sequences": [
            {"name": "Sales plan", "steps": [{**each, "filter": plan} for each in steps]}
        ],
        "variants": [
            {"name": "Cautious", "values": {"growth": "2"}},
            {"name": "Ambitious", "values": {"growth": "7.5"}},
        ],
    }

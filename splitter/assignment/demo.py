"""A sales organisation whose accounts and contacts are about to be assigned."""

from typing import Any

from console.kit import sql
from console.kit.config import config_file
from console.kit.ui.dashboard_card import Story
from splitter.engine.request import Request, Target
from splitter.engine.start import distribute_data
from splitter.records.models import ObjectType

STORY = Story(
    "Two servers deal 180,000 accounts and contacts to sales teams, by territory.",
    "Open a record to see who gets it, and why",
    "admin:records_record_changelist",
)
REGIONS = {
    "DACH": ["Germany", "Austria", "Switzerland"],
    "Benelux": ["Netherlands", "Belgium"],
    "Nordics": ["Sweden", "Denmark", "Norway"],
    "France": ["France"],
    "Iberia": ["Spain", "Portugal"],
    "UK": ["United Kingdom", "Ireland"],
}
COUNTRIES = [*(country for each in REGIONS.values() for country in each), "Japan"]
INDUSTRIES = ["Energy", "Finance", "Health", "Logistics", "Retail", "Software"]
COUNTS = {"Account": 150_000, "Contact": 30_000}

# Hashes in place of random numbers, so that every installation gets the same sample.
GENERATE = """
    INSERT INTO records_record (object_type_id, key, name, locked, attributes)
    SELECT %(type)s, %(prefix)s || lpad(n::text, 6, '0'), %(name)s || ' ' || n, n %% 5000 = 0,
           jsonb_build_object(
               'country', countries[1 + abs(hashint4(n) %% cardinality(countries))],
               'industry', industries[1 + abs(hashint4(-n) %% cardinality(industries))],
               'revenue', round(exp(9 + abs(hashint4(n * 7) %% 7000) / 1000.0), 2),
               'since', date '2015-01-01' + abs(hashint4(n * 3) %% 4000))
    FROM generate_series(1, %(count)s) AS n,
         CAST(%(countries)s AS text[]) AS countries, CAST(%(industries)s AS text[]) AS industries
    ON CONFLICT DO NOTHING
"""


def load(servers: list[str]) -> None:
    config_file.apply_new(_configuration(servers))
    for name, count in COUNTS.items():
        values = {"type": ObjectType.objects.find(name).pk, "name": f"Sample {name.lower()}"}
        lists = {"countries": COUNTRIES, "industries": INDUSTRIES}
        sql.execute(GENERATE, {**values, **lists, "prefix": name[0], "count": count})
    sql.execute("ANALYZE records_record")
    # Slowed down, or it would be over before anyone has logged in.
    targets = [Target(name) for name in COUNTS]
    distribute_data(Request("assignment", "Two servers", object_types=targets, rate_limit=1500))


def _configuration(servers: list[str]) -> dict[str, Any]:
    attributes = {"Country": "text", "Industry": "text", "Revenue": "number", "Since": "date"}
    teams = [
        {
            "id": f"{region.lower()}-{number}",
            "name": f"{region} team {number}",
            "skills": {"Country": countries, "Industry": INDUSTRIES[number - 1 :: 2]},
        }
        for region, countries in REGIONS.items()
        for number in (1, 2)
    ]
    territory = [
        {"field": "Country", "skill": "Country", "score": 10},
        {"field": "Industry", "skill": "Industry", "required": False, "score": 5},
    ]
    return {
        "configurations": [
            {
                "name": "Two servers",
                "servers": [
                    {"server": name, "priority": 100 * number, "tasks": 2}
                    for number, name in enumerate(servers, start=1)
                ],
            }
        ],
        "people": [
            *teams,
            {"id": "key-accounts", "name": "Key accounts team", "max_load": 8000},
            {"id": "inside-sales", "name": "Inside sales desk"},
            {
                "id": "nordics-3",
                "name": "Nordics team 3 (closed)",
                "active": False,
                "skills": {"Country": REGIONS["Nordics"]},
            },
        ],
        "object_types": [
            {
                "name": name,
                "default_owner": "inside-sales",
                "attributes": [{"name": each, "type": kind} for each, kind in attributes.items()],
            }
            for name in COUNTS
        ],
        "assignment_rules": [
            {
                "name": "Key accounts",
                "object_type": "Account",
                "sequence": 10,
                "exclusive": True,
                "criteria": [{"field": "Revenue", "min": 6_000_000}],
                "candidates": [{"person": "key-accounts"}],
            },
            *(
                {
                    "name": f"{name} territories",
                    "object_type": name,
                    "everyone": True,
                    "assignee_filter": "one_best",
                    "criteria": territory,
                }
                for name in COUNTS
            ),
        ],
    }

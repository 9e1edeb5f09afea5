import re

from django import forms

from console.kit.config.system_preference import Preference
from sla.rules.advice import MOST_UNITS

AREA = "Service levels"

ENABLED = Preference(
    "SLAAgentEnabled",
    AREA,
    forms.BooleanField(required=False),
    default=True,
    help="False stops the agent on every server. The command sla_agent --once still works.",
)
SERVERS = Preference(
    "SLAAgentServers",
    AREA,
    forms.CharField(max_length=2000),
    default="all",
    help="The servers, separated by commas, on which the agent runs; or “all”.",
)
INTERVAL = Preference(
    "SLAAgentInterval",
    AREA,
    forms.IntegerField(min_value=1, max_value=86400),
    default=30,
    help="Seconds from the end of one of the agent's intervals to the start of the next.",
)
TO_PROCESS = Preference(
    "SLAUnitsToProcess",
    AREA,
    forms.IntegerField(min_value=1, max_value=MOST_UNITS),
    default=20,
    help="The most events of each type that one node fires in one interval.",
    adviser="sla_advisor",
)
TO_RETRIEVE = Preference(
    "SLAUnitsToRetrieve",
    AREA,
    forms.IntegerField(min_value=1, max_value=MOST_UNITS),
    default=100,
    help="The most events of each type on one list, oldest due first. Assignments that are "
    "locked elsewhere take no place on it.",
    adviser="sla_advisor",
)
REFRESH = Preference(
    "SLARefreshListEachIteration",
    AREA,
    forms.BooleanField(required=False),
    default=False,
    help="True retrieves a new list after each success, so that a short list can still reach "
    "SLAUnitsToProcess. False allows one list for each type and interval.",
    adviser="sla_advisor",
)
CATCH_UP = Preference(
    "SLACatchUp",
    AREA,
    forms.BooleanField(required=False),
    default=True,
    help="An interval that made progress and leaves a backlog is followed by the next at once.",
)
ACTION_TIMEOUT = Preference(
    "SLAActionTimeout",
    AREA,
    forms.IntegerField(min_value=1, max_value=3600),
    default=20,
    help="Seconds after which an action of your own counts as failed.",
)
EVENT_RETENTION: Preference[int | None] = Preference(
    "SLAEventRetentionDays",
    AREA,
    forms.IntegerField(min_value=1, max_value=36_500),
    default=None,
    help="Days after an assignment was resolved until its events are deleted. It keeps its times, "
    "urgency and outcome. While this is undefined, events are kept.",
)


def is_listed(server: str, servers: str) -> bool:
    return servers.lower() == "all" or server in re.split(r"\s*,\s*", servers)

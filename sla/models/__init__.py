from sla.models.assignment import Assignment, Event, EventType, Note, State
from sla.models.calendar import Calendar
from sla.models.interval import Interval
from sla.models.service_level import ServiceLevel

__all__ = [
    "Assignment",
    "Calendar",
    "Event",
    "EventType",
    "Interval",
    "Note",
    "ServiceLevel",
    "State",
]

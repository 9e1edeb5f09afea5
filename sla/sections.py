from console.kit.section import Section
from sla.case import TYPES
from sla.forms import CalendarForm, ServiceLevelForm

Section("calendars", CalendarForm, order=60)
Section("service_levels", ServiceLevelForm, order=61, tables=TYPES)

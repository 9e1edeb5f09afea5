from console.kit.config.section import Section
from sla.forms import CalendarForm, ServiceLevelForm
from sla.rules.case import TYPES

Section("calendars", CalendarForm, order=60)
Section("service_levels", ServiceLevelForm, order=61, tables=TYPES)

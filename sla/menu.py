from console.kit.menu import Item

GROUPS = {
    "Service levels": [
        Item.of("sla.assignment", "SLA assignments", "timer"),
        Item.of("sla.event", "SLA events", "notifications_active"),
        Item("Attainment", "monitoring", "sla_attainment", "sla.view_assignment"),
        Item("SLA agent", "speed", "sla_agent", "sla.view_interval"),
        Item.of("sla.servicelevel", "Service levels", "flag"),
        Item.of("sla.calendar", "Calendars", "calendar_month"),
    ],
}

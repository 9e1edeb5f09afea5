from console.kit.menu import Item

GROUPS = {
    "Service levels": [
        Item.of("sla.assignment", "SLA assignments", "timer", also=("/sla/assignments/",)),
        Item.of("sla.event", "SLA events", "notifications_active"),
        Item("Attainment", "monitoring", "sla_attainment", "sla.view_assignment"),
        Item(
            "SLA agent",
            "speed",
            "sla_agent",
            "sla.view_interval",
            also=("/sla/advisor/", "/sla/interval/"),
        ),
        Item.of("sla.servicelevel", "Service levels", "flag", also=("/sla/levels/",)),
        Item.of("sla.calendar", "Calendars", "calendar_month"),
    ],
}

from console.kit.menu import Item

GROUPS = {
    "Operate": [Item("Dashboard", "dashboard", "admin:index", order=0)],
    "System": [
        Item("System preferences", "tune", "preferences", "kit.view_preferencevalue"),
        Item.of("kit.notification", "Notifications", "notifications"),
        Item.of("kit.channel", "Channels", "send"),
        Item.of("kit.token", "API tokens", "key", also=("/tokens/",)),
        Item.of("auth.user", "Users", "person"),
        Item.of("auth.group", "Groups", "shield_person"),
        Item.of("auditlog.logentry", "Audit log", "history"),
    ],
}

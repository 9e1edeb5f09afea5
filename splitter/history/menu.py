from console.kit.menu import Item

GROUPS = {
    "History": [
        Item.of("history.synccriteria", "Sync criteria", "sync"),
        Item("Coverage", "calendar_view_month", "order_coverage", "history.view_order"),
        Item("Order search", "manage_search", "order_search", "history.view_order"),
        Item.of("history.order", "Orders", "receipt_long", also=(r"/orders/\d",)),
        Item.of("history.indexexception", "Exceptions", "report"),
        Item("Archive", "archive", "archive_orders", "engine.start_run"),
    ],
}
